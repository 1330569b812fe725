import pytest

from prefect_triage.core.diagnose.known_errors import KNOWN_ERRORS, known_error, tells_why


@pytest.mark.parametrize("row", KNOWN_ERRORS, ids=lambda row: row.meaning)
def test_each_example_finds_its_own_row(row):
    assert known_error(row.example, "cart") is row


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("OOMKilled cart-0", "memory"),
        ("java.lang.OutOfMemoryError: heap", "memory"),
        ("write /var/log/a: no space left on device", "disk"),
        ("ImagePullBackOff pod/cart", "image"),
        ("dial tcp 10.0.0.1:5432: connection refused", "does not answer"),
        ("x509: certificate has expired", "certificate"),
    ],
)
def test_known_causes(line, phrase):
    assert phrase in known_error(line, "cart").meaning


@pytest.mark.parametrize(
    "line", ["no room in the zoom call", "oom-test failed", "job/oom-kill failed", "gift certificate failed"]
)
def test_a_name_or_a_part_of_a_word_is_no_cause(line):
    assert known_error(line, "oom-test") is None


@pytest.mark.parametrize(
    ("template", "tells"),
    [
        ("GET /api/cart/<*> 500 in <*>", False),
        ("deploy <*> of cart: failed", False),
        ("Back-off restarting failed container", False),
        ("run of etl/nightly was slow: <*>, where runs usually take <*>", False),
        ("deploy <*> of cart: failed: column already exists", True),
        ("KeyError: <*>", True),
    ],
)
def test_a_line_that_only_says_failed_explains_nothing(template, tells):
    assert tells_why(template, "cart", ["cart"]) is tells
