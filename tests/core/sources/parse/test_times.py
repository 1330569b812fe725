from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prefect_triage.core.sources.parse.times import EARLIEST, TimeReader
from support.sources import NOON

reader = TimeReader("UTC", None, NOON)


@pytest.mark.parametrize(
    "value",
    [
        "2026-03-02T12:00:00Z",
        "2026-03-02t12:00:00z",
        "2026-03-02T13:00:00.000000000+01:00",
        "2026-03-02 07:00:00 -0500",
        "2026-03-02 12:00:00,000",
        "2026-03-02 13:00:00 +0100 CET",
        " 2026-03-02 12:00 UTC ",
        "2026/03/02 12:00:00",
        "20260302T120000Z",
        "02.03.2026 12:00",
        "02/Mar/2026:13:00:00 +0100",
        "[02/Mar/2026:12:00:00 +0000]",
        "Mon, 02 Mar 2026 12:00:00 GMT",
        "Mon Mar 02 2026 13:00:00 GMT+0100",
        "March 2, 2026 12:00 PM",
        "Mar  2 12:00:00",
        *(kind(int(NOON) * scale) for scale in (1, 10**3, 10**6, 10**9) for kind in (int, str)),
        NOON,
        "1772452800.000",
    ],
)
def test_spellings_of_one_moment(value):
    assert reader.read(value) == NOON


@pytest.mark.parametrize(
    ("value", "why"),
    [
        ("yesterday", "not a time"),
        ("12:00:00", "not a time"),
        ("March 2026", "not a time"),
        ("2026-02-30T00:00:00Z", "not a time"),
        ("2026-03-02 06:00:00 CST", "not a time"),
        ("02/03/2026 12:00", "day first or month first"),
        ("0001-01-01T00:00:00Z", "not a time"),
        (46083.5, "after 1980"),
        (0, "after 1980"),
        (True, "after 1980"),
        ({}, "not a time"),
        ("2026-03-02T13:00:01Z", "in the future"),
    ],
)
def test_what_is_refused(value, why):
    with pytest.raises(ValueError, match=why):
        reader.read(value)
    assert reader.read_all([value]) is None


def test_the_zone_applies_only_without_an_offset():
    berlin = TimeReader("Europe/Berlin", None, NOON)
    assert berlin.read("2026-03-02 13:00:00") == berlin.read("2026-03-02T12:00:00Z") == berlin.read(NOON) == NOON


def test_a_layout_settles_day_and_month():
    assert TimeReader("UTC", "%d/%m/%Y %H:%M", NOON).read("02/03/2026 12:00") == NOON


def test_a_time_without_a_year_is_the_latest_that_has_passed():
    assert reader.read("Dec 31 23:59:59") == datetime(2025, 12, 31, 23, 59, 59, tzinfo=UTC).timestamp()


@given(st.integers(10**15, int(NOON) * 10**6), st.integers(-720, 840))
def test_every_exact_spelling_agrees_to_the_microsecond(micros, minutes):
    moment = (datetime.fromtimestamp(0, UTC) + timedelta(microseconds=micros)).astimezone(
        timezone(timedelta(minutes=minutes))
    )
    spellings = [moment.isoformat(), micros, micros * 1000 + 999, str(micros), f"{micros / 1e6:.6f}"]
    assert {reader.read(each) for each in spellings} | {*reader.read_all(spellings[:1])} == {micros / 1e6}


@given(st.text("0123456789-/:. TZ+Mar", max_size=30) | st.text() | st.floats() | st.integers(-(2**63), 2**64))
def test_anything_is_a_plausible_time_or_a_value_error(value):
    with suppress(ValueError):
        assert EARLIEST <= reader.read(value) <= NOON + 3600
