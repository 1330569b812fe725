"""The first schema."""

import importlib
import pkgutil

from alembic import op
from sqlmodel import SQLModel

revision = "0001"
down_revision = None


def upgrade() -> None:
    store = importlib.import_module("prefect_triage.core.store")
    for module in pkgutil.iter_modules(store.__path__):
        if module.name.endswith("_tables"):
            importlib.import_module(f"{store.__name__}.{module.name}")
    op.execute("CREATE TABLE store (id VARCHAR PRIMARY KEY, project VARCHAR NOT NULL)")
    SQLModel.metadata.create_all(op.get_bind())
