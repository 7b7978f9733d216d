"""Doing the work for each device on several cores. The results come in order, so the cores change no output."""

import logging
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")
# Takes a label and a count, and gives the function to call as each device is done.
Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]

# Work that takes less than this, in seconds on one core, gets no process and no progress bar.
LONG_WORK = 1.5
# Beyond this, the one process that takes the results in is the limit.
_MOST_BY_DEFAULT = 8


@contextmanager
def silent(label: str, count: int) -> Iterator[Callable[[], None]]:
    """Show no progress. This is the `Progress` that the Python functions have by default."""
    yield lambda: None


_settings: ContextVar[tuple[int, Progress]] = ContextVar("processes", default=(1, silent))
# In a worker: the task and its items, which it has from the fork and not through a pipe.
_inherited: list[Any] = []


@contextmanager
def using(jobs: int | None, progress: Progress = silent) -> Iterator[None]:
    """Let long work within a `with` block use so many processes, or with None one for each core."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    token = _settings.set((jobs or min(cores, _MOST_BY_DEFAULT), progress))
    try:
        yield
    finally:
        _settings.reset(token)


def jobs_for(seconds: float) -> int:
    """Return how many processes should do work that takes about this long on one core."""
    # A fork would copy the locks that other threads hold.
    if seconds < LONG_WORK or threading.active_count() > 1 or not hasattr(os, "fork"):
        return 1
    return _settings.get()[0]


def progress_for(seconds: float) -> Progress:
    """Return what shows the progress of work that takes about this long."""
    return silent if seconds < LONG_WORK else _settings.get()[1]


def in_order(task: Callable[[Item], Result], items: Sequence[Item], jobs: int) -> Iterator[Result]:
    """Yield the task's result for each item. The task must change nothing but what it returns.

    What a worker fails at, as when it is killed for its memory, is done again in this process. So is any error raised.
    """
    done = 0
    if jobs > 1 and len(items) > 1:
        try:
            for result in _in_workers(task, items, min(jobs, len(items))):
                yield result
                done += 1
        except Exception as error:
            log.info("A worker ended with %s, so one process does the rest", type(error).__name__)
    yield from map(task, items[done:])


def _in_workers(task: Callable[[Item], Result], items: Sequence[Item], jobs: int) -> Iterator[Result]:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _start, (task, items))
    try:
        yield from pool.map(_work, range(len(items)), chunksize=1 + len(items) // (64 * jobs))
    finally:
        pool.shutdown(cancel_futures=True)


def _start(task: Callable[[Item], Result], items: Sequence[Item]) -> None:
    _inherited[:] = task, items
    # Ctrl-C is the parent's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(index: int) -> Any:
    task, items = _inherited
    return task(items[index])
