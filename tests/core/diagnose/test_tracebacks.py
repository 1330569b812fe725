import asyncio
import io
import json
import random
import socket
import subprocess
import sys
import traceback
from itertools import product

import httpx
import pydantic
import pytest
import sqlalchemy
from rich.console import Console

from prefect_triage.core.diagnose.known_errors import explain
from prefect_triage.core.diagnose.tracebacks import read_traceback


def plain():
    return traceback.format_exc()


def rich():
    console = Console(file=io.StringIO(), width=200)
    console.print_exception(width=200)
    return console.file.getvalue()


def indented():
    return "".join(f"    {line}" for line in plain().splitlines(keepends=True))


def printed(function, render=plain):
    try:
        function()
    except Exception:
        return render()
    raise AssertionError("nothing was raised")


def parse_amount():
    return float("12,50 EUR")


def wrapped():
    try:
        parse_amount()
    except ValueError as error:
        raise RuntimeError("could not load invoice 7") from error


def grouped():
    async def load(function):
        function()

    async def both():
        async with asyncio.TaskGroup() as group:
            group.create_task(load(wrapped))
            group.create_task(load(lambda: {}["other"]))

    asyncio.run(both())


def nested():
    try:
        grouped()
    except ExceptionGroup as group:
        raise ExceptionGroup("outer", [group, OSError("last")]) from None


def group_wrapped():
    try:
        grouped()
    except ExceptionGroup as group:
        raise RuntimeError("the batch failed") from group


def after_control_flow():
    try:
        next(iter(()))
    except StopIteration:
        parse_amount()


@pytest.mark.parametrize(
    ("function", "render"),
    [
        *product([parse_amount, wrapped, after_control_flow], [plain, rich, indented]),
        *product([grouped, nested, group_wrapped], [plain, indented]),
    ],
)
def test_the_real_error_and_its_place_are_found_under_any_wrapping(function, render):
    found = read_traceback(f"Encountered exception during execution:\n{printed(function, render)}")
    assert found.quote == "ValueError: could not convert string to float: '12,50 EUR'"
    assert found.where == f"test_tracebacks.py:{parse_amount.__code__.co_firstlineno + 1} in parse_amount"


@pytest.mark.parametrize("function", [grouped, nested, group_wrapped])
def test_rich_shows_a_groups_first_member_without_its_cause(function):
    found = read_traceback(printed(function, rich))
    assert found.quote == "RuntimeError: could not load invoice 7" and found.where.endswith(" in wrapped")


def test_what_a_wrapper_adds_is_kept():
    assert "invoice 7" in read_traceback(printed(wrapped)).context


def test_the_standard_librarys_frames_are_left_out():
    found = read_traceback(printed(lambda: json.loads("")))
    assert "decoder.py" not in found.text and "test_tracebacks.py" in found.text and found.text.endswith("(char 0)")


def test_notes_and_later_lines_belong_to_the_message():
    def fail():
        error = ValueError("two\nlines")
        error.add_note("in row 7")
        raise error

    found = read_traceback(printed(fail) + "12:00:01.000 | INFO | the next record")
    assert (found.quote, found.message) == ("ValueError: two", "two\nlines\nin row 7")


def test_pydantic_names_the_field():
    order = pydantic.create_model("Order", total=int)
    found = read_traceback(printed(lambda: order(total="x")))
    assert "Order total Input should be a valid integer" in found.quote


def test_sqlalchemy_gives_the_drivers_error():
    with sqlalchemy.create_engine("sqlite://").connect() as connection:
        found = read_traceback(printed(lambda: connection.exec_driver_sql("select * from orders")))
    assert found.quote == "sqlite3.OperationalError: no such table: orders"
    assert found.where.startswith("test_tracebacks.py") and explain(found.quote, found.context).named == "orders"


def test_a_refused_connection_is_worth_a_retry():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        found = read_traceback(printed(lambda: httpx.get(url, trust_env=False)))
    known = explain(found.quote, found.context)
    assert (known.kind, known.retry) == ("dependency", "yes") and found.where.startswith("test_tracebacks.py")


def output_of(folder, *arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    return done.stdout + done.stderr


@pytest.mark.parametrize("arguments", [["broken.py"], ["-c", "import broken"]])
def test_a_syntax_error_is_placed_in_the_broken_file(tmp_path, arguments):
    (tmp_path / "broken.py").write_text("a = 1\nb = = 2\n")
    found = read_traceback(output_of(tmp_path, *arguments))
    assert (found.type, found.where) == ("SyntaxError", "broken.py:2")


@pytest.mark.parametrize("style", ["long", "short"])
def test_pytest(tmp_path, style, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    (tmp_path / "test_a.py").write_text("def total():\n    return {}['total']\ndef test_it():\n    total()\n")
    found = read_traceback(output_of(tmp_path, "-m", "pytest", f"--tb={style}"))
    assert (found.quote, found.where) == ("KeyError: 'total'", "test_a.py:2 in total")


def test_flows_installed_as_a_package_are_still_the_teams():
    found = read_traceback("""Traceback (most recent call last):
  File "/v/lib/python3.12/site-packages/prefect/utilities/callables.py", line 210, in call_with_parameters
    return fn(*args, **kwargs)
  File "/v/lib/python3.12/site-packages/acme/etl.py", line 9, in load
  File "/v/lib/python3.12/site-packages/pandas/core/frame.py", line 4102, in __getitem__
KeyError: 'id'""")
    assert found.where == "etl.py:9 in load" and "prefect" not in found.text


JVM = """Exception in thread "main" java.lang.IllegalStateException: load failed
\tat com.acme.Job.main(Job.java:9)
Caused by: java.lang.NumberFormatException: For input string: "x"
\tat java.base/java.lang.Integer.parseInt(Integer.java:652)
\tat com.acme.Rows.parse(Rows.java:31)
\t... 1 more"""
NODE = """TypeError: Cannot read properties of undefined (reading 'id')
    at pick (/app/node_modules/lodash/pick.js:3:9)
    at total (/app/cart.js:12:5)
    at Module._compile (node:internal/modules/cjs/loader:1256:14)"""
GO = """panic: runtime error: index out of range [3] with length 2

goroutine 1 [running]:
main.total(...)
\t/app/cart.go:12
main.main()
\t/app/main.go:5 +0x1d"""


@pytest.mark.parametrize(
    ("text", "type", "where"),
    [
        (JVM, "java.lang.NumberFormatException", "Rows.java:31 in parse"),
        (NODE, "TypeError", "cart.js:12 in total"),
        (GO, "panic", "cart.go:12 in total"),
    ],
)
def test_other_languages(text, type, where):
    found = read_traceback(text)
    assert (found.type, found.where) == (type, where)


@pytest.mark.parametrize("text", ["", "all is well", "ValueError: alone", "Traceback (most recent call last):"])
def test_other_text_is_no_traceback(text):
    assert read_traceback(text) is None


def test_scraps_of_tracebacks_in_any_order_are_read_or_refused():
    lines, rng = "\n".join([printed(nested), printed(grouped, rich), JVM, NODE, GO]).split("\n"), random.Random(1)
    for _ in range(300):
        found = read_traceback("\n".join(rng.choices(lines, k=rng.randrange(40))))
        assert found is None or (0 < len(found.quote) <= 300 and "\n" not in found.quote)


def test_a_time_out_is_placed_where_the_teams_code_was_cancelled():
    found = read_traceback(
        "Traceback (most recent call last):\n"
        '  File "/opt/flows/pipes.py", line 9, in export\n    fetch()\n'
        "asyncio.exceptions.CancelledError\n\n"
        "During handling of the above exception, another exception occurred:\n\n"
        "Traceback (most recent call last):\n"
        '  File "/venv/lib/site-packages/prefect/utilities/timeout.py", line 4, in timeout\n    raise error\n'
        "TimeoutError: Scope timed out"
    )
    assert (found.quote, found.where) == ("TimeoutError: Scope timed out", "pipes.py:9 in export")
