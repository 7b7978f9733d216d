"""Whether a host was cleared of its last tenant. fabctl takes the operator's word, and wipes nothing."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain

from fabric.deploy import journal as journals
from fabric.deploy.scope import Refusal
from fabric.errors import InputError, Problem, suggest
from fabric.intent import custody
from fabric.intent import lock as lockfile
from fabric.intent.custody import Custody
from fabric.intent.design import Design
from fabric.intent.inventory import Inventory
from fabric.intent.lock import Chore, Lock, Note, Release
from fabric.model.text import listed


def check_hosts(design: Design, hosts: Collection[str]) -> None:
    """Raise InputError for names that neither the cabling nor the lock has as a host."""
    known = design.written.cabling.hosts.keys() | design.lock.quarantined.keys()
    known |= Custody(design.written, design.stored).last_users.keys()
    if unknown := [host for host in hosts if host not in known]:
        remedies = {host: suggest(host, known, "name a host of cabling.csv") for host in unknown[:20]}
        raise InputError(*(Problem("HOST", None, f"there is no host {name!r}", fix) for name, fix in remedies.items()))


def refusals(design: Design, owners: Collection[str]) -> Iterator[Refusal]:
    """Refuse a move of a host whose last tenant is not named, and a part of a server that is not sanitised."""
    written, known = design.written, Custody(design.written, design.stored)
    for host, release in known.last_users.items():
        takers = custody.users(written, host).intersection(owners)
        # It was recabled as it moved, so its ports alone do not show that.
        givers = known.still_connected(host).intersection(release.tenants) - custody.users(written, host)
        if takers and givers.difference(owners):
            flags = " ".join(f"--tenant {name}" for name in sorted(givers | takers))
            cause = f"Moving {host} from {listed(givers)} to {listed(takers)} changes both tenants."
            yield Refusal(cause, f"name both: `fabctl push {flags}`")
        # A server cannot be withheld from a newcomer while the tenant that had it whole keeps a part.
        if host not in design.unsanitised and (waiting := custody.waiting(written, host, release) & takers):
            had = listed(release.tenants)
            cause = f"{listed(waiting)} cannot have a part of {host}: {had} had it whole, and it is not sanitised."
            remedy = f"take it from {had} with a push, sanitise it, and record that with `fabctl sanitised`"
            yield Refusal(cause, remedy)


def check_released(inventory: Inventory, lock: Lock, hosts: Collection[str], powered_off: bool) -> None:
    """Raise InputError for hosts that no tenant has had, or that one could still use."""
    known, problems = Custody(inventory, lock), []
    users = known.last_users
    for host in hosts:
        if host not in users:
            problems.append(Problem(host, None, "no tenant has had it", "leave it out: it needs no record"))
        elif not powered_off and (connected := known.still_connected(host)):
            cause = f"{listed(connected)} still has it, and could use it again after it is sanitised"
            remedy = "release it with a push first; or, if it stays off until it has moved, add --powered-off"
            problems.append(Problem(host, None, cause, remedy))
    if problems:
        raise InputError(*problems)


def record(
    design: Design, hosts: Collection[str], chores: Collection[Chore], text: str, powered_off: bool
) -> dict[str, Release]:
    """Write to the lock and the journal what was done to the hosts, and return how each stands afterwards."""
    root = design.inventory.root
    check_hosts(design, hosts)
    with journals.alone(root):
        if journals.unfinished_push(root):
            cause = "a push is half done, so hosts may be connected that should not be"
            raise InputError(Problem("sanitised", None, cause, "finish it, or undo it with `fabctl rollback`"))
        lock = lockfile.read(root)
        check_released(design.written, lock, hosts, powered_off)
        known = Custody(design.written, lock)
        users = known.last_users
        remarks = [*chores, "while powered off"] if powered_off else chores
        what = ", ".join(remarks) + (f": {text}" if text else "")
        tenants = chain.from_iterable(users[host].users for host in hosts)
        begin = journals.beginning(root, "sanitised", tenants, what, hosts)
        notes = dict.fromkeys(chores, Note(begin.by, begin.time, text))
        done = {host: replace(users[host], sanitised=users[host].sanitised | notes) for host in hosts}
        journal = journals.new(root)
        journal.add(begin)
        lockfile.write(root, replace(lock, released=known.released | done))
        journal.end("recorded")
        return done
