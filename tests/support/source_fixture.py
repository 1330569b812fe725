import pytest

from support.sources import OneSource


@pytest.fixture
def source(tmp_path):
    """`source(connector, **config)`. Calling it again changes the catalog and keeps the store."""
    made = []

    def make(*arguments, **config):
        made.append(OneSource(tmp_path, *arguments, **config))
        return made[-1]

    yield make
    for each in made:
        each.project.db.close()
