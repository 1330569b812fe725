from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo, available_timezones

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
        "2026-03-02\xa012:00:00\u202fPM",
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
        ("2026-03-02 06:00:00 CST", "set the source's `timezone`"),
        ("2026-03-02 06:00:00 XYZT", "not a time"),
        ("2026-03-02 06:00:00 Europe/Atlantis", "unknown zone"),
        ("02.03.26 12:00:00", "year first"),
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


@pytest.mark.parametrize(
    ("zone", "layout", "value"),
    [
        ("UTC", None, "2026-03-02 05:00:00 PDT"),
        ("Asia/Tokyo", None, "Mon Mar  2 13:00:00 CET 2026"),
        ("UTC", None, "2026-03-02 13:00:00 Europe/Berlin"),
        ("America/Chicago", None, "2026-03-02 06:00:00 CST"),
        ("Asia/Shanghai", None, "2026-03-02 20:00:00 CST"),
        ("Asia/Kolkata", None, "2026-03-02 17:30:00 IST"),
        ("Asia/Riyadh", None, "2026-03-02 15:00:00 AST"),
        ("Asia/Manila", None, "2026-03-02 20:00:00 PST"),
        ("UTC", "%d/%m/%Y %H:%M %Z", "02/03/2026 07:00 EST"),
        ("Europe/Berlin", "%d/%m/%Y %H:%M %Z", "02/03/2026 12:00 UTC"),
        ("UTC", "%m-%d %H:%M", "03-02 12:00"),
    ],
)
def test_a_zones_name_counts(zone, layout, value):
    assert TimeReader(zone, layout, NOON).read(value) == NOON


def test_every_zone_reads_back_the_name_that_it_writes():
    for zone in map(ZoneInfo, sorted(available_timezones() - {"localtime", "Factory"})):
        for at in (NOON - 45 * 86400, NOON - 230 * 86400):
            written = f"{datetime.fromtimestamp(at, zone):%Y-%m-%d %H:%M:%S %Z}"
            assert TimeReader(zone.key, None, NOON).read(written) == at, (zone, written)


def test_a_timezone_that_never_goes_by_an_ambiguous_name_does_not_settle_it():
    with pytest.raises(ValueError, match="several zones"):
        TimeReader("Europe/Berlin", None, NOON).read("2026-03-02 12:00:00 IST")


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
