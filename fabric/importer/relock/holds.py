"""The hosts that are kept back: in quarantine, or not sanitised. In doubt, a host is."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, filterfalse

from fabric.compiler import marks
from fabric.deploy import journal
from fabric.importer.relock.survey import RelockSurvey
from fabric.intent import identity, provider
from fabric.intent.cabling import ARRAY_ROLE, GATEWAY_ROLE
from fabric.intent.custody import Custody
from fabric.intent.design import Design
from fabric.intent.lock import WHOLE, Key, Lock, Quarantine, Release, Stamp
from fabric.intent.salvage import UNKNOWN
from fabric.model import facts as f
from fabric.model.device import Device

_MARKS = ("fabctl-quarantine-", "fabctl-unsanitised-")


def stamps(survey: RelockSurvey) -> dict[str, Stamp]:
    """Return each switch's stamp of its last push. One that was not read gets the newest that an old lock has."""
    found = {}
    for switch in survey.switches:
        if own := marks.stamps(switch.facts):
            found[switch.name] = max(own.values())
    for name in survey.unread:
        if known := [lock.written[name] for lock in survey.locks if name in lock.written]:
            found[name] = max(known)
    return found


def with_marks(design: Design, devices: list[Device]) -> tuple[Lock, list[str]]:
    """Return an import's new lock with what the switches' marks say, and the marks that fit no host."""
    survey = RelockSurvey(design.inventory, {}, devices, [])
    for host, release in Custody(design.inventory, design.stored).granted.items():
        survey.users[host].update(release.users)
    holds = Holds(survey)
    released = design.stored.released | holds.released(design.stored.held)
    lock = replace(design.stored, released=released, quarantined=holds.quarantined, written=stamps(survey))
    return lock, holds.unmatched


class Holds:
    """Works out which hosts are kept back, by the marks on the switches, the old locks, and who has each now."""

    def __init__(self, survey: RelockSurvey) -> None:
        self._survey, self._cabling = survey, survey.inventory.cabling
        self._old = [(Custody(survey.inventory, lock), lock in survey.current) for lock in survey.locks]
        self._marks: set[f.PrefixRule] = set()
        for switch in survey.switches:
            for fact in switch.facts:
                if isinstance(fact, f.PrefixRule) and fact.name.startswith(_MARKS):
                    self._marks.add(fact)
        gpus = (key.name.split(" ") for key in survey.seen if key.kind == "gpu")
        self._shared = {host for host, gpu in gpus if gpu != WHOLE}
        self.quarantined = self._quarantines()
        # A BMC is the provider's for good, and so is never released.
        hosts = set(filterfalse(provider.is_controller, self._cabling.hosts))
        for custody, _ in self._old:
            hosts.update(custody.last_users)
        self._releases = {host: release for host in sorted(hosts) if (release := self._release(host))}

    @property
    def unmatched(self) -> list[str]:
        """The marks of hosts that neither the cabling nor an old lock has."""
        known = {marks.of_host("quarantine", host) for host in self.quarantined}
        known |= {marks.of_host("unsanitised", host) for host in self._releases}
        return sorted(mark.name for mark in self._marks - known)

    def released(self, held: dict[Key, str]) -> dict[str, Release]:
        """Return each host's last users, leaving out what `held` implies: that a host's tenant has used it."""
        granted = Custody(self._survey.inventory, Lock(held)).granted
        found = {}
        for host, release in self._releases.items():
            now = granted.get(host)
            is_implied = now and (now.tenants, now.sharers, {}) == (release.tenants, release.sharers, release.sanitised)
            if not is_implied or self._is_marked("unsanitised", host):
                found[host] = replace(release, parked=bool(now) and not self._survey.users.get(host))
        return found

    def _is_marked(self, kind: marks.MarkKind, host: str) -> bool:
        return marks.of_host(kind, host) in self._marks

    def _ports(self, host: str, known: Iterable[str] = ()) -> tuple[str, ...]:
        return tuple(sorted(identity.ports(self._cabling, host) if host in self._cabling.hosts else set(known)))

    def _quarantines(self) -> dict[str, Quarantine]:
        found: dict[str, Quarantine] = {}
        for custody, _ in self._old:
            found = custody.quarantined | found
        for host in self._cabling.hosts:
            if host not in found and self._is_marked("quarantine", host):
                found[host] = Quarantine(UNKNOWN, journal.now(), "found marked on a switch", self._ports(host))
        return found

    def _release(self, host: str) -> Release | None:
        live = self._survey.users.get(host, set())
        # A tenant's port may also carry a VLAN that is not fabctl's.
        live = live & self._survey.owners or live
        earlier = self._earlier(host)
        tenants: set[str] = set()
        sharers: set[str] = set()
        known_ports: list[str] = []
        for release in earlier:
            tenants.update(map(self._owner, release.tenants))
            sharers.update(release.sharers)
            known_ports += release.ports
        sanitised = dict(earlier[0].sanitised) if earlier and live <= tenants | sharers else {}
        for release in earlier:
            sanitised = {chore: note for chore, note in sanitised.items() if chore in release.sanitised}
        users = sharers if host in self._shared else tenants
        users.update(live - tenants - sharers)
        if self._is_of_unknown_past(host):
            users.add(UNKNOWN)
            sanitised = {}
            # Its one user may have had it whole, and then no other may join it. Such a node is in no shared pool.
            if len(live) == 1 and host.lower().partition(".")[0] not in self._survey.shared_nodes:
                tenants.update(live)
        if not tenants and not sharers:
            return None
        ports = self._ports(host, known_ports)
        return Release(tuple(sorted(tenants)), tuple(sorted(sharers)), ports, sanitised)

    def _earlier(self, host: str) -> list[Release]:
        """What each old lock says of the host's last users, as far as that still counts."""
        # A push that gives a host away takes its mark off.
        was_given = bool(self._survey.users.get(host)) and not self._is_marked("unsanitised", host)
        found = []
        for custody, is_current in self._old:
            last = custody.last_users.get(host)
            if last is None or (was_given and not is_current):
                continue
            # It was kept back for want of its switch, which has now been read.
            if was_given and last.users == [UNKNOWN] and not (host in self.quarantined or self._can_have_no_mark(host)):
                continue
            found.append(last if is_current else replace(last, sanitised={}))
        return found

    def _owner(self, name: str) -> str:
        """A tenant went by the name of its VRF while its file was missing."""
        return name if name in self._survey.owners else self._survey.owner_of_vrf(name)

    def _is_of_unknown_past(self, host: str) -> bool:
        """Whether a tenant that no old lock names may have left data on it."""
        survey = self._survey
        if self._is_marked("unsanitised", host) or host in survey.staged:
            return not (survey.complete and any(host in custody.released for custody, _ in self._old))
        if survey.complete or host not in self._cabling.hosts:
            return False
        if survey.users.get(host):
            return host in self._shared and self._can_have_no_mark(host)
        # Quarantine parks a host with no word of whose it was.
        return host in self.quarantined or (bool(survey.seen) and self._can_have_no_mark(host))

    def _can_have_no_mark(self, host: str) -> bool:
        nics = self._cabling.hosts[host]
        if host in self._survey.inventory.managers or any(nic.role in (ARRAY_ROLE, GATEWAY_ROLE) for nic in nics):
            return False
        # The cabling has nothing of it but its BMC.
        if not self._cabling.ports_of(host) and host not in self._survey.inventory.devices:
            return False
        ports = chain.from_iterable(nic.carriers for nic in nics)
        return all(port.device in self._survey.unread for port in ports)
