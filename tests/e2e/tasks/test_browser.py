"""The real Prefect UI in a real browser. Set TRIAGE_SCREENSHOTS to a folder to keep pictures of the demo."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from prefect_triage.core.text.escaping import code_block, markdown, one_line, plain
from support.browser import browsing
from support.incidents import imitating
from support.prefect_server import kill_tree, wait_for
from support.receivers import Receiver

COMMAND = [sys.executable, "-m", "prefect_triage.cli"]


@pytest.fixture
def chromium(need):
    return need("chromium", "chromium-browser", "google-chrome")


@pytest.fixture
def demo(chromium, tmp_path):
    """The demo, still running after its chains have ended."""
    log = tmp_path / "demo.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [*COMMAND, "demo"], env=os.environ | {"TMPDIR": str(tmp_path)}, stdout=output, stderr=output
        )
    try:
        wait_for(lambda: process.poll() is not None or "Ctrl-C" in log.read_text(), "the demo", timeout=400)
        assert process.poll() is None, log.read_text()
        (folder,) = tmp_path.glob("prefect-triage-demo-*")
        env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}

        def run(*arguments, stdin=None):
            options = {"cwd": folder, "env": env | {"PREFECT_HOME": "."}, "capture_output": True, "text": True}
            finished = subprocess.run([*COMMAND, *arguments, "--json"], input=stdin, **options)
            assert finished.returncode == 0, finished.stdout + finished.stderr
            return [json.loads(line) for line in finished.stdout.splitlines()]

        ui, password = (re.search(rf"{label} +(\S+)", log.read_text())[1] for label in ("Prefect UI", "Password"))
        yield SimpleNamespace(ui=ui, password=password, run=run)
    finally:
        kill_tree(process)


def artifact(page, holding):
    content = page.get_by_test_id("markdown-display").filter(has_text=holding)
    content.wait_for()
    return content


def photograph(page, content, name, height=None):
    if folder := os.environ.get("TRIAGE_SCREENSHOTS"):
        box = content.bounding_box()
        margin = {"x": box["x"] - 16, "y": box["y"] - 12, "width": box["width"] + 32, "height": box["height"] + 24}
        page.screenshot(path=Path(folder, f"{name}.png"), clip=box | {"height": height} if height else margin)


@pytest.mark.timeout(900)
def test_from_the_overview_to_an_incident_its_run_and_that_runs_child(demo, chromium):
    with Receiver() as elsewhere, browsing(chromium, demo.ui) as page:
        overview = demo.run("status")[0]["overview"]
        page.goto(overview)
        page.locator("input[type=password]").fill(demo.password)
        page.keyboard.press("Enter")
        content = artifact(page, "6 open incidents")
        photograph(page, content, "overview")

        content.get_by_role("link", name=re.compile("^payments")).click()
        card = artifact(page, "Root cause")
        assert card.get_by_role("heading").all_inner_texts()[1:4] == [
            "1. Tick",
            "2. Triage: investigate",
            "3. Root cause",
        ]
        assert "GATEWAY_KEY_PATH" in card.get_by_role("table").first.inner_text()
        chart = card.get_by_role("img", name="Chart: ")
        assert chart.evaluate("image => image.decode().then(() => image.naturalWidth)") > 400
        photograph(page, card, "incident-card")
        photograph(page, page.locator("body"), "incident", height=600)

        card.get_by_role("link", name="triage-logs run").first.click()
        page.get_by_text("triage-logs: service=payments").first.wait_for()
        page.get_by_role("tab", name="Subflow Runs").click()
        page.get_by_role("link", name="rca: service=payments").first.click()
        page.get_by_text("Incident card:").wait_for()
        assert page.get_by_text("Finding", exact=True).first.is_visible()

        page.goto(overview)
        artifact(page, "6 open incidents").get_by_role("link", name=re.compile("^invoices")).click()
        card = artifact(page, "Root cause")
        assert "parse_amount" in card.locator("pre").inner_text() and "task_engine" not in card.inner_text()
        photograph(page, card, "flow-card")
        card.get_by_role("link", name="flow run").first.click()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("Diagnosis by prefect-triage").first.click()
        note = artifact(page, "As of")
        photograph(page, page.locator("body"), "flow-run-note", height=900)
        note.get_by_role("link", name="Incident i").click()
        assert "invoices/prod" in artifact(page, "Root cause").get_by_role("heading").first.inner_text()

        line = imitating(f"127.0.0.1:{elsewhere.port}")
        failures = [{"ts": time.time() - 5, "service": "cart<b>", "level": "error", "message": line}] * 80
        demo.run("ingest", "logs", "-", stdin="\n".join(map(json.dumps, failures)))
        demo.run("tick", "watch-logs", "--wait")
        page.goto(overview)
        artifact(page, "7 open incidents").get_by_role("link", name=re.compile("^cart<b>")).click()
        card = artifact(page, "1. Tick")
        assert f"<img src=http://127.0.0.1:{elsewhere.port}/b.png>" in card.inner_text()
        assert card.locator("img:not([src^='data:']), a:not([href^='/']), b").count() == 0
        assert page.strays == []


def test_the_uis_renderer_shows_imitated_markup_as_text(chromium, prefect_server):
    with Receiver() as elsewhere, browsing(chromium, prefect_server.ui) as page:
        address = f"127.0.0.1:{elsewhere.port}"
        lines = [
            imitating(address),
            f"http://{address}/a HTTPS://{address} <http://{address}> www.example.test WWW.example.test/a",
            "ops@example.test mailto:ops@example.test a.b+c@example.test",
            *("# a #", "> a", "- a", "1. a", "2) a", "---", "===", "```mermaid", "~~a~~ ~a~", "[^1]: a", "- [x] a"),
            *(
                "_a_ __b__ *c* snake_case",
                "a | b",
                "a\\",
                "a!",
                "&amp; &#60;b&#62;",
                "<!-- a",
                "</td><td>",
                "$a$ :tada:",
            ),
        ]
        inert = [markdown(line) for line in lines]
        places = [*inert, *(f"### {each}" for each in inert), "\n".join(["| a |\n| - |", *(f"| {x} |" for x in inert)])]
        places.append(code_block("\n".join(["````", *lines])))
        made = prefect_server.post("/artifacts/", type="markdown", data="\n\n".join(places))
        page.goto(f"{prefect_server.ui}/artifacts/artifact/{made['id']}")
        content = artifact(page, "snake_case")
        for tag in ("p", "h3", "td"):
            assert content.locator(tag).all_text_contents() == [one_line(line, 2000) for line in lines]
            assert content.locator(f"{tag} *").count() == 0
        assert content.locator("pre").inner_text().strip() == plain("\n".join(["````", *lines]))
        assert content.locator("a, img").count() == 0
        assert page.strays == []
