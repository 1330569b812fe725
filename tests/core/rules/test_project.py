"""A database knows which catalog it belongs to."""

import shutil
from pathlib import Path

import pytest
import yaml

from prefect_triage.catalog.errors import UsageError
from prefect_triage.catalog.load import load_catalog, parse_catalog
from prefect_triage.core.rules.project import open_project
from prefect_triage.core.sources.registry import CONFIGS

PROD, STAGING = Path("prod/monitoring/catalog.yaml"), Path("staging/monitoring/catalog.yaml")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, source="web", **top):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump({"sources": [{"name": source, "connector": "webhook"}], **top}))
    return path


def store_of(path, **options):
    db = open_project(load_catalog(path, CONFIGS), str, **options).db
    db.close()
    return db.id


def test_a_second_catalog_with_the_same_default_name_is_refused_until_it_has_its_own(cli):
    first = store_of(write(PROD))
    refused = cli("findings", "--catalog", write(STAGING))
    assert refused.code == 2 and str(PROD) in refused.err and "`name:`" in refused.err
    assert store_of(write(STAGING, name="staging")) != first == store_of(PROD)


def test_init_in_two_folders_of_one_name_makes_two_projects(cli):
    assert [cli("init", "--source", "webhook", "--catalog", path).code for path in (PROD, STAGING)] == [0, 0]
    assert store_of(PROD) != store_of(STAGING)


def test_a_default_name_that_is_written_does_not_join_two_projects():
    store_of(write(PROD, name="monitoring-catalog"))
    with pytest.raises(UsageError, match="belongs to"):
        store_of(write(STAGING, "other", name="monitoring-catalog"))


def test_a_moved_project_keeps_its_database_and_then_owns_it_there():
    first = store_of(write(PROD))
    shutil.move("prod", "staging")
    assert store_of(STAGING) == first
    with pytest.raises(UsageError, match="staging"):
        store_of(write(PROD))


@pytest.mark.parametrize(("name", "source"), [("shop", "edited"), ("monitoring-catalog", "web")])
def test_a_second_checkout_of_a_named_project_shares_its_database(name, source):
    assert store_of(write(PROD, name=name)) == store_of(write(STAGING, source, name=name)) == store_of(PROD)


def test_a_copy_that_took_its_database_along_opens_the_copy():
    first = store_of(write(PROD, database="triage.db"))
    shutil.copytree("prod", "staging")
    assert store_of(STAGING) == first


def test_taking_over_moves_the_database_and_a_worker_is_never_refused():
    first = store_of(write(PROD))
    assert store_of(write(STAGING), take_over=True) == first
    with pytest.raises(UsageError):
        store_of(PROD)
    published = parse_catalog(PROD.read_text(), PROD, CONFIGS, checked=True)
    assert open_project(published, str, expected_id=first).db.id == first


def test_a_mistake_in_the_owner_does_not_hand_its_database_over():
    store_of(write(PROD))
    PROD.write_text("sources: 3")
    with pytest.raises(UsageError, match="belongs to"):
        store_of(write(STAGING))
