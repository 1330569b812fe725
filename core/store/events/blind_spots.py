"""Words for what the store leaves out when a source has too many names, and for a disk that is full."""

from ..database import Database
from ..query.failing import MOST_FAILING
from ..rollups.crowding import CROWDED, MOST_ENTITIES
from .problems import StoredProblem
from .writer import MOST_LABELS


def folded(source: str, key: str | None, kind: str, name: str) -> StoredProblem:
    """`name` is the label or measurement whose values were folded, or `CROWDED` where entities were."""
    if name == CROWDED:
        text = (
            f"source {source} has over {MOST_ENTITIES:,} values of `{key}`, too many to watch each one. The busiest, "
            f"and up to {MOST_FAILING:,} whose labels or lines report failures, are watched. The rest are counted "
            f"together as source={source}, so missing data or a bad measurement in one of them is not noticed"
        )
        fix = "name entities by a label with fewer values (`primary` or `key_field`), or split the source into several"
        return StoredProblem(f"folded-entities/{source}/{key}", text, fix, source)
    what, fix = {
        "label": (f"values of the label `{name}`", "remove that label, or shorten its values with `pattern` or `map`"),
        "template": ("kinds of line", "set a `text_template` that leaves out the parts that never repeat"),
    }.get(kind, (f"series of the measurement `{name}`", "remove the labels whose values never repeat, such as ids"))
    text = f"source {source} has too many {what} to watch each one, so the rare ones raise no signal of their own"
    return StoredProblem(f"folded-values/{source}/{kind}/{name}", text, fix, source)


def dropped_labels(source: str) -> StoredProblem:
    text = f"source {source} has over {MOST_LABELS} label names, so new ones are dropped from its events"
    return StoredProblem(f"dropped-labels/{source}", text, "declare the labels that matter under its `labels`", source)


def disk_full(db: Database) -> StoredProblem:
    fix = "free some disk, or shorten `retention` and deploy; ingest then goes on by itself"
    return StoredProblem("disk-full", f"the disk that holds the database {db} is full, so new events are refused", fix)
