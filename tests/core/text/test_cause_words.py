import pytest

from prefect_triage.core.text.cause_words import dependency_named, reports_change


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
