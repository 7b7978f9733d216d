"""Signs that a file is cut short. No line ends either file, so the evidence is what the rest refers to."""

import re
from collections.abc import Iterator

from fabric.model import facts as f
from fabric.model.device import Device, Gap, Source
from fabric.platforms.common.bundle import File
from fabric.platforms.common.config_tree import Line
from fabric.platforms.ifupdown.stanzas import Stanzas
from fabric.platforms.linux.state import State

_PHYSICAL = re.compile(r"(?:swp|eth|en[ospxP]|em|p)[0-9]\w*|lo")
_USES_A_MAP = re.compile(r" route-map (\S+)")
_CLOSING = re.compile(r"\s*(?:[!#].*|end|exit\S*|line vty)?")


def of_text(file: File, is_frr: bool) -> str | None:
    """Say how a file's own text shows a cut, if it does."""
    if not file.text.strip():
        return "it is empty"
    if not _CLOSING.fullmatch(file.text.rpartition("\n")[2]):
        return "its last line has no line end"
    rows = [row.strip() for row in file.text.split("\n") if row.strip()]
    if not is_frr:
        return None
    if "Current configuration:" in rows and "end" not in rows:
        return "it has no `end` line"
    is_written_by_frr = any(row.startswith("frr version ") for row in rows)
    last = file.text.rstrip().rpartition("\n")[2]
    if is_written_by_frr and (last[0].isspace() or not _CLOSING.fullmatch(last)) and "line vty" not in rows:
        return "its last section is not closed"
    return None


def of_references(device: Device, stanzas: Stanzas, state: State, frr: list[Line]) -> Iterator[Gap]:
    """Yield a gap for each thing that the files name and lack."""
    for what, source in _lacking_stanzas(device, stanzas, state):
        yield Gap("the interfaces file is cut short or out of date", source.saying(f"(it lacks {what})"))
    vnis = {link.number for link in state.of_kind("vxlan")}
    lines = [line for section in frr for line in section.walk() if line.reading]
    defined = {line.text.split()[1] for line in lines if line.text.startswith("route-map ")}
    for line in lines:
        used = _USES_A_MAP.search(line.text)
        if used and line.reading and line.reading.rule != "harmless" and used[1] not in defined:
            yield Gap("frr.conf is cut short or out of date", device.absence(f"it lacks the route map {used[1]}"))
    for fact, sources in device.facts.items():
        if isinstance(fact, f.VrfVni) and fact.vni not in vnis:
            yield Gap("the interfaces file is cut short or out of date", sources[0].saying("(no device has this VNI)"))
    if not any(line.text == "advertise-all-vni" for line in lines):
        for link in state.of_kind("vxlan"):
            if not (link.floods or link.learns):
                yield Gap("frr.conf is cut short, as no EVPN serves the VXLAN devices", link.source)
                break


def _lacking_stanzas(device: Device, stanzas: Stanzas, state: State) -> Iterator[tuple[str, Source]]:
    known = stanzas.by_name
    if not known:
        yield "any stanza", device.absence("no `iface` line")
    for name, source in stanzas.automatic.items():
        if name not in known and name != "all":
            yield name, source
    for link in state.links.values():
        if link.name not in known and link.kind == "port" and not _PHYSICAL.fullmatch(link.name):
            yield link.name, link.source
        if link.master and link.master not in state.links:
            yield link.master, link.source
        if link.name in known and link.master is None and link.kind != "bridge":
            for _, source in known[link.name].each("bridge-access", "bridge-vids", "bridge-pvid"):
                yield f"a bridge for {link.name}", source
    for fact, sources in device.facts.items():
        if isinstance(fact, f.Vrf) and fact.vrf not in known and fact.vrf != f.DEFAULT_VRF:
            yield f"the VRF {fact.vrf}", sources[0]
        if isinstance(fact, f.Neighbor) and fact.interface and fact.interface not in state.links:
            yield fact.interface, sources[0]
