"""Doing one thing on many devices at once, so that one failure hides nothing about the others."""

import logging
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from fabric.collect import signals
from fabric.processes import Progress as Progress
from fabric.processes import silent as silent

log = logging.getLogger(__name__)

Result = TypeVar("Result")


def on_each(
    names: Collection[str], task: Callable[[str], Result], label: str, workers: int, progress: Progress
) -> tuple[dict[str, Result], dict[str, Exception]]:
    """Run a task for each device in threads, and return the results and the errors by device.

    When it is stopped, the tasks that have begun still end.
    """
    results: dict[str, Result] = {}
    errors: dict[str, Exception] = {}
    if not names:
        return results, errors
    pool = ThreadPoolExecutor(workers)
    try:
        with progress(label, len(names)) as advance:
            signals.check()
            futures = {pool.submit(task, name): name for name in names}
            for future in as_completed(futures):
                try:
                    results[futures[future]] = future.result()
                # Drivers raise errors of every class, and each means that this one device failed.
                except Exception as error:
                    errors[futures[future]] = error
                log.info("%s: %s %s", label, futures[future], "failed" if futures[future] in errors else "done")
                advance()
                signals.check()
    finally:
        pool.shutdown(cancel_futures=True)
    return {name: results[name] for name in names if name in results}, {
        name: errors[name] for name in names if name in errors
    }
