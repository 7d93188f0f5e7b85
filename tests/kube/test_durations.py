import pytest

from kubebraid.kube.durations import age, human_duration

MINUTE, HOUR, DAY, YEAR = 60, 3600, 86400, 365 * 86400
NEW_YEAR = 1767225600  # 2026-01-01T00:00:00Z


@pytest.mark.parametrize(
    ("bound", "below", "at"),
    [
        (-1, "<invalid>", "0s"),
        (2 * MINUTE, "119s", "2m"),
        (10 * MINUTE, "9m59s", "10m"),
        (3 * HOUR, "179m", "3h"),
        (8 * HOUR, "7h59m", "8h"),
        (2 * DAY, "47h", "2d"),
        (8 * DAY, "7d23h", "8d"),
        (2 * YEAR, "729d", "2y"),
        (8 * YEAR, "7y364d", "8y"),
    ],
)
def test_a_duration_gets_coarser_at_each_bound(bound, below, at):
    assert (human_duration(bound - 1), human_duration(bound)) == (below, at)


@pytest.mark.parametrize(
    ("timestamp", "expected"),
    [
        ("2025-12-31T23:59:00Z", "60s"),
        ("2025-12-31T23:59:00.123456789Z", "59s"),
        ("2026-01-01T05:00:00+05:30", "30m"),
        ("1000-01-01T00:00:00Z", "292y"),
        (None, "<unknown>"),
        ("0001-01-01T00:00:00Z", "<unknown>"),
        ("2025-12-31T23:59:00", "<invalid>"),
        ("2025-13-01T00:00:00Z", "<invalid>"),
    ],
)
def test_an_age_is_read_from_an_rfc_3339_time(timestamp, expected):
    assert age(timestamp, NEW_YEAR) == expected
