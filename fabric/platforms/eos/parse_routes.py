"""Static routes, local leaks and IGP adjacencies."""

from collections import defaultdict
from dataclasses import dataclass, field

from fabric.model import facts as f
from fabric.model.device import Source
from fabric.model.ip import Ip, Prefix, parse_ip, parse_masked, parse_prefix
from fabric.platforms.eos import names
from fabric.platforms.eos.parse_interfaces import Interfaces
from fabric.platforms.grammar import Line
from fabric.platforms.reader import Fields, Reader, family_of


def static_route(fields: Fields) -> f.StaticRoute:
    words = iter(fields["rest"].split())
    vrf, word = f.DEFAULT_VRF, next(words)
    if word == "vrf":
        vrf, word = next(words, ""), next(words, "")
    prefix = parse_prefix(word) if "/" in word else parse_masked(word, next(words, ""))
    next_hop: Ip | None = None
    interface = egress = None
    distance, tracked, discards = 1, False, False
    for word in words:
        if word == "egress-vrf":
            egress = next(words, "")
        elif word in ("tag", "name", "metric"):
            next(words, "")
        elif word == "track":
            tracked = bool(next(words, ""))
        elif word.isdigit():
            distance = int(word)
        elif word.lower() == "null0":
            discards = True
        elif next_hop is None and (":" in word or word[0].isdigit()):
            next_hop = parse_ip(word)
        elif interface is None:
            interface = names.canonical(word)
        else:
            raise ValueError(f"unknown word {word!r}")
    route = f.StaticRoute(vrf, prefix, next_hop, interface, egress, distance, tracked)
    if prefix.family != family_of(fields) or route.discards != discards or egress == "":
        raise ValueError("not a whole static route")
    return route


def read_general(reader: Reader, fields: Fields, header: Source, line: Line) -> None:
    def read_vrf(rule: str, vrf_fields: Fields, vrf_header: Source, line: Line) -> None:
        def read_leak(rule: str, fields: Fields, source: Source, line: Line) -> None:
            # A routing control function is not evaluated, so it may let everything through.
            reader.add(f.LocalLeak(vrf_fields["name"], fields["source"], fields.get("route_map")), source)

        reader.visit(line.children, read_leak, vrf_header)

    reader.visit(line.children, read_vrf, header)


@dataclass(slots=True)
class _Process:
    passive: dict[str, bool] = field(default_factory=dict)
    networks: list[tuple[Prefix, Source]] = field(default_factory=list)


class Igps:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._processes: dict[str, list[_Process]] = defaultdict(list)

    def read(self, fields: Fields, header: Source, line: Line) -> None:
        process = _Process()
        self._processes[fields.get("vrf", f.DEFAULT_VRF)].append(process)

        def read(rule: str, fields: Fields, source: Source, line: Line) -> None:
            if rule == "passive":
                for name in ["default"] if fields["name"] == "default" else names.expand(fields["name"]):
                    process.passive[name] = not fields["no"]
            elif "wildcard" in fields:
                length = 32 - parse_ip(fields["wildcard"]).value.bit_length()
                process.networks.append((parse_ip(fields["prefix"]).subnet(length), source))
            else:
                process.networks.append((parse_prefix(fields["prefix"]), source))

        self.reader.visit(line.children, read, header)

    def finish(self, interfaces: Interfaces) -> None:
        if not self._processes:
            return
        facts = self.reader.device.facts
        vrfs = {fact.interface: fact.vrf for fact in facts if isinstance(fact, f.InVrf)}
        addresses: dict[str, list[Ip]] = defaultdict(list)
        for fact in facts:
            if isinstance(fact, f.Address):
                addresses[fact.interface].append(fact.address)
        for name, draft in interfaces.drafts.items():
            for process in self._processes.get(vrfs.get(name, f.DEFAULT_VRF), ()):
                covering = (s for prefix, s in process.networks if any(map(prefix.holds, addresses[name])))
                enabled = (source for igp, source in draft.igps.items() if igp not in draft.passive)
                source = next(enabled, None) or next(covering, None)
                passive = process.passive.get(name, process.passive.get("default", False))
                if source and not passive and draft.interface.kind != "loopback":
                    self.reader.add(f.IgpAdjacency(name), source)
