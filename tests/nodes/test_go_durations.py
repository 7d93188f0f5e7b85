import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from kubebraid.kube.durations import SECOND, format_duration, parse_duration

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)

NANOSECONDS = st.integers(-(2**63), 2**63 - 1) | st.builds(
    lambda number, power: number * 10**power, st.integers(-9000, 9000), st.integers(0, 15)
)
DIGITS = st.text("0123456789", max_size=3) | st.text("0192", max_size=30)
TERMS = st.tuples(
    DIGITS, st.just("") | DIGITS.map(".{}".format), st.sampled_from(["ns", "us", "µs", "μs", "ms", *"smh"])
).map("".join)
TEXTS = st.tuples(st.sampled_from(["", "+", "-"]), st.lists(TERMS, max_size=3).map("".join)).map("".join)


@pytest.fixture(scope="module")
def go(tmp_path_factory):
    if not (shutil.which("go") or os.environ.get("KUBEBRAID_REQUIRE_GO") == "1"):
        pytest.skip("comparing durations needs Go, and go is not on PATH")
    program = tmp_path_factory.mktemp("go") / "durations"
    build = ["go", "build", "-trimpath", "-o", program, Path(__file__).with_name("durations") / "main.go"]
    subprocess.run(build, env=os.environ | {"CGO_ENABLED": "0"}, check=True)
    with subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def ask(question):
            process.stdin.write(json.dumps(question).encode() + b"\n")
            process.stdin.flush()
            return json.loads(process.stdout.readline())

        yield ask


def parsed(text):
    try:
        return parse_duration(text)
    except ValueError:
        return None


@seeded
@given(NANOSECONDS)
@example(-(2**63))
def test_a_duration_is_written_as_go_writes_it(go, nanoseconds):
    assert format_duration(nanoseconds) == go(nanoseconds)
    assert parse_duration(format_duration(nanoseconds)) == go(go(nanoseconds))


@seeded
@given(TEXTS)
@example("9223372036854775807ns")
@example("9223372036854775808ns")
@example("-9223372036854775808ns")
@example("0.9223372036854775808h")
@example("0.9223372036854775809h")
@example("0.3333333333333333333h")
@example("0" * 5000 + "1." + "0" * 5000 + "1h")
@example("1." + "9" * 5000 + "s")
@example("9" * 5000 + "s")
def test_a_duration_is_read_as_go_reads_it(go, text):
    assert parsed(text) == go(text)


@seeded
@given(st.text("01.+-smhdn e\n\N{ARABIC-INDIC DIGIT ONE}", max_size=6))
@example("-0")
@example("00")
@example("1s\n")
@example("1.2.3s")
@example(".s")
def test_what_go_refuses_is_refused(go, text):
    assert parsed(text) == go(text)


@pytest.mark.parametrize(
    ("nanoseconds", "text"),
    [(0, "0s"), (999, "999ns"), (1500, "1.5µs"), (-750_000_000, "-750ms"), (3600 * SECOND, "1h0m0s")],
)
def test_a_duration_survives_being_written(nanoseconds, text):
    assert (format_duration(nanoseconds), parse_duration(text)) == (text, nanoseconds)


def test_days_are_read_only_on_request():
    assert parse_duration("1.5d1h", days=True) == 37 * 3600 * SECOND
    with pytest.raises(ValueError, match="'7d' is not a duration"):
        parse_duration("7d")
