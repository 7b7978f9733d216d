"""The inventory as reads see it. Loading a large one takes seconds, so it is loaded only when its files change."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fabric import api
from fabric.errors import InputError
from fabric.files import read_text
from fabric.intent.design import Design
from fabric.model.text import natural
from fabric.report import overview
from fabric.report.sections import Row

Signature = frozenset[tuple[str, int, int, int]]


def signature(root: Path) -> Signature:
    """Return a value that changes whenever one of the inventory's files does."""
    found = set()
    for folder in (root, root / "tenants", root / "services"):
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.lower().endswith((".yaml", ".yml", ".csv", ".lock")):
                    status = entry.stat()
                    found.add((entry.path, status.st_ino, status.st_size, status.st_mtime_ns))
    return frozenset(found)


def tenant_file(root: Path, name: str) -> str:
    """Return the file that a tenant has, or would get, from the inventory's folder."""
    return f"tenants/{name}.yml" if (root / f"tenants/{name}.yml").exists() else f"tenants/{name}.yaml"


def tenant_text(root: Path, name: str) -> str | None:
    """Return a tenant's file as it is now, or None if it has none."""
    file = tenant_file(root, name)
    return read_text(root / file, file) if (root / file).exists() else None


def etag(text: str) -> str:
    """Return the HTTP entity tag of a tenant's file."""
    return f'"{hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]}"'


@dataclass(frozen=True)
class View:
    """One loading of the inventory: its design, or else what is wrong with it."""

    signature: Signature
    design: Design | None
    error: InputError | None = None

    @classmethod
    def load(cls, root: Path) -> "View":
        """Read the inventory, and work out what reads will ask for."""
        files = signature(root)
        try:
            view = cls(files, api.load(root))
        except InputError as error:
            return cls(files, None, error)
        _ = view.tenants, view.hosts
        return view

    @cached_property
    def tenants(self) -> dict[str, Row]:
        """Each tenant and service, as `show --json` has it, in natural order."""
        rows: dict[str, Row] = overview.of(self.design, ())["tenants"] if self.design else {}
        return rows

    @cached_property
    def hosts(self) -> list[str]:
        """The hosts of the cabling, and those in quarantine that have left it, in natural order."""
        if not self.design:
            return []
        return sorted({*self.design.written.cabling.hosts, *self.design.lock.quarantined}, key=natural)
