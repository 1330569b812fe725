import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters

from prefect_triage.cli.options import Common
from prefect_triage.core.rules.replay import replay, schedule
from prefect_triage.core.rules.runs.execution import Host
from prefect_triage.core.text.format import iso
from support.stores import T0

CATALOG = """
sources:
  - name: web
    connector: webhook
    config:
      event_time_field: ts
      text_template: "{message}"
      labels: [{ name: service, field: service, primary: true }, { name: status, field: status }]
triggers:
  - { name: watch, sources: [web], condition: { every: 10m } }
agents:
  - { name: triage, trigger: watch, preset: triage }
"""


def test_an_assistant_gets_the_tools_and_the_findings(cli, tmp_path):
    (tmp_path / "catalog.yaml").write_text(CATALOG)
    failure = {"service": "cart", "status": 500, "message": "database is down"}
    (tmp_path / "web.ndjson").write_text("\n".join(json.dumps({"ts": iso(T0 + s), **failure}) for s in range(300)))
    assert cli("ingest", "web", "web.ndjson").code == 0
    project = Common().open()
    list(replay(project, schedule(project, None, None), Host(lambda: T0 + 600, None, None)))
    at = iso(T0 + 600)

    async def ask():
        command = StdioServerParameters(
            command=sys.executable, args=["-m", "prefect_triage.cli", "mcp"], env=dict(os.environ), cwd=tmp_path
        )
        async with Client(command) as client:

            async def text(name, **arguments):
                result = await client.call_tool(name, arguments)
                return ("error: " if result.is_error else "") + result.content[0].text

            tools = (await client.list_tools()).tools
            assert [tool.name for tool in tools] == ["why", "findings", "read", "stats", "patterns", "suspects"]
            assert all(tool.annotations.read_only_hint and tool.description for tool in tools)
            assert json.loads(await text("why")) == cli("why", "--json").rows[0]
            assert json.loads(await text("why", target="service=cart"))["key"] == "cart"
            assert (await text("findings")).startswith("i1 service=cart")
            assert await text("findings", entity="service=search") == "No incidents are recorded."
            assert "label=value" in await text("findings", entity="cart")
            assert "database is down" in await text("read", selector="service=cart", at=at)
            assert "No matching events" in await text("read")
            assert "cart: 300" in await text("stats", by="service", at=at)
            assert "database is down" in await text("patterns", at=at)
            assert not (await text("suspects", at=at)).startswith("error")
            assert "did you mean 'service'" in await text("stats", by="servce")
            assert "is not a time" in await text("read", at="yesterday")

    asyncio.run(ask())
