"""What the parts of a parser share: collecting facts, and accounting for every line."""

from collections.abc import Callable, Iterable

from fabric.model.device import Device, Gap, Source
from fabric.model.facts import Caveat, Fact
from fabric.model.quick import from_fields
from fabric.model.source import shortened
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.grammar import HARMLESS, HARMLESS_SECTION
from fabric.platforms.common.masking import of_harmless
from fabric.platforms.common.public_words import quotable
from fabric.platforms.common.secrets import labels

Fields = dict[str, str]
# Takes a line's rule, its fields, its place and the line itself. ValueError means "not understood".
Handler = Callable[[str, Fields, Source, Line], None]
# What reading `show` output of an unexpected shape raises.
MALFORMED = (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError)
_source = from_fields(Source)


def why_malformed(error: Exception) -> str:
    """Word one of the `MALFORMED` errors, briefly, for a report."""
    return (f"no {error}" if isinstance(error, KeyError) else str(error))[:200]


def family_of(fields: Fields) -> int:
    """Return the IP version of a line that begins with `ip` or `ipv6`."""
    return 6 if fields["ip"] == "ipv6" else 4


class Reader:
    """A reader walks one config, and puts its facts and the lines that are not understood on the device."""

    def __init__(self, device: Device, rows: list[str]) -> None:
        self.device = device
        self._rows = rows
        self._slots: dict[object, Fact] = {}

    def whole_sections(self, top: list[Line]) -> list[Line]:
        """Return the sections that are surely complete, and note a gap if the config has no `end`.

        The last section is then left out, as half a port or half a filter would mislead.
        """
        if any(line.text == "end" for line in reversed(top)):
            return top
        last = f"it stops at line {max(line.number for line in top[-1].walk())}" if top else "it is empty"
        self.device.gaps.append(Gap("the config is cut short", self.device.absence(f"no `end` line: {last}")))
        return top[:-1]

    def add(self, fact: Fact, *sources: Source) -> None:
        """State a fact, with the lines behind it. It replaces an earlier value of the same setting, as on a device."""
        facts = self.device.facts
        slot = fact.slot
        if slot is not fact:
            earlier = self._slots.setdefault(slot, fact)
            if earlier is not fact and earlier != fact:
                facts.pop(earlier, None)
                self._slots[slot] = fact
        # A blind spot is excused line by line, so it needs every one of its lines.
        if type(fact) is Caveat and fact.blind and fact in facts:
            facts[fact] = tuple(dict.fromkeys((*facts[fact], *sources)))
        facts.setdefault(fact, sources)

    def visit(self, lines: Iterable[Line], handler: Handler, parent: Source | None = None) -> None:
        """Call the handler for each line that matched a rule. Skip harmless lines, and report the rest as unparsed."""
        parents = (*parent.parents, parent.text) if parent else ()
        for line in lines:
            reading = line.reading
            if reading is None:
                self.reject(line, parents)
                continue
            rule, fields, opens = reading
            if rule == HARMLESS_SECTION and opens:
                header = self.source(line, parents)
                self.visit(line.children, handler, header._replace(text=of_harmless(header.text, reading)))
            elif rule == HARMLESS_SECTION:
                for stray in line.strays:
                    self.reject(stray, (*parents, quotable(line.text)))
            else:
                if rule != HARMLESS:
                    try:
                        handler(rule, fields, self.source(line, parents), line)
                    except ValueError:
                        self.reject(line, parents)
                        continue
                if line.children and not opens:
                    for child in line.children:
                        self.reject(child, (*parents, quotable(line.text)))

    def source(self, line: Line, parents: tuple[str, ...]) -> Source:
        """Make the evidence for a line. It quotes the file, with its own spacing, up to any free text."""
        row = self._rows[line.number - 1]
        text = line.text if line.text in row else row.strip()
        if free := labels(text):
            # The word that brings the free text in goes too, so that `no` and the rest is a command.
            start = text[: free[0][0]].rstrip().rpartition(" ")[0].rstrip()
            text = shortened(start, text)
        return _source((self.device.name, self.device.file, line.number, text, parents))

    def refuse(self, source: Source) -> None:
        """Report a line as `unparsed`, by its start."""
        self.device.unparsed.append(source._replace(text=quotable(source.for_vouching)))

    def reject(self, line: Line, parents: tuple[str, ...]) -> None:
        """Report a line and each line under it as unparsed, so that vouching for a header vouches for no more."""
        self.refuse(self.source(line, parents))
        for child in line.children:
            self.reject(child, (*parents, quotable(line.text)))
