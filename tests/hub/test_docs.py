"""The manual's examples."""

import re

from kubebraid.cli.arguments import parser
from tests.hubs import MEMBERS, eventually
from tests.objects import add_map, maps
from tests.relay import context


def test_the_example_config_does_what_it_says(scene, clusters, namespace, pytestconfig):
    [example] = re.findall(r"(?s)```yaml\n(.*?)```", (pytestconfig.rootpath / "docs/serve.md").read_text())
    add_map(clusters[0], namespace, "settings", {"key": "value"})
    (path := scene.folder / "example.yaml").write_text(example.replace("[shop]", f"[{namespace}]"))
    hub = scene.hub(context(clusters[0]), arguments=["--config", path]).wait_synced()
    assert hub.names(MEMBERS, labelSelector="env=live") == ["frankfurt"]
    assert "data" not in eventually(lambda: hub.get(f"{maps(namespace)}/settings@frankfurt"))
    assert "status.phase!=Succeeded" in hub.ask("/api/v1/pods").warnings


def test_the_manual_has_every_option_of_serve(pytestconfig):
    documented = re.findall(r"^\| `--([a-z-]+)", (pytestconfig.rootpath / "docs/serve.md").read_text(), re.M)
    assert {name.replace("-", "_") for name in documented} == vars(parser().parse_args(["serve"])).keys() - {
        "command"
    }
