"""The inventory's files as a pull would leave them, with what it has to say."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from fabric import files, yamlfile
from fabric.errors import InputError, Problem
from fabric.netbox import diff


@dataclass(slots=True)
class Draft:
    """Texts by their path in the inventory. Nothing is on disk until `write`."""

    root: Path
    # Whether a blank in NetBox removes what the inventory has.
    prune: bool
    before: dict[str, str] = field(default_factory=dict)
    after: dict[str, str] = field(default_factory=dict)
    # What was kept or left out: for each reason, the names.
    notes: dict[str, list[str]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def read(self, file: str) -> str:
        """Return a file's text as it was first read. That of a missing file is empty."""
        if file not in self.before:
            self.before[file] = files.read_text(self.root / file, file) if (self.root / file).exists() else ""
        return self.before[file]

    def document(self, file: str) -> yamlfile.Document:
        """Parse a YAML file, whose top must be a mapping."""
        problems: list[Problem] = []
        document = yamlfile.read(self.read(file), file, problems)
        document.data = document.data or {}
        if not isinstance(document.data, dict):
            problems.append(document.problem((), "the file must hold keys", "run `fabctl validate`, and mend it"))
        if problems:
            raise InputError(*problems)
        return document

    def note(self, reason: str, name: object) -> None:
        """Say why something was kept or left out."""
        self.notes.setdefault(reason, []).append(str(name))

    @property
    def changed(self) -> list[str]:
        return sorted(file for file, text in self.after.items() if text != self.read(file))

    def diff(self) -> Iterator[str]:
        """Yield the lines of a unified diff."""
        for file in self.changed:
            yield from diff.unified(file, self.read(file), self.after[file])

    def write(self) -> None:
        """Replace the files that changed. Each keeps its line ends."""
        saved = {file: self._as_saved(file) for file in self.changed}
        for file, text in saved.items():
            files.write_atomically((self.root / file).resolve(), text)

    def _as_saved(self, file: str) -> str:
        data = files.read_bytes(self.root / file, file) if (self.root / file).exists() else b""
        if files.decode(data) != self.before[file]:
            raise InputError(Problem(file, None, "the file was edited during the pull", "pull again"))
        old, text = files.characters(data), self.after[file]
        if "\r\n" in old:
            text = text.replace("\n", "\r\n")
        # Any other encoding becomes UTF-8, which a spreadsheet knows only by this mark.
        needs_mark = data.startswith(codecs.BOM_UTF8) or old.encode() != data
        return "\ufeff" + text if needs_mark else text
