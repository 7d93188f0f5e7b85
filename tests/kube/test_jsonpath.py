"""What tables cannot show of JSONPath. The printers' tests compare first matches with a real server's."""

import pytest

from kubebraid.kube.jsonpath import JSONPath, JSONPathError, as_text

SHOP = {"items": [{"name": "a", "price": 1}, {"name": "b", "price": 5}, {"name": "c"}], "a.b": {"name": "d"}}


@pytest.mark.parametrize(
    ("path", "matches"),
    [
        (".items[*].name", ["a", "b", "c"]),
        (".items[::2].name", ["a", "c"]),
        (".items[2,0].name", ["c", "a"]),
        (".items[?(@.price)].name", ["a", "b"]),
        (".items[?(@.price != 1)].name", ["b"]),
        ("..name", ["a", "b", "c", "d"]),
        (r"$.a\.b.*", ["d"]),
        (".absent[0].name", []),
    ],
)
def test_a_path_finds_every_match_in_order(path, matches):
    assert JSONPath(path).find(SHOP) == matches


@pytest.mark.parametrize(
    "path", [".a[", ".a[b]", ".a[?(@.b]", ".a[?(@.b=='c)]", ".a....b", ".a,.b", ".a[?(@>1.2.3)]"]
)
def test_a_malformed_path_is_refused(path):
    with pytest.raises(JSONPathError):
        JSONPath(path)


def test_the_prefix_ends_where_the_path_branches():
    assert JSONPath(r".status['a\.b'].items[0].name").prefix == ["status", "a.b", "items"]


@pytest.mark.parametrize("path", [".a" + "[0,0,0,0]" * 40, ".a" + "..[0]" * 40])
def test_a_path_that_multiplies_its_matches_is_stopped(path):
    nested = 0
    for _ in range(100):
        nested = [nested]
    with pytest.raises(JSONPathError, match="values match"):
        JSONPath(path).find({"a": nested})


def test_a_number_past_64_bits_prints_as_a_float():
    assert [as_text(number) for number in (2**63 - 1, 10**20, 1e21)] == [
        "9223372036854775807",
        "1e+20",
        "1e+21",
    ]


def test_a_literal_that_is_no_text_or_no_index_is_refused():
    for path in (r'.a "\ud800"', f".a[{'9' * 5000}]"):
        with pytest.raises(JSONPathError):
            JSONPath(path)
