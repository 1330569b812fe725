import re

import pytest

from prefect_triage.core.diagnose.known_errors import KNOWN_ERRORS, explain, known_error, tells_why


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


@pytest.mark.parametrize("row", KNOWN_ERRORS, ids=lambda row: row.meaning)
def test_each_next_step_stands_alone(row):
    step = explain(row.example, where="etl.py:3").next_step
    assert step.endswith(".") and not re.search(r"[{}]|th(?:is|at) (?:line|error|change)\b", step)


@pytest.mark.parametrize(
    ("quote", "context", "facts"),
    [
        (
            "ConnectionRefusedError: [Errno 111] Connection refused",
            "Pool(host='crm', port=443)",
            "dependency yes crm:443",
        ),
        ('connection to server at "db" (10.0.0.1), port 5432 failed: Connection refused', "", "dependency yes db:5432"),
        ("Client error '401 Unauthorized' for url 'https://api.acme.io/v1'", "", "credentials no api.acme.io"),
        ("HTTPError: 503 Server Error: oops for url: http://rates:81/a", "", "dependency yes rates:81"),
        ("dial tcp: lookup db.internal: no such host", "", "dependency unknown db.internal"),
        ("ModuleNotFoundError: No module named 'dbt.cli'", "", "configuration no dbt.cli"),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'in.csv'", "", "data unknown in.csv"),
        ("KeyError: 'STRIPE_API_KEY'", "", "configuration no STRIPE_API_KEY"),
        ("KeyError: 'customer_id'", "", "data no 'customer_id'"),
        ("KeyError: \"['total'] not in index\"", "", "data no 'total'"),
        ("Catalog Error: Table with name orders does not exist!", "", "data no orders"),
        ("sh: 1: dbt: not found", "", "configuration no dbt"),
    ],
)
def test_the_thing_that_an_error_is_about_is_named_in_the_next_step(quote, context, facts):
    known = explain(quote, context)
    assert f"{known.kind} {known.retry} {known.named}" == facts and known.named in known.next_step


def test_an_unknown_error_is_quoted_as_text_and_not_guessed_at():
    known = explain("the {ledger} is lopsided")
    assert (known.kind, known.retry, known.meaning) == ("unknown", "unknown", None) and "{ledger}" in known.next_step
