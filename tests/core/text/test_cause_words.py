import pytest

from prefect_triage.core.text.cause_words import dependency_named, known_cause, reports_change, tells_why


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
    assert phrase in known_cause(line, "cart").phrase


@pytest.mark.parametrize(
    "line", ["no room in the zoom call", "oom-test failed", "job/oom-kill failed", "gift certificate failed"]
)
def test_a_name_or_a_part_of_a_word_is_no_cause(line):
    assert known_cause(line, "oom-test") is None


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


@pytest.mark.parametrize(
    ("source", "line", "is_change"),
    [
        ("deploys", "anything", True),
        ("logs", "config reloaded", True),
        ("logs", "rolled out v2", True),
        ("logs", "GET /deploy/status", False),
        ("logs", "query config success", False),
        ("logs", "released lock", False),
        ("pods", "Killing cart-0", False),
    ],
)
def test_changes(source, line, is_change):
    assert reports_change(source, line) is is_change


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("connection to orders-db:5432 refused", "orders-db"),
        ("timeout calling http://stock.prod.svc/items", "stock"),
        ("GET /api/stock 503", None),
        ("stock is negative", None),
        ("cart timed out", None),
    ],
)
def test_a_dependency_is_named_only_by_a_failed_call(line, named):
    assert dependency_named(line, {"cart", "stock", "orders-db"}, "cart") == named
