"""The server's two threads. One runs the jobs and the checks, in turn. The other calls the webhook."""

import logging
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fabric.collect.parallel import Progress, silent
from fabric.deploy import journal
from fabric.errors import InputError
from fabric.findings.standing import by_tenant
from fabric.service import checking, webhook
from fabric.service.rechecking import Memory
from fabric.service.running import JobRun
from fabric.service.state import Service
from fabric.store import Busy, jobs
from fabric.store.database import Unavailable
from fabric.store.jobs import Job, State

log = logging.getLogger(__name__)

_IDLE_SECONDS = 1.0
_SECONDS_AFTER_A_FAILURE = _SECONDS_BETWEEN_LOOKS = 10.0


def log_unexpected(error: Exception) -> None:
    """Log where an error arose. Its text may quote a device, and is left out."""
    log.error("An unexpected %s:\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)).rstrip())


class Worker:
    """Runs a service's jobs and checks."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._next_check = self._next_look = time.monotonic()
        # How far the journal had come at the last check.
        self._journal_then: object = None
        self._memory = Memory()
        self._stopping = threading.Event()

    @contextmanager
    def in_the_background(self) -> Iterator[None]:
        """Work until the block ends, and then finish the job that is running."""
        tasks = [(self._work, self._service.wake), (self._announce, self._stopping)]
        threads = [threading.Thread(target=self._repeat, args=task, daemon=True) for task in tasks]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            self._service.wake.set()
            for thread in threads:
                thread.join()

    def _repeat(self, task: Callable[[], float], wake: threading.Event) -> None:
        """`task` returns how long to wait before the next round. No error ends the thread."""
        while not self._stopping.is_set():
            pause = _SECONDS_AFTER_A_FAILURE
            try:
                pause = task()
            except InputError as error:
                log.error("%s", error)
            except Exception as error:
                log_unexpected(error)
            wake.wait(pause)

    def _announce(self) -> float:
        delivered = webhook.announce(self._service.store, self._service.settings)
        return _IDLE_SECONDS if delivered else _SECONDS_AFTER_A_FAILURE

    def _work(self) -> float:
        self._service.wake.clear()
        has_worked = self.run_next_job()
        trigger = None if self._stopping.is_set() else self.due()
        # Halfway through somebody's push, a tenant lacks what it is about to get.
        if trigger and not journal.is_busy(self._service.root):
            self.check(trigger)
        self._service.refresh()
        return 0 if has_worked else _IDLE_SECONDS

    def due(self) -> str | None:
        """Return why a check is due, if one is: the schedule, or a change that the command line has made."""
        if time.monotonic() >= self._next_check:
            return "schedule"
        if time.monotonic() < self._next_look:
            return None
        self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
        return "journal" if self._journal_now() != self._journal_then else None

    def _journal_now(self) -> object:
        try:
            return [(last.number, len(last.records)) for last in journal.newest(self._service.root, 1)]
        except InputError:
            # A damaged journal must not stop the checks.
            return None

    def drain(self) -> None:
        """Run jobs in this thread until none can go on."""
        while self.run_next_job():
            pass

    def check(self, trigger: str = "schedule", progress: Progress = silent) -> None:
        """Verify the fabric and record the verdict. A check that ends with an error is recorded as unproven."""
        service = self._service
        self._journal_then = self._journal_now()
        self._next_check = time.monotonic() + service.settings.interval.total_seconds()
        try:
            service.judged = checking.run(
                service.store, service.root, trigger, service.settings.max_age, None, progress, self._memory
            )
        except InputError as error:
            service.judged = None
            log.error("%s", error)
        except Exception as error:
            service.judged = None
            log_unexpected(error)
        webhook.note(service.store, service.settings)

    def run_next_job(self) -> bool:
        """Run one job, and return whether there was one that could go on."""
        service = self._service
        # Quarantine comes first, and then a job that a killed server left running.
        ready = jobs.newest(service.store, ("queued", "running"))
        job = min(
            ready, key=lambda job: (job.request.kind != "quarantine", job.state != "running", job.id), default=None
        )
        if job is None:
            return False
        run = JobRun(service, job)
        try:
            state = self._run(job, run)
        except Busy:
            jobs.change(service.store, job.id, progress={"step": "Waiting for another push"})
            return False
        if state is None:
            return True
        if state not in ("waiting", "refused"):
            self.check(job.request.kind, run.progress)
            self._add_verdict(job, run)
        service.refresh()
        reasons = [reason.model_dump() for reason in run.reasons]
        jobs.change(service.store, job.id, state=state, progress={}, reasons=reasons, result=run.result.model_dump())
        log.info("Job %s, a %s by %s: %s", job.id, job.request.kind, job.author, state)
        return True

    def _run(self, job: Job, run: JobRun) -> State | None:
        """Return the job's new state, or None if it was cancelled meanwhile."""
        store = self._service.store
        if job.request.kind == "verify":
            return "done" if jobs.change(store, job.id, [job.state], state="running") else None
        by = f"{job.author}, approved by {job.approver}" if job.approver else job.author
        with journal.on_behalf_of(self._service.root, by):
            if not jobs.change(store, job.id, [job.state], state="running"):
                return None
            try:
                return run.run()
            except Unavailable:
                # The job stays running, and is taken up again once the database answers.
                raise
            except Exception as error:
                log_unexpected(error)
                return run.after_an_unexpected_error(error)

    def _add_verdict(self, job: Job, run: JobRun) -> None:
        judged = self._service.judged
        if not (judged and judged.check):
            run.result.verdict = "unproven"
            return
        verdicts = by_tenant(judged.report)
        own = [verdicts[name] for name in job.request.tenants or () if name in verdicts]
        run.result.check = judged.check.id
        run.result.verdict = max(own, key=("pass", "unproven", "fail").index, default=judged.check.verdict)
