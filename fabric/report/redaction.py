"""The words that a tenant's own report may use: an allow-list of what is the tenant's, and of config keywords."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from importlib.resources import files
from itertools import product

from fabric.analysis.parties import UNDERLAY
from fabric.findings.report import Report
from fabric.intent.design import Design, Tenant
from fabric.model import facts as f
from fabric.model.device import Device
from fabric.model.infiniband import Member
from fabric.model.ip import Prefix, parse_prefix
from fabric.planes.registry import PlaneParts
from fabric.report.sections import Reporter

WITHHELD = "[withheld]"
_WORD = re.compile(r"[^\s,;=(){}\"]+")
_GAP = re.compile(rf"{re.escape(WITHHELD)}(?:[\s,:]*{re.escape(WITHHELD)})+")
# A shorter name is part of too many words to be looked for inside them.
_SHORTEST_INSIDE = 4


class Redaction:
    """Decides which words, devices and addresses some tenants may see, and withholds the rest."""

    def __init__(self, report: Report, design: Design | None) -> None:
        """The report's scope says whose. With no design, what is in a VRF of that name is the tenant's."""
        self.tenants = list(report.scope)
        self.services: list[str] = []
        self._words: set[str] = set()
        # VLANs and ports are a tenant's only on some devices.
        self._on: dict[str, set[str]] = defaultdict(set)
        self._prefixes: dict[bool, set[Prefix]] = {True: set(), False: set()}
        vrfs = set(self.tenants)
        strangers = {*report.tenants, *report.services}
        for device in report.devices:
            strangers.update(fact.vrf for fact in device.facts if isinstance(fact, f.Vrf))
        if design:
            own = [design.tenants[name] for name in self.tenants if name in design.tenants]
            used: set[str] = set()
            for tenant in own:
                used.update(tenant.services)
            self.services = sorted(used - {*self.tenants})
            vrfs |= {tenant.vrf for tenant in own}
            strangers |= design.departed | {tenant.vrf for tenant in design.tenants.values()}
            strangers |= {entry.key.owner for entry in design.lock.tombstones}
            self._add_design(design, own)
        else:
            for device in report.devices:
                self._add_audited(device)
        self._names = {name.lower() for name in (*vrfs, *self.services)}
        foreign = {name.lower() for name in strangers - {UNDERLAY}} - self._names
        self._foreign = name_pattern(foreign)
        self._keywords = _keywords() - foreign

    def _add_design(self, design: Design, own: list[Tenant]) -> None:
        for name, tenant in design.tenants.items():
            for network in tenant.networks:
                self._prefixes[name in self.tenants].update(network.subnets())
        for tenant in own:
            self._words.update(design.inventory.owners[tenant.name].hosts)
        for reporter, tenant in product(PlaneParts(Reporter), own):
            for name in reporter.own_devices(design, tenant):
                self._on.setdefault(name, set())
            for device, word in reporter.own_words(design, tenant):
                (self._on[device] if device else self._words).add(word.lower())
        self._words = {word.lower() for word in self._words}

    def _add_audited(self, device: Device) -> None:
        own = {fact.interface for fact in device.facts if isinstance(fact, f.InVrf) and fact.vrf in self.tenants}
        if own or any(isinstance(fact, Member) and fact.name in self.tenants for fact in device.facts):
            self._on[device.name].update(name.lower() for name in own)
        for fact in device.facts:
            if isinstance(fact, f.Address):
                self._prefixes[fact.interface in own].add(fact.address.subnet(fact.length))
            elif isinstance(fact, f.Interface) and fact.interface in own and fact.vlan:
                self._on[device.name].add(f"vlan {fact.vlan}")

    def is_harmless(self, text: str) -> bool:
        """Whether the text names no other tenant. Even a tenant's own switch may be called `globex-leaf1`."""
        return text.lower() in self._names or not self._foreign.search(text.lower())

    def has_device(self, name: str) -> bool:
        """Whether the tenants have something on this device, and may see its name."""
        return name in self._on and self.is_harmless(name)

    def has_address(self, text: str) -> bool:
        """Whether an address or prefix is the tenants' alone. One that overlaps another tenant's is withheld."""
        with suppress(ValueError):
            prefix = parse_prefix(text)
            return _covered(prefix, self._prefixes[True]) and not _covered(prefix, self._prefixes[False])
        return False

    def has_word(self, word: str, device: str, before: str = "") -> bool:
        """Whether a word is the tenants' on this device. A number is only after the keyword that says what it is."""
        spellings = {word.lower(), f"{before} {word}".lower()}
        known = any(spellings & words for words in (self._names, self._words, self._on.get(device, set())))
        return (known and self.is_harmless(word)) or self.has_device(word) or self.has_address(word)

    def shown(self, text: str, device: str) -> str:
        """Return the text with a mark in the place of each run of words that the tenants may not see."""
        before = ""

        def show(match: re.Match[str]) -> str:
            nonlocal before
            word = match[0] if self.has_address(match[0]) else match[0].rstrip(":.") or match[0]
            allowed = word.lower() in self._keywords or self.has_word(word, device, before)
            before = word
            return match[0] if allowed else WITHHELD + match[0][len(word) :]

        return _GAP.sub(WITHHELD, _WORD.sub(show, text))

    def appears_in(self, texts: Iterable[str]) -> bool:
        """Whether any of the texts names one of the tenants, their VRFs or their services."""
        return any(word.rstrip(":.").lower() in self._names for word in _WORD.findall(" ".join(texts)))


def _keywords() -> set[str]:
    keywords: set[str] = set()
    for line in files(__package__).joinpath("keywords.txt").read_text().splitlines():
        if not line.startswith("#"):
            keywords.update(line.split())
    return keywords


def _covered(prefix: Prefix, prefixes: Collection[Prefix]) -> bool:
    return any(other.covers(prefix) for other in prefixes)


def name_pattern(names: Iterable[str]) -> re.Pattern[str]:
    """Build a pattern that finds these names in lower-case text, also inside other words."""
    shapes = []
    for name in names:
        escaped = re.escape(name)
        shapes.append(escaped if len(name) >= _SHORTEST_INSIDE else rf"(?<![a-z]){escaped}(?![a-z])")
    return re.compile("|".join(shapes) or "(?!)")
