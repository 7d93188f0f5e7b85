from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubebraid.kube.selectors import Requirement, format_labels, matches, parse_fields, parse_labels
from kubebraid.kube.status import BadRequest

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)
words = st.sampled_from(["a", "b.c", "in", "notin", "0", "x-Y_z"])
gaps = st.sampled_from(["", " ", "\t "])


@st.composite
def label_requirements(draw):
    key, gap = draw(st.sampled_from(["", "x.io/"])) + draw(words), draw(gaps)
    values = draw(st.lists(words, min_size=1, max_size=3))
    text, operator, used = draw(
        st.sampled_from(
            [
                (key, "exists", []),
                (f"!{gap}{key}", "absent", []),
                (f"{key}{gap}={gap}{values[0]}", "in", values[:1]),
                (f"{key}=={gap}", "in", [""]),
                (f"{key}{gap}!={values[0]}", "notin", values[:1]),
                (f"{key} in{gap}({gap}{f'{gap},'.join(values)})", "in", values),
                (f"{key} notin ({','.join(values)}{gap})", "notin", values),
                (f"{key}{gap}>{gap}7", ">", ["7"]),
            ]
        )
    )
    return gap + text + gap, Requirement(key, operator, frozenset(used))


@seeded
@given(st.lists(label_requirements(), max_size=4))
def test_label_requirements_read_back_however_they_are_spaced(pairs):
    assert parse_labels(",".join(text for text, _ in pairs)) == tuple(expected for _, expected in pairs)


@seeded
@given(
    st.lists(label_requirements(), max_size=4), st.sampled_from(["", "e=", "e!=", "e in (,a)", "e notin ()"])
)
def test_a_formatted_selector_reads_back_and_does_not_depend_on_order(pairs, with_empty_value):
    selector = (*(requirement for _, requirement in pairs), *parse_labels(with_empty_value))
    assert set(parse_labels(format_labels(selector))) == set(selector)
    assert format_labels(selector[::-1]) == format_labels(selector)


@seeded
@given(st.lists(st.tuples(words, st.sampled_from(["=", "==", "!="]), st.text()), max_size=3))
def test_any_field_value_reads_back_once_escaped(terms):
    escapes = {ord(character): f"\\{character}" for character in "\\,="}
    text = ",".join(key + operator + value.translate(escapes) for key, operator, value in terms)
    assert parse_fields(text) == tuple(
        Requirement(key, "notin" if operator == "!=" else "in", frozenset([value]))
        for key, operator, value in terms
    )


@seeded
@given(st.text("ab1 ,=!()<>\\/in\n\0é", max_size=14))
def test_any_text_is_refused_clearly_or_can_be_evaluated(text):
    for parse in parse_labels, parse_fields:
        with suppress(BadRequest):
            assert matches(parse(text), {"a": "1", "b": "x"}) in (True, False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("n>9", True),
        ("n<9", False),
        ("s>0", False),
        ("z<1", False),
        ("z!=1", True),
        ("z=", False),
        ("e=", True),
    ],
)
def test_absent_empty_and_numeric_values_have_their_meaning(text, expected):
    assert matches(parse_labels(text), {"n": "10", "s": "ten", "e": ""}) is expected


def test_a_bad_label_selector_points_at_the_place():
    with pytest.raises(BadRequest, match="at character 9 of"):
        parse_labels("app=web,tier in a")
