"""Shows a piece of work as a task run. Nothing is cached or persisted: the store is the only record."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from prefect import task
from prefect.cache_policies import NO_CACHE

T = TypeVar("T")


# The work is passed as a closure, because Prefect walks every argument looking for futures.
@task(cache_policy=NO_CACHE, persist_result=False, retries=0)
def _step(work: Callable[[], Any]) -> Any:
    return work()


@task(cache_policy=NO_CACHE, persist_result=False, retries=0)
async def _async_step(work: Callable[[], Awaitable[Any]]) -> Any:
    return await work()


def step(name: str, work: Callable[[], T]) -> T:
    return _step.with_options(name=name, task_run_name=lambda: name)(work)


async def async_step(name: str, work: Callable[[], Awaitable[T]]) -> T:
    return await _async_step.with_options(name=name, task_run_name=lambda: name)(work)
