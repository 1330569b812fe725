from pathlib import Path

import pytest

from prefect_triage.blocks.secrets import refuse_literal_secrets
from prefect_triage.catalog.errors import CatalogError
from prefect_triage.catalog.load import load_catalog
from prefect_triage.core.sources.registry import CONFIGS
from support.prefect_catalogs import catalog_text

EXAMPLES = Path(__file__).parents[2] / "catalog" / "examples"
WORD = "hunter2"
TOKEN = "Zk3v9Qw7Lp2Xs8Rt5Yb1Nc4M"


def provider(**keys):
    return {"providers": [{"name": "main", "kind": "openai", **keys}]}


def server(**keys):
    return {"mcp_servers": [{"name": "wiki", **keys}]}


def check(tmp_path, changes):
    path = tmp_path / "catalog.yaml"
    path.write_text(catalog_text(**changes))
    refuse_literal_secrets(load_catalog(path, CONFIGS), path)


@pytest.mark.parametrize(
    "changes",
    [
        provider(api_key=WORD),
        provider(api_key=f"${{KEY:-{WORD}}}"),
        provider(base_url=f"https://me:{WORD}@models.test/v1"),
        provider(base_url=f"https://me:{WORD}@${{HOST}}/v1"),
        provider(base_url=f"https://{TOKEN}@models.test/v1"),
        provider(base_url=f"https://models.test/v1?api-key={WORD}"),
        {"database": f"postgresql://me:{WORD}@db.test/triage"},
        {"database": f"postgresql://me:{WORD}/x@db.test/triage"},
        {"database": f"postgresql://db.test/triage?user=me&password={WORD}"},
        {"rca": {"slack_webhook": f"https://chat.test/{WORD}"}},
        {"rca": {"webhook_url": f"https://chat.test/api/webhooks/1/{TOKEN}"}},
        {"rca": {"webhook_url": "https://chat.test/a", "webhook_token": WORD}},
        {"rca": {"params": {"wiki": f"https://me:{WORD}@wiki.test"}}},
        {"trigger": {"description": f"Sign in with ghp_{TOKEN}{TOKEN[:12]}"}},
        server(url="https://wiki.test/mcp", auth_value=f"Bearer {WORD}"),
        server(url="https://wiki.test/mcp", headers={"X-Key": WORD}),
        server(url=f"https://wiki.test/s/{TOKEN}/mcp"),
        server(command=f"wiki-mcp --token {WORD}"),
        server(command=["env", f"WIKI_API_KEY={WORD}", "wiki-mcp"]),
        server(command=["db-mcp", f"postgresql://me:{WORD}@db.test/x"]),
    ],
)
def test_a_literal_secret_is_refused_at_its_line_and_not_repeated(tmp_path, changes):
    with pytest.raises(CatalogError) as refused:
        check(tmp_path, changes)

    (mistake,) = refused.value.mistakes
    from_there = (tmp_path / "catalog.yaml").read_text().splitlines()[mistake.line - 1 :][:3]
    assert any(WORD in line or TOKEN in line for line in from_there)
    assert WORD not in mistake.message and TOKEN not in mistake.message


def test_it_shows_the_reference_to_write(tmp_path):
    with pytest.raises(CatalogError, match=r'"\$\{MAIN_API_KEY\}" or \{block: secret/main-api-key\}'):
        check(tmp_path, provider(api_key=WORD))


@pytest.mark.parametrize(
    "changes",
    [
        provider(api_key="${KEY}", base_url="http://localhost:8000/v1"),
        provider(api_key={"block": "secret/key"}, base_url="https://models.test/v1?api-version=2024-10-21"),
        provider(base_url="https://models.test/accounts/0b6e2f0e-4c1d-4f7a-9d55-1f0c6c1f2a3b/v1?key=${KEY}"),
        {"database": "postgresql://me:${PASSWORD}@db.test:5432/triage"},
        {"database": "postgresql://prefect_triage_readwrite@db.test/triage"},
        {"database": f"sqlite:////srv/{TOKEN}/triage.db"},
        {"rca": {"webhook_url": "https://hooks.test/incident-notifications/${TOKEN}"}},
        {"trigger": {"filters": [{"field": "text", "op": "contains", "value": "password: incorrect, token=expired"}]}},
        server(url="https://wiki.test/mcp", auth_value="Bearer ${TOKEN}", headers={"Accept": "application/json"}),
        server(command="wiki-mcp --token ${TOKEN} --api-key-file /run/key"),
    ],
)
def test_references_and_ordinary_text_pass(tmp_path, changes):
    assert check(tmp_path, changes) is None


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.stem)
def test_every_example_can_be_published(path):
    assert refuse_literal_secrets(load_catalog(path, CONFIGS), path) is None
