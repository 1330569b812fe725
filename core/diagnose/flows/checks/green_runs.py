"""Deployments whose latest run ended Completed, but not as it used to."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from ....model.finding import Finding
from ..green import empty_output, retries, slowdown
from ..green.trend import GreenRule
from ..survey import Survey, side_by_side

GREEN_RULES = (
    GreenRule(empty_output.suspects, empty_output.examine),
    GreenRule(retries.suspects, retries.examine),
    GreenRule(slowdown.suspects, slowdown.examine),
)
"""A deployment gets the first finding only, since retries, say, also make it slow."""

_MOST_EXAMINED = 50


def green_runs(survey: Survey) -> Iterator[Finding]:
    latest = [runs[0] for runs in survey.recent.values() if runs[0].has_completed]
    for rule in GREEN_RULES:
        suspects = list(islice(rule.suspects(survey, latest), _MOST_EXAMINED))
        for run, finding in zip(suspects, side_by_side(partial(rule.examine, survey), suspects), strict=True):
            if finding:
                latest.remove(run)
                yield finding
