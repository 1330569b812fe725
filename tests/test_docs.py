"""The manual says what the code does."""

import re
import runpy
import shlex

import yaml

from prefect_triage.catalog.load import parse_catalog
from prefect_triage.cli.main import build_app
from prefect_triage.core.sources.registry import CONFIGS
from support.manual import PAGES, ROOT, blocks_of


def test_the_reference_pages_are_current():
    for name, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert (ROOT / "docs" / name).read_text() == text, "run `python docs/generate.py`"


def test_every_catalog_is_valid():
    texts = [(page, text) for page in PAGES for language, text in blocks_of(page) if language == "yaml"]
    catalogs = [(page, text) for page, text in texts if "sources" in yaml.safe_load(text)]
    assert len(catalogs) > 5
    for page, text in catalogs:
        assert parse_catalog(text, page, CONFIGS).sources


def test_every_command_is_one_that_the_program_takes():
    scripts = [text.replace("\\\n", " ") for page in PAGES for language, text in blocks_of(page) if language != "text"]
    commands = [
        line for script in scripts for line in re.findall(r"(?:^|[$|] )prefect-triage ([^|>#\n]+)", script, re.M)
    ]
    assert len(commands) > 20
    for command in commands:
        build_app().parse_args(shlex.split(command), exit_on_error=False)


def anchors_of(page):
    titles = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]+`", "", page.read_text())):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name} links to {file}"
            assert not anchor or anchor in anchors_of(target), f"{page.name} links to {file}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT).as_posix()})" not in readme] == []
