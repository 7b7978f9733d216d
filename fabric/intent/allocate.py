"""From the inventory and its lock to a design in which everything has its ID."""

from collections.abc import Collection, Mapping
from datetime import date
from pathlib import Path

from fabric.errors import InputError, Problem
from fabric.intent import design, inventory, staging
from fabric.intent import lock as lockfile
from fabric.intent.allocation import Allocation, Intent
from fabric.intent.inventory import Inventory
from fabric.intent.ledger import Taken
from fabric.intent.lock import Lock
from fabric.planes import registry


def load(root: Path, today: date | None = None, pending: Mapping[str, str | None] | None = None) -> design.Design:
    """Read and check the inventory at `root`, and allocate its IDs. Nothing is written.

    `pending` is as in `inventory.read`. Raises InputError with all that is wrong.
    """
    problems: list[Problem] = []
    try:
        stored = lockfile.read(root)
    except InputError as error:
        stored, problems = Lock(), list(error.problems)
    read = staging.with_hosts(inventory.read(root, problems, pending), stored)
    for intent in registry.part_classes(Intent).values():
        read = intent.with_defaults(read, stored)
    allocation = Allocation(read, stored, problems)
    allocation.check()
    return allocation.design(today or date.today())


def again(read: Inventory, stored: Lock, taken: Collection[Taken] = ()) -> design.Design:
    """Allocate anew for an inventory that is loaded: with another lock, or around IDs that devices use."""
    return Allocation(read, stored, []).design(date.today(), taken)
