"""The `triggers` section."""

import operator
import re
from collections.abc import Callable
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from .durations import MINUTE
from .fields import AnyCase, Duration, Name, OneOrMany, Section, Text
from .sources import FINDINGS

ENTITY = "key_value"
"""In `group_by`, this name stands for the trigger's key field, whatever that is called."""

_PREDICATE = re.compile(r"\s*(>=|<=|==|!=|>|<|=)\s*(-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)\s*%?\s*")
_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "=": operator.eq,
    "!=": operator.ne,
}


class Filter(Section):
    field: Text
    """A label, or `text` for the event's line."""
    op: Annotated[Literal["eq", "neq", "contains", "gt", "gte", "lt", "lte", "in"], AnyCase] = "eq"
    """How to compare."""
    value: Text | tuple[Text, ...]
    """What to compare with; a list for `in`."""

    @model_validator(mode="after")
    def _value_fits_op(self) -> Self:
        if (self.op == "in") != isinstance(self.value, tuple):
            raise ValueError("`op: in` takes a list as its value, and every other op a single value")
        if self.op in ("gt", "gte", "lt", "lte"):
            try:
                float(str(self.value))
            except ValueError:
                raise ValueError(f"`op: {self.op}` compares numbers, and {self.value!r} is not one") from None
        return self


class Schedule(Section):
    every: Duration
    """The length of a window, in whole minutes."""
    summary_by: Annotated[list[Text], OneOrMany] = []
    """The labels that the summary counts. Default: the key field."""

    @field_validator("every")
    @classmethod
    def _whole_minutes(cls, every: int) -> int:
        if every < MINUTE or every % MINUTE:
            raise ValueError("must be whole minutes, at least 1m")
        return every


class Threshold(Section):
    aggregate: Annotated[Literal["count", "sum", "avg", "max", "min", "any"], AnyCase]
    """What to compute over the window. `any` holds when one event's `field` meets the predicate."""
    field: Text | None = None
    """The measurement to aggregate."""
    predicate: Text = "> 0"
    """When to fire, such as `"> 90"`."""
    window: Duration = Field(default=5 * MINUTE, gt=0)
    """How far back each check looks."""
    group_by: Annotated[list[Text], OneOrMany] = [ENTITY]
    """The labels to aggregate by. Default: the entity."""

    @field_validator("predicate")
    @classmethod
    def _readable(cls, predicate: str) -> str:
        if not _PREDICATE.fullmatch(predicate):
            raise ValueError(f'{predicate!r} is not a predicate; write a comparison and a number in quotes: "> 90"')
        return predicate

    @model_validator(mode="after")
    def _has_field(self) -> Self:
        if self.aggregate not in ("count", "any") and self.field is None:
            raise ValueError(f"`aggregate: {self.aggregate}` needs a `field`")
        if self.aggregate == "any" and self.field is None and not self.holds(1):
            raise ValueError("`aggregate: any` with this predicate needs the `field` to compare")
        return self

    def holds(self, value: float) -> bool:
        comparison, bound = _PREDICATE.findall(self.predicate)[0]
        return _COMPARISONS[comparison](value, float(bound))


class Emit(Section):
    context_window: Duration = Field(default=15 * MINUTE, gt=0)
    """How much of the entity's timeline a threshold hands to its agent."""


class Trigger(Section):
    name: Name
    """Also names its deployment."""
    description: Text | None = None
    """Shown on the deployment."""
    sources: Annotated[list[Text], OneOrMany, Field(min_length=1)]
    """The sources it watches; `findings` is built in."""
    key_field: Text | None = None
    """The label that names the entity. Default: each source's primary label."""
    filters: list[Filter] = []
    """Only events that pass all of these count."""
    paused: bool = False
    """A paused trigger judges nothing, and starts from now when unpaused."""
    condition: Schedule | Threshold
    """A schedule (`every`) or a threshold (`aggregate`)."""
    cooldown: Duration = 5 * MINUTE
    """A threshold fires once per entity in this time."""
    emit: Emit = Emit()
    """What a threshold hands to its agent."""

    @field_validator("condition", mode="before")
    @classmethod
    def _one_kind(cls, condition: object) -> object:
        # The kind is chosen first, or pydantic would report the condition's mistakes once for each kind.
        if isinstance(condition, Schedule | Threshold):
            return condition
        is_threshold = isinstance(condition, dict) and any(key in condition for key in Threshold.model_fields)
        return (Threshold if is_threshold and "every" not in condition else Schedule).model_validate(condition)  # pyright: ignore[reportOperatorIssue]

    @field_validator("filters")
    @classmethod
    def _verdicts_in_any_case(cls, filters: list[Filter], info: ValidationInfo) -> list[Filter]:
        def lowered(rule: Filter) -> Filter:
            value = rule.value.lower() if isinstance(rule.value, str) else tuple(map(str.lower, rule.value))
            return rule.model_copy(update={"value": value})

        over_findings = FINDINGS in info.data.get("sources", ())
        return [lowered(rule) if over_findings and rule.field == "verdict" else rule for rule in filters]

    @property
    def step(self) -> int:
        """Seconds between ticks."""
        return self.condition.every if isinstance(self.condition, Schedule) else MINUTE
