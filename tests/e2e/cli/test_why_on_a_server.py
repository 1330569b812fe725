"""`why` as a new user meets it: no catalog, and a server with a password, CSRF protection and small pages."""

import asyncio
import json
import os
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

from support.prefect_server import OFFLINE, PrefectServer

SERVER_SETTINGS = '[server.api]\nauth_string = "ann:hunter2"\ncsrf_protection_enabled = true\ndefault_limit = 2\n'
FLOWS = r"""
from prefect import flow

def fails(text):
    raise ValueError(text)

for number in range(3):
    flow(name=f"feed-{number}")(fails)(f"\x1b[2Jbad row {number} from postgres://etl:s3cr3tPw@db/x", return_state=True)
"""


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    server = PrefectServer(tmp_path_factory.mktemp("guarded"))
    (server.home / "prefect.toml").write_text(SERVER_SETTINGS)
    try:
        server.start()
        settings = {"PREFECT_API_URL": server.url, "PREFECT_API_AUTH_STRING": "ann:hunter2"}
        subprocess.run([sys.executable, "-c", FLOWS], env=os.environ | OFFLINE | settings, check=True)
        yield 'active = "team"\n[profiles.team]\n' + "".join(f'{name} = "{text}"\n' for name, text in settings.items())
    finally:
        server.stop()
        server.http.close()


@pytest.fixture(autouse=True)
def only_a_profile(profile, tmp_path, monkeypatch):
    (tmp_path / "profiles.toml").write_text(profile)
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path))


def test_it_reads_the_profiles_server_and_leaves_nothing_behind(cli, tmp_path):
    rows = cli("why", "--json").rows
    assert [row["key"] for row in rows] == ["feed-0", "feed-1", "feed-2"]
    assert "bad row 1" in rows[1]["cause"]["quote"] and rows[1]["evidence"]
    printed = cli("why").out
    assert not any(text in printed + str(rows) for text in ("s3cr3tPw", "hunter2", "\x1b"))
    assert [path.name for path in tmp_path.iterdir()] == ["profiles.toml"]


def test_each_form_of_target_gives_the_same_row(cli):
    (row,) = cli("why", "feed-1", "--json").rows
    url = row["links"][0]
    for target in ("deployment=feed-1", "flow=feed-1", url, url.rpartition("/")[2]):
        assert cli("why", target, "--json").rows == [row]
    assert cli("why", "host=db").out.strip() == "Found nothing wrong with host=db."


def test_mistakes_are_explained(cli, monkeypatch):
    unknown = cli("why", "no/such thing?")
    assert unknown.code == 2 and "has no flow run, deployment or flow" in unknown.err
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", "ann:wrong")
    refused = cli("why")
    assert refused.code == 1 and "PREFECT_API_AUTH_STRING" in refused.err


def test_an_assistant_gets_the_same_rows(cli, tmp_path):
    async def ask():
        arguments = ["-m", "prefect_triage.cli", "mcp"]
        command = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ), cwd=tmp_path)
        async with Client(command) as client:
            return (await client.call_tool("why", {})).content[0].text

    assert [json.loads(line) for line in asyncio.run(ask()).splitlines()] == cli("why", "--json").rows
