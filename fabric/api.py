"""The core's entry points. Programs may rely on those that `fabric/__init__.py` exports."""

import logging
from collections.abc import Collection, Iterable
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from fabric.collect import cache as caches
from fabric.collect import provenance, signals
from fabric.collect import snapshot as snapshots
from fabric.collect.connect import Connector
from fabric.collect.parallel import Progress, silent
from fabric.collect.parsing import OpenCache, parse_all
from fabric.collect.snapshot import Folders, Snapshot
from fabric.deploy.scope import Refusal, check_names
from fabric.errors import InputError, Problem
from fabric.findings.report import Report
from fabric.intent import allocate, inventory, values
from fabric.intent.design import Design
from fabric.model.text import counted
from fabric.policy import reading
from fabric.verifier import verdict

# What pushes is imported where it is used, so that the other commands start sooner.
if TYPE_CHECKING:
    from fabric.deploy.plan import Plan
    from fabric.deploy.sessions import Outcome

log = logging.getLogger(__name__)

Folder = str | PathLike[str]


def _names(tenants: Collection[str]) -> list[str]:
    return [tenants] if isinstance(tenants, str) else list(dict.fromkeys(tenants))


def read(design: Design, snapshot: Folders | None, progress: Progress) -> Snapshot:
    """Read the devices, or a snapshot of them."""
    if snapshot is None:
        return Snapshot(Connector(design.inventory).collect(progress))
    devices = design.inventory.devices
    expected = {name: device.platform for name, device in devices.items()}
    return snapshots.load(snapshot, expected, {name: device.address for name, device in devices.items()})


def _cache_for(design: Design, snapshot: Folders | None) -> OpenCache:
    folders = [snapshot] if isinstance(snapshot, str | PathLike) else snapshot or ()
    return partial(caches.open_for, design.inventory.root, list(map(Path, folders)))


def load(folder: Folder | None = None) -> Design:
    """Read and check an inventory, and allocate what it lacks, in memory. Raises InputError."""
    root = inventory.locate(Path(folder) if folder else None)
    log.info("Loading the inventory in %s", root)
    return allocate.load(root)


def plan(
    design: Design,
    tenants: Collection[str] | None = None,
    *,
    remove: bool = False,
    snapshot: Folders | None = None,
    progress: Progress = silent,
    cache: bool = False,
) -> "Plan":
    """Read the devices, or a snapshot, and work out the change for some tenants, or with None for all.

    Changes nothing. `remove` agrees to the removal of those named whose file is gone. `cache` is as in `verify`.
    """
    from fabric.deploy import plan as planning

    names = None if tenants is None else _names(tenants)
    check_names(design, names or ())
    readings = read(design, snapshot, progress).readings
    log.info("Planning for %s", counted(len(readings), "device"))
    return planning.make(design, readings, names, remove, _cache_for(design, snapshot) if cache else None)


def push(plan: "Plan", *, progress: Progress = silent) -> "Outcome":
    """Carry out a plan, without asking. Load the inventory again afterwards: the lock may have changed."""
    from fabric.deploy import push as pushing

    with signals.deferred():
        return pushing.push(plan, progress)


def recover(design: Design, *, progress: Progress = silent) -> list[Refusal]:
    """End the commits that a half-done push left open, so that a new plan can finish it. Returns what failed."""
    from fabric.deploy import push as pushing

    return pushing.recover(design.inventory, progress)


def rollback(design: Design, *, progress: Progress = silent) -> "Outcome":
    """Undo the push that is half done, without asking. Raises InputError if there is none."""
    from fabric.deploy import undo

    with signals.deferred():
        return undo.rollback(design.inventory, progress)


def verify(
    design: Design,
    tenants: Collection[str] = (),
    *,
    snapshot: Folders | None = None,
    progress: Progress = silent,
    cache: bool = False,
) -> Report:
    """Return the verdict on the devices, or on a snapshot.

    With tenants, the report has what involves them, and every blind spot. With `cache`, the parsed switches of a
    large fabric are kept in the user's cache folder for the next run.
    """
    check_names(design, _names(tenants))
    return judge(design, read(design, snapshot, progress), tenants, _cache_for(design, snapshot) if cache else None)


def judge(
    design: Design, snapshot: Snapshot, tenants: Collection[str] = (), open_cache: OpenCache | None = None
) -> Report:
    """Return the verdict on what `read` gave."""
    log.info("Verifying %s against the intent", counted(len(snapshot.readings), "device"))
    report = verdict.verify(design, parse_all(snapshot.readings, open_cache), _names(tenants))
    return provenance.stamp(report, snapshot, design.inventory)


def audit(folder: Folders, *, vouch: Iterable[str] = (), policy: Folder | None = None) -> Report:
    """Return the verdict on anybody's configs, taking VRFs of one name for one tenant.

    `policy` is the path of a file that declares what they share on purpose.
    """
    declared = None if policy is None else reading.load(Path(policy))
    patterns = dict.fromkeys(vouch, "vouched for by the caller")
    for pattern in patterns:
        try:
            values.pattern(pattern)
        except values.Invalid as error:
            raise InputError(Problem("--vouch", None, error.cause, error.remedy)) from None
    loaded = snapshots.load(folder)
    log.info("Auditing %s", counted(len(loaded.readings), "device"))
    return provenance.stamp(verdict.audit(parse_all(loaded.readings), patterns, declared), loaded)
