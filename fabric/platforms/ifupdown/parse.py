"""The files of a Cumulus Linux or Debian switch, as facts."""

from bisect import bisect_right
from collections import defaultdict
from functools import partial

from fabric.model import facts as f
from fabric.model.device import Capture, Device, Gap, Source
from fabric.platforms.common import bundle, masking
from fabric.platforms.common.bundle import File, Role
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.filters import FilterReader
from fabric.platforms.common.grammar import HARMLESS, LineMatch
from fabric.platforms.common.reader import Fields, Reader
from fabric.platforms.ifupdown import cuts, layer3, lines, system
from fabric.platforms.ifupdown.boot import Boot, address_of
from fabric.platforms.ifupdown.stanzas import Attribute, Stanza, Stanzas
from fabric.platforms.linux import routing
from fabric.platforms.linux.frr import Frr
from fabric.platforms.linux.links import Links
from fabric.platforms.linux.state import State

Trees = dict[Role | None, list[tuple[File, list[Line]]]]


class _BundleReader(Reader):
    """Where the bundle was made of a folder, this reader cites each line by its own file."""

    def __init__(self, device: Device, files: list[File]) -> None:
        super().__init__(device, _text(files).split("\n"))
        self._files, self._headings = files, [file.heading for file in files]

    def source(self, line: Line, parents: tuple[str, ...]) -> Source:
        source = super().source(line, parents)
        if not self.device.file.endswith("/"):
            return source
        file = self._files[bisect_right(self._headings, line.number) - 1]
        return source._replace(file=self.device.file.removeprefix("./") + file.path, line=line.number - file.heading)


def _files(config: str) -> list[File]:
    return [lines.unfolded(file) for file in bundle.split(config)]


def _text(files: list[File]) -> str:
    return files[0].text + bundle.join((file.path, file.text) for file in files[1:])


def scrub(config: str) -> str:
    """Return a bundle with its secrets masked, as a snapshot has it."""
    files, top = _files(config), []
    for file in files:
        if file.heading:
            top.append(heading := Line(file.heading, file.path, []))
            heading.reading = LineMatch(HARMLESS, {})
        top += lines.read(file)
    return masking.scrub(_text(files), top, lambda: parse("", "", Capture(config)))


def parse(name: str, file: str, capture: Capture) -> Device:
    """Read a bundle into the model. A `file` that ends in a slash is the folder that it was made of."""
    device, files = Device(name, "ifupdown", file), _files(capture.config)
    reader = _BundleReader(device, files)
    trees: Trees = defaultdict(list)
    for one in files:
        trees[bundle.role(one.path)].append((one, lines.read(one)))
    interfaces, frr_lines = _only(device, trees, Role.INTERFACES), _only(device, trees, Role.FRR)
    stanzas = _read_stanzas(reader, trees, interfaces)
    boot = Boot(stanzas)
    frr, filters = Frr(reader), FilterReader(reader)
    reader.visit(frr_lines, partial(_read_frr, frr, filters, stanzas, boot.state))
    filters.finish()
    others = [
        line for role in (Role.RELEASE, Role.SYSCTL, Role.ACL, Role.UNMODELLED, None) for line in _all(trees, role)
    ]
    running = system.apply(reader, boot.state, stanzas, frr_lines, others)
    if capture.show:
        shown = device.absence("move show/ away, or read the switch as the platform linux")
        device.gaps.append(Gap("it has live state, which is not read beside an interfaces file", shown))
    links = Links(reader, boot.state, frr.routed_vnis)
    layer3.add(reader, stanzas, links)
    routing.add(reader, boot.state, links, {})
    frr.finish(links)
    device.gaps += dict.fromkeys(cuts.of_references(device, stanzas, boot.state, frr_lines))
    system.settle(reader, running, boot.has_single_vxlan)
    device.unparsed = list(dict.fromkeys(device.unparsed))
    return device


def _all(trees: Trees, role: Role | None) -> list[Line]:
    return [line for _, top in trees[role] for line in top]


def _only(device: Device, trees: Trees, role: Role) -> list[Line]:
    """Return the lines of a file that a switch has once, and note a gap if it is not there once and whole."""
    name = "frr.conf" if role is Role.FRR else "interfaces"
    if len(trees[role]) != 1:
        paths = ", ".join(file.path for file, _ in trees[role])
        cause = f"it has more than one {name} file" if paths else f"its {name} file is not there"
        device.gaps.append(Gap(cause, device.absence(paths or "no such file; a host's folder does not belong here")))
    for file, top in trees[role]:
        if sign := cuts.of_text(file, role is Role.FRR):
            device.gaps.append(Gap("the config is cut short", device.absence(f"{file.path}: {sign}")))
            # Half a stanza, such as one that lacks its VRF, would mislead.
            return top[:-1]
        return top
    return []


def _read_stanzas(reader: Reader, trees: Trees, interfaces: list[Line]) -> Stanzas:
    sourced: dict[str, list[Line]] = {}
    for file, top in trees[Role.SOURCED]:
        sourced.setdefault(file.path.rpartition("/")[2], []).extend(top)
        if top and (sign := cuts.of_text(file, is_frr=False)):
            reader.device.gaps.append(Gap("the config is cut short", reader.device.absence(f"{file.path}: {sign}")))
    stanzas = Stanzas(reader, sourced or None)
    stanzas.read(interfaces)
    # The line that sources such a file may be what is cut off.
    for top in stanzas.unread.values():
        for line in top:
            reader.reject(line, ())
    return stanzas


def _read_frr(
    frr: Frr,
    filters: FilterReader,
    stanzas: Stanzas,
    state: State,
    rule: str,
    fields: Fields,
    source: Source,
    line: Line,
) -> None:
    match rule:
        case "hostname":
            frr.reader.add(f.Hostname(fields["name"]), source)
        case "prefix_rule" | "community_rule" | "route_map":
            filters.readers()[rule](fields, source, line)
        case "interface":
            name = fields["name"]
            _read_interface(frr.reader, stanzas.by_name.get(name, Stanza(name)), state, source, line)
        case _:
            frr.read(f.DEFAULT_VRF, rule, fields, source, line)


def _read_interface(reader: Reader, stanza: Stanza, state: State, header: Source, section: Line) -> None:
    """FRR can give an interface addresses too."""
    segment = {"es-sys-mac": stanza.one("es-sys-mac")}

    def read(rule: str, fields: Fields, source: Source, line: Line) -> None:
        if rule == "igp":
            reader.add(f.IgpAdjacency(stanza.name), source)
        elif rule == "segment":
            segment[fields["key"]] = Attribute(fields["value"], source)
        elif rule == "address" and stanza.name in state.links:
            state.links[stanza.name].addresses[address_of(fields["address"])] = source
        else:
            raise ValueError("no such interface, or a line that is not modelled here")

    reader.visit(section.children, read, header)
    if identifier := segment.get("es-id"):
        mac = segment.get("es-sys-mac")
        layer3.add_segment(reader, stanza.name, identifier.value, mac.value if mac else None, identifier.source)
