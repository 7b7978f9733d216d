"""The journal as some tenants may see it: their own changes, with no other tenant's name."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fabric.deploy.journal import Journal, Record
from fabric.errors import InputError
from fabric.intent import allocate, custody
from fabric.intent import lock as lockfile
from fabric.intent.design import Design
from fabric.report.redaction import WITHHELD, name_pattern

_WORD = re.compile(r"[^\s,;:=(){}\"`]+")
SHARED = "Shown in part, and without commands: the change was also for others."


class OwnHistory:
    """Filters the journal for some tenants. It must open when the intent or the lock does not, so both are optional."""

    def __init__(
        self, root: Path, journals: Iterable[Journal], tenants: Collection[str], design: Design | None = None
    ) -> None:
        self._tenants, self._design = set(tenants), design
        with suppress(InputError):
            self._design = design or allocate.load(root)
        # Every name that a tenant has had, with the VRFs that went by another.
        names: dict[str, set[str]] = {}
        for journal in journals:
            names |= {name: {name} for name in journal.owners - {""}}
        names |= {path.stem: {path.stem} for path in (*root.glob("tenants/*.yaml"), *root.glob("services/*.yaml"))}
        with suppress(InputError):
            lock = self._design.lock if self._design else lockfile.read(root)
            for key, value in (*lock.entries(), *lock.tombstones):
                aliases = names.setdefault(key.owner, {key.owner})
                if key.kind == "vrf":
                    aliases.add(value)
        allowed = self._tenants | self._services()
        self._own: set[str] = set()
        for name in allowed:
            self._own.update(map(str.lower, names.get(name, {name})))
        every = set(self._own)
        for aliases in names.values():
            every.update(map(str.lower, aliases))
        # The longest first, so that `acme2` is not read as `acme`.
        self._names = name_pattern(sorted(every, key=len, reverse=True))

    def _services(self) -> set[str]:
        """A tenant knows the services that it uses."""
        tenants = self._design.tenants if self._design else {}
        services: set[str] = set()
        for name in self._tenants & tenants.keys():
            services.update(tenants[name].services)
        return services

    def of(self, journal: Journal) -> Journal | None:
        """Return a change as these tenants may see it, or None if it was not for them."""
        if journal.owners.isdisjoint(self._tenants):
            return None
        shared = not journal.owners - {""} <= self._tenants
        return replace(journal, records=[self._record(record, shared) for record in journal.records])

    def _record(self, record: Record, shared: bool) -> Record:
        shown = record.model_copy()
        shown.owners = [name for name in record.owners if name in self._tenants]
        shown.removes = [name for name in record.removes if name in self._tenants]
        if shared:
            # The commands of one push do not say whose each is, and a note may be about anyone's host.
            shown.commands, shown.text = [], SHARED
            shown.hosts = [host for host in record.hosts if self._has_host(host)]
        for key in ("gains", "losses", "reasons"):
            lines = getattr(record, key)
            setattr(shown, key, [self.masked(line) for line in lines if not shared or self._names_them(line)])
        shown.by, shown.text = self.masked(shown.by), self.masked(shown.text)
        shown.hosts = [self.masked(host) for host in shown.hosts]
        shown.devices = [self.masked(device) for device in shown.devices]
        shown.commands = [self._stage(stage) for stage in shown.commands]
        return shown

    def _stage(self, stage: dict[str, list[str]]) -> dict[str, list[str]]:
        shown: dict[str, list[str]] = {}
        for device, commands in stage.items():
            shown.setdefault(self.masked(device), []).extend(map(self.masked, commands))
        return shown

    def _has_host(self, host: str) -> bool:
        return self._design is not None and not self._tenants.isdisjoint(custody.users(self._design.written, host))

    def _names_them(self, line: str) -> bool:
        return any(word.rstrip(".").partition("/")[0] in self._tenants for word in _WORD.findall(line))

    def masked(self, text: str) -> str:
        """Withhold other tenants' names. A whole word goes, as a host or a filter may be called after its tenant."""

        def show(word: re.Match[str]) -> str:
            return word[0] if self._own.issuperset(self._names.findall(word[0].lower())) else WITHHELD

        return _WORD.sub(show, text)
