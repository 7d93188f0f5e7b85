import re


def test_the_example_in_the_manual_passes(pytestconfig, clusters, namespace):
    [example] = re.findall(
        r"(?s)```python\n(.*?)```", (pytestconfig.rootpath / "docs/testing.md").read_text()
    )
    defined = {}
    exec(example, defined)
    defined["test_a_config_map_stays_in_its_cluster"](clusters, namespace)
