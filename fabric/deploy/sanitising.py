"""Recording that a host was cleared of its last tenant. fabctl takes the operator's word, and wipes nothing."""

from collections.abc import Collection
from dataclasses import replace

from fabric.deploy import journal as journals
from fabric.errors import InputError, Problem, suggest
from fabric.intent import custody
from fabric.intent import lock as lockfile
from fabric.intent.design import Design
from fabric.intent.lock import Chore, Lock, Note, Release


def check_hosts(design: Design, hosts: Collection[str]) -> None:
    known = design.written.cabling.hosts.keys() | design.stored.quarantined.keys()
    if unknown := [host for host in hosts if host not in known]:
        remedies = {host: suggest(host, known, "name a host of cabling.csv") for host in unknown[:20]}
        raise InputError(*(Problem("HOST", None, f"there is no host {x!r}", fix) for x, fix in remedies.items()))


def _connected(design: Design, lock: Lock) -> set[tuple[str, str]]:
    """Each host with the tenant that has it, or that no push has taken it from yet."""
    locks = replace(lock, released={}), replace(lock, released={}, held={})
    return {(host, x.tenant) for each in locks for host, x in custody.last_users(design.written, each).items()}


def record(
    design: Design, hosts: Collection[str], chores: Collection[Chore], text: str, powered_off: bool
) -> dict[str, Release]:
    """Returns how each of the hosts stands afterwards."""
    root = design.inventory.root
    check_hosts(design, hosts)
    with journals.alone(root):
        if journals.unfinished_push(root):
            cause = "a push is half done, so hosts may be connected that should not be"
            raise InputError(Problem("sanitised", None, cause, "finish it, or undo it with `fabctl rollback`"))
        lock = lockfile.read(root)
        users, problems = custody.last_users(design.written, lock), []
        connected = _connected(design, lock)
        for host in hosts:
            if host not in users:
                problems.append(Problem(host, None, "no tenant has had it whole", "leave it out: it needs no record"))
            elif (host, users[host].tenant.removesuffix(custody.REMOVED)) in connected and not powered_off:
                cause = f"{users[host].tenant} still has it, and could use it again after it is sanitised"
                remedy = "release it with a push first; or, if it stays off until it has moved, add --powered-off"
                problems.append(Problem(host, None, cause, remedy))
        if problems:
            raise InputError(*problems)
        what = ", ".join((*chores, *["while powered off"] * powered_off)) + (f": {text}" if text else "")
        begin = journals.beginning(root, "sanitised", (users[host].tenant for host in hosts), what, hosts)
        notes = dict.fromkeys(chores, Note(begin.by, begin.time, text))
        done = {host: replace(users[host], sanitised=users[host].sanitised | notes) for host in hosts}
        journal = journals.new(root)
        journal.add(begin)
        lockfile.write(root, replace(lock, released={x: y for x, y in lock.released.items() if x in users} | done))
        journal.end("recorded")
        return done
