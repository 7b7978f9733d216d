"""Linux switches: FRR, with the kernel's own links, VLANs, routes and rules. fabctl reads these, for `audit`."""

import re
from functools import cache, partial
from pathlib import Path

from fabric.model import facts as f
from fabric.model.device import Capture, Device, Gap, Source
from fabric.model.ip import FAMILIES
from fabric.platforms import outline
from fabric.platforms.base import Parser
from fabric.platforms.filters import Filters
from fabric.platforms.grammar import Grammar, Line
from fabric.platforms.linux.frr import Frr
from fabric.platforms.linux.ifupdown import Stanzas
from fabric.platforms.linux.kernel import COMMANDS, Kernel
from fabric.platforms.linux.links import Links
from fabric.platforms.reader import MALFORMED, Fields, Reader, why_malformed


@cache
def _grammar() -> Grammar:
    here = Path(__file__).parent
    return Grammar(here / "config.ttp", here / "harmless.txt")


class Linux:
    def recognises(self, config: str) -> bool:
        return re.search(r"^frr (?:version|defaults) ", config, re.MULTILINE) is not None

    def parse(self, name: str, file: str, capture: Capture) -> Device:
        device = Device(name, "linux", file)
        reader = Reader(device, capture.config.split("\n"))
        top = reader.whole_sections(outline.read(capture.config, comments="!#"))
        _grammar().annotate(top, "top")
        frr, filters, stanzas = Frr(reader), Filters(reader), Stanzas(reader)
        reader.visit(top, partial(_read, frr, filters, stanzas))
        filters.finish()
        frr.finish(_read_kernel(reader, capture.show, set(frr.routed_vnis)) or Links(reader, stanzas.links()))
        # Forwarding can be on for one interface while it is off for all, so it is taken to be on.
        for vrf in (f.DEFAULT_VRF, *(fact.vrf for fact in list(device.facts) if isinstance(fact, f.Vrf))):
            for family in FAMILIES:
                reader.add(f.Routing(vrf, family), device.absence("forwarding is on"))
        return device


def _read(frr: Frr, filters: Filters, stanzas: Stanzas, rule: str, fields: Fields, source: Source, line: Line) -> None:
    match rule:
        case "hostname":
            frr.reader.add(f.Hostname(fields["name"]), source)
        case "iface":
            stanzas.read(fields, source, line)
        case "prefix_rule":
            filters.read_prefix_rule(fields, source, line)
        case "community_rule":
            filters.read_community_rule(fields, source, line)
        case "route_map":
            filters.read_route_map(fields, source, line)
        case _:
            frr.read(f.DEFAULT_VRF, rule, fields, source, line)


def _read_kernel(reader: Reader, show: dict[str, str], routed_vnis: set[int]) -> Links | None:
    device = reader.device

    def gap(cause: str, file: str, text: str) -> None:
        device.gaps.append(Gap(cause, Source(device.name, f"show/{device.name}/{file}", None, text)))

    if lacking := [file for file in COMMANDS if file not in show]:
        for file in lacking:
            gap(
                "the kernel's state is lacking, and it can hold what no config shows",
                file,
                f"needs `{COMMANDS[file]}` in {file}",
            )
        return None
    kernel, links = Kernel(reader, show), None
    try:
        links = Links(reader, kernel.links())
        kernel.routing(links, routed_vnis)
    except MALFORMED as error:
        gap("the kernel's state cannot be read", kernel.file, why_malformed(error))
    return links


PARSER: Parser = Linux()
