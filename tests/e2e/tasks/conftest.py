from uuid import uuid4

import pytest


@pytest.fixture
def name(prefect_api):
    """A project name that no other test has on the shared server."""
    return f"view-{uuid4().hex[:6]}"
