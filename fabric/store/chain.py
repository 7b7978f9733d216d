"""Finding out whether the history of verdicts was altered.

Whoever can write to the database can also hash it all anew, or cut off its end. Only a hash that was kept
elsewhere shows that, so `examine` takes one.
"""

import hashlib
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, select

from fabric.store.database import Store
from fabric.store.tables import documents, from_millis, standings, verdicts
from fabric.store.verdicts import digest_of_changes, link


@dataclass(frozen=True, slots=True)
class Integrity:
    """The state of the chain. `head` is the hash of its last check."""

    checks: int
    head: str
    # What is wrong, in words that name no tenant. Empty if nothing is.
    fault: str = ""
    # The time of the last check that is sound, where a later one is not.
    sound_until: datetime | None = None

    @property
    def intact(self) -> bool:
        return not self.fault


def examine(store: Store, known_hash: str | None = None) -> Integrity:
    """Hash the whole history again. `known_hash` is an earlier head, which the chain must still have."""
    count, head, time, has_known = 0, "", None, not known_hash
    with store.read() as connection:
        changes, sound = _changes(connection), _sound_documents(connection)
        every = select(verdicts).order_by(verdicts.c.id).execution_options(yield_per=5000)
        with connection.execute(every) as rows:
            # A year has 100,000 rows, so the columns are taken by position.
            for *values, stored in rows:
                fault = ""
                if link(head, values) != stored:
                    fault = f"check {count + 1} was altered or removed"
                elif values[7] not in sound or values[8] not in sound:
                    fault = f"the findings of check {count + 1} were altered or removed"
                elif changes.pop(values[0], "") != values[9]:
                    fault = f"a tenant's verdict in check {count + 1} was altered or removed"
                if fault:
                    return Integrity(count, head, fault, None if time is None else from_millis(time))
                count, head, time = count + 1, stored, values[1]
                has_known = has_known or stored == known_hash
    if changes:
        return Integrity(count, head, "there are tenants' verdicts whose check is missing")
    if not has_known:
        return Integrity(count, head, "no check has the hash that was known: the history was rewritten or cut short")
    return Integrity(count, head)


def _changes(connection: Connection) -> dict[int, str]:
    rows = defaultdict(list)
    for tenant, number, own in connection.execute(select(standings)).all():
        rows[number].append((tenant, own))
    return {number: digest_of_changes(changes) for number, changes in rows.items()}


def _sound_documents(connection: Connection) -> set[str]:
    sound = set()
    for digest, content in connection.execute(select(documents).execution_options(yield_per=500)):
        if isinstance(content, bytes) and hashlib.sha256(content).hexdigest() == digest:
            sound.add(digest)
    return sound
