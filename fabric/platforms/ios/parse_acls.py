"""Named and numbered ACLs. Their entries are those of EOS and NX-OS, but for a few words."""

import re
from collections import defaultdict
from functools import partial

from fabric.model import facts as f
from fabric.model import packets
from fabric.model.device import Source
from fabric.platforms.common import acl_words
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.reader import Fields, Reader, family_of

_STANDARD = (range(1, 100), range(1300, 2000))
_EXTENDED = (range(100, 200), range(2000, 2700))
_LOGGING = re.compile(r" log(?:-input)?$")
_TRAILING_SEQUENCE = re.compile(r" sequence ([0-9]+)$")


class Acls:
    """Reads ACLs into facts."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._sequences: dict[tuple[int, str], set[int]] = defaultdict(set)

    def read_named(self, fields: Fields, header: Source, line: Line) -> None:
        """Reads an `ip access-list` or `ipv6 access-list` section."""
        read = partial(self._read_entry, fields["name"], family_of(fields), "standard" in fields)
        self.reader.visit(line.children, read, header)

    def read_numbered(self, fields: Fields, source: Source, line: Line) -> None:
        """Reads one `access-list` line. Its number tells its kind."""
        number = int(fields["name"])
        if not any(number in numbers for numbers in (*_STANDARD, *_EXTENDED)):
            raise ValueError("no ACL of IP")
        standard = any(number in numbers for numbers in _STANDARD)
        self._read_entry(fields["name"], 4, standard, "acl_rule", fields, source, line)

    def _read_entry(
        self, name: str, family: int, standard: bool, rule: str, fields: Fields, source: Source, line: Line
    ) -> None:
        text, given = fields["rest"], fields.get("sequence")
        if trailing := _TRAILING_SEQUENCE.search(text):
            text, given = text[: trailing.start()], trailing[1]
        taken = self._sequences[family, name]
        sequence = int(given) if given else max(taken, default=0) + 10
        if sequence in taken:
            raise ValueError(f"a second entry with the number {sequence}")
        taken.add(sequence)
        words, permit = _LOGGING.sub("", text).split(), fields["action"] == "permit"
        if standard:
            is_host = len(words) == 1 and words != ["any"]
            words = ["ip", *(["host"] if is_host else []), *words, "any"]
        if "object-group" in words and "reflect" not in words:
            self.reader.add(f.unevaluated(name, sequence, permit, packets.everything(family)), source)
        else:
            self.reader.add(acl_words.read(name, sequence, permit, words, family), source)
