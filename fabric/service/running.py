"""Running one job with the core's functions.

A job may be run again after the server was killed at any point. The journal then says how far its push came, and the
job either finishes it, or undoes it and puts the files back.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain

import click

from fabric import api
from fabric.deploy import journal, quarantine, sanitising, saved, saved_ids
from fabric.deploy import push as pushing
from fabric.deploy.journal import Journal
from fabric.deploy.plan import Plan
from fabric.deploy.saved import SavedPlan
from fabric.deploy.scope import Refusal
from fabric.deploy.sessions import Outcome
from fabric.errors import InputError, Problem
from fabric.files import write_atomically
from fabric.intent import allocate, custody, lock
from fabric.model.text import listed
from fabric.report import changes as wording
from fabric.report.style import plain
from fabric.service import git
from fabric.service.changes import emergency_design
from fabric.service.state import Service
from fabric.service.view import tenant_file, tenant_text
from fabric.store import jobs, tokens
from fabric.store.database import Unavailable
from fabric.store.jobs import Job, Reason, State

_SECONDS_BETWEEN_UPDATES = 0.5
_STATES: dict[str, State] = {
    "pushed": "done",
    "unchanged": "done",
    "refused": "refused",
    "undone": "undone",
    "stuck": "stuck",
}


class JobRun:
    """One attempt at a job, while the push lock is held. It gathers the job's `reasons` and `result`."""

    def __init__(self, service: Service, job: Job) -> None:
        self._service, self._root, self._job, self._request = service, service.root, job, job.request
        self.reasons: list[Reason] = []
        self.result = job.result.model_copy(update={"summary": []})

    def run(self) -> State:
        """Do the job, and return the state that it comes to. Once that is stored, the job is not done again."""
        if self._job.result.outcome:
            self.reasons, self.result = self._job.reasons, self._job.result
            return self._job.result.outcome
        state = self._attempt()
        if state != "waiting":
            self.result.outcome, reasons = state, [reason.model_dump() for reason in self.reasons]
            jobs.change(self._service.store, self._job.id, reasons=reasons, result=self.result.model_dump())
        return state

    def _attempt(self) -> State:
        kinds: dict[str, Callable[[], State]] = {
            "push": self._push,
            "lift": self._push,
            "quarantine": self._quarantine,
            "sanitise": self._sanitise,
            "rollback": self._rollback,
        }
        if self._job.state == "running":
            self._remove_half_written_files()
        try:
            state = kinds[self._request.kind]()
        except Unavailable:
            raise
        except InputError as error:
            self._explain_problems(error.problems)
            state = self._state_by_the_journal("refused")
        # The command line exits 1 for these: a removal that is not proved, or a host that its tenant did not get.
        if state == "done" and (self.reasons or self.result.withheld):
            state = "incomplete"
        return self._conclude(state)

    def after_an_unexpected_error(self, error: Exception) -> State:
        """End a job whose `run` raised. The error's text may quote a device, so it stays out."""
        self._explain([Refusal(f"An unexpected {type(error).__name__} ended the job.", "see the server's log")])
        return self._conclude(self._state_by_the_journal("failed"))

    @contextmanager
    def progress(self, label: str, count: int) -> Iterator[Callable[[], None]]:
        """Let clients follow the job. It is a `Progress` of the core."""
        done, written = -1, 0.0

        def advance() -> None:
            nonlocal done, written
            done += 1
            if time.monotonic() - written >= _SECONDS_BETWEEN_UPDATES:
                written = time.monotonic()
                # A push must not fail for this.
                with suppress(Unavailable):
                    jobs.change(self._service.store, self._job.id, progress={"step": label, "done": done, "of": count})

        advance()
        yield advance

    def _remove_half_written_files(self) -> None:
        """A kill inside `write_atomically` leaves its scratch file, which git would list for ever."""
        for file in (lock.FILE, *(tenant_file(self._root, name) for name in self._request.files)):
            path = self._root / file
            for scratch in path.parent.glob(f".{path.name}.????????"):
                scratch.unlink()

    def _say(self, lines: Iterable[str]) -> None:
        self.result.summary += map(click.unstyle, lines)

    def _explain(self, refusals: Iterable[Refusal]) -> None:
        self.reasons += (Reason(cause=plain(found.cause), remedy=plain(found.remedy)) for found in refusals)

    def _explain_problems(self, problems: Iterable[Problem]) -> None:
        self._explain(Refusal(f"{problem.file}: {problem.cause}", problem.remedy) for problem in problems)

    def _report(self, outcome: Outcome, lines: Iterable[str]) -> State:
        self._say(lines)
        self._explain([*outcome.reasons, *outcome.remains])
        return _STATES[outcome.status]

    def _quarantine(self) -> State:
        hosts = self._request.hosts
        outcome = quarantine.impose(emergency_design(self._service), hosts, self._request.note, self.progress)
        return self._report(outcome, wording.quarantine_lines(hosts, outcome))

    def _sanitise(self) -> State:
        request = self._request
        sanitising.record(api.load(self._root), request.hosts, request.chores, request.note, request.powered_off)
        return "done"

    def _rollback(self) -> State:
        outcome = api.rollback(emergency_design(self._service), progress=self.progress)
        state = self._report(outcome, wording.rollback_lines(outcome))
        return "done" if state == "undone" else state

    def _saved_plan(self) -> SavedPlan | None:
        document = jobs.plan_of(self._service.store, self._job.id)
        return None if document is None else SavedPlan.model_validate(document)

    def _own_journal(self) -> Journal | None:
        """The journal of this job's push, once that has begun."""
        if self.result.journal_after is None or not (kept := self._saved_plan()):
            return None
        for change in journal.history(self._root, after=self.result.journal_after):
            if any(begin.plan == kept.checksum for begin in change.begins):
                return change
        return None

    def _state_by_the_journal(self, otherwise: State) -> State:
        try:
            begun = self._own_journal()
        except Unavailable:
            raise
        except InputError:
            return "stuck"
        return _STATES[begun.status or "stuck"] if begun else otherwise

    def _push(self) -> State:
        begun, kept = self._own_journal(), self._saved_plan()
        if begun and begun.status:
            self._explain(Refusal(cause, "see `fabctl history`") for cause in begun.records[-1].reasons)
            return _STATES[begun.status]
        plan = self._plan(kept if self._job.approver else None)
        self._say(wording.plan_lines(plan, commands=False))
        if plan.refusals:
            self._explain(plan.refusals)
            return self._give_up() if begun else "refused"
        if not (kept and (begun or self._job.approver)):
            kept = saved.of(plan)
            jobs.save_plan(self._service.store, self._job.id, kept.model_dump(mode="json"))
        if self._request.review != "none" and not self._job.approver:
            return "waiting"
        self.result.withheld = plan.withheld
        self._begin()
        outcome = pushing.push(plan, self.progress, recheck=False, saved_as=kept.checksum)
        state = self._report(outcome, wording.outcome_lines(plan, outcome))
        return self._give_up() if begun and not outcome.ok and journal.unfinished_push(self._root) else state

    def _give_up(self) -> State:
        """Undo a push that an earlier run left half done, and that cannot be finished."""
        return "undone" if self._rollback() == "done" else "stuck"

    def _plan(self, approved: SavedPlan | None) -> Plan:
        """Plan with the new files in memory, so that a refusal leaves no trace."""
        request, root = self._request, self._root
        design = allocate.load(root, pending={tenant_file(root, name): text for name, text in request.files.items()})
        removes = {name for name, text in request.files.items() if text is None}
        names = request.tenants
        if request.kind == "lift":
            names = sorted(set(chain.from_iterable(custody.users(design.written, host) for host in request.hosts)))
            # A run that was killed may have written the lift to the lock already.
            design = quarantine.lifted(design, [host for host in request.hosts if host in design.lock.quarantined])
        elif approved:
            design = saved_ids.keeping(design, approved.ids)
        if names is not None:
            # A tenant that was never pushed is gone with its file.
            names = [name for name in names if name not in removes or name in design.departed]
        refusals = [*self._edited_meanwhile(), *self._cut_off_meanwhile()]
        if removes and (unasked := design.departed.intersection(names or ()) - removes):
            cause = f"The file of {listed(unasked)} is gone, and the request does not remove it."
            refusals.append(Refusal(cause, "restore the file, or remove the tenant on purpose with null in `files`"))
        refusals += api.recover(design, progress=self.progress)
        plan = api.plan(design, names, remove=bool(removes & design.departed), progress=self.progress)
        refusals += plan.refusals
        if approved and not refusals:
            refusals += saved.departures(approved, plan)
        return replace(plan, refusals=refusals)

    def _edited_meanwhile(self) -> Iterator[Refusal]:
        for name, text in self._request.files.items():
            if tenant_text(self._root, name) not in (self._request.before[name], text):
                cause = f"{tenant_file(self._root, name)} was edited after the request was accepted."
                yield Refusal(cause, "read the tenant again, and send the change again")

    def _cut_off_meanwhile(self) -> Iterator[Refusal]:
        """Quarantine overtakes a lift that is queued or waits, and the lift must not then undo it."""
        if self._request.kind != "lift":
            return
        for change in journal.history(self._root, after=self._request.journal_at):
            for begin in change.begins:
                if begin.action == "quarantine" and (hosts := set(begin.hosts).intersection(self._request.hosts)):
                    cause = f"{begin.by} put {listed(hosts)} into quarantine after this lift was accepted."
                    yield Refusal(cause, "find out why, and ask for the lift again")

    def _begin(self) -> None:
        """Note where the journal stands, and then commit the files."""
        if self.result.journal_after is None:
            half_done = journal.unfinished_push(self._root)
            self.result.journal_after = (half_done or journal.new(self._root)).number - 1
        jobs.change(self._service.store, self._job.id, result=self.result.model_dump())
        files = self._request.files
        verb = "Change" if any(self._request.before.values()) else "Add"
        subject = f"{verb if any(files.values()) else 'Remove'} {listed(files)}"
        self.result.commit = self._commit(self._write(files), subject) or self.result.commit

    def _write(self, texts: Mapping[str, str | None]) -> list[str]:
        files = {tenant_file(self._root, name): text for name, text in texts.items()}
        for file, text in files.items():
            if text is None:
                (self._root / file).unlink(missing_ok=True)
            else:
                write_atomically(self._root / file, text)
        return list(files)

    def _commit(self, files: list[str], subject: str) -> str | None:
        job = self._job
        trailers = f"Job: {job.id}" + (f"\nApproved-by: {job.approver}" if job.approver else "")
        message = "\n\n".join(filter(None, (subject, plain(job.request.note), trailers)))
        return git.commit(self._root, files, job.author, message)

    def _conclude(self, state: State) -> State:
        """Commit the lock, and put the files back unless the devices hold some of the change."""
        request, has_begun = self._request, self.result.journal_after is not None
        if request.kind in ("push", "lift") and not has_begun:
            return state
        if state in ("done", "incomplete"):
            tokens.revoke_of_tenants(self._service.store, [name for name, text in request.files.items() if not text])
        try:
            if state in ("done", "incomplete", "stuck"):
                made = self._commit([lock.FILE], f"Record the {request.kind} of job {self._job.id}")
                self.result.commit = self.result.commit or made
            else:
                self.result.commit = None
                ours = (name for name, text in request.files.items() if tenant_text(self._root, name) == text)
                restored = self._write({name: request.before[name] for name in ours})
                self._commit([*restored, lock.FILE], f"Take back job {self._job.id}")
        except InputError as error:
            self._explain_problems(error.problems)
        return state
