"""A Linux switch's config is its ifupdown2 stanzas, if any, and then FRR's running config."""

from functools import partial

from fabric.model import facts as f
from fabric.model.device import Capture, Device, Gap, Source
from fabric.model.ip import FAMILIES
from fabric.platforms.common import dhcp_relay, masking, outline
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.filters import FilterReader
from fabric.platforms.common.grammar import grammar_beside
from fabric.platforms.common.reader import MALFORMED, Fields, Reader, why_malformed
from fabric.platforms.linux import hooks, kernel, relays, routing
from fabric.platforms.linux.frr import Frr
from fabric.platforms.linux.ifupdown import Stanzas
from fabric.platforms.linux.kernel import ShowFiles
from fabric.platforms.linux.links import Links
from fabric.platforms.linux.state import State

# A port's nftables table is one line, and one argument of a command, which the kernel limits to 128 KiB.
_LONGEST_COMMAND = 130_000
_HOOKS_UNREAD = f.Caveat(
    "The verdict covers a Linux switch's links, routes and rules alone. "
    "The snapshot lacks its nftables, tc filters and forwarding entries.",
    remedy="add those files, or take the snapshot with `fabctl collect`",
)
grammar = partial(grammar_beside, __file__, _LONGEST_COMMAND)


def read_lines(config: str) -> list[Line]:
    """Return a config as a tree of lines, each marked with the grammar rule that it matches."""
    top = outline.read(config, comments="!#")
    grammar().annotate(top, "top")
    return top


def scrub(config: str) -> str:
    """Return the config with its secrets masked, as a snapshot has it.

    The parser would leave out the last section of a config that has no `end`, so it is given one.
    """
    return masking.scrub(config, read_lines(config), lambda: parse("", "", Capture(f"{config}\nend", modelled=True)))


def parse(name: str, file: str, capture: Capture) -> Device:
    """Read a switch into the model. Devices and routes come from the kernel's state, or for a twin from its stanzas."""
    device = Device(name, "linux", file)
    reader = Reader(device, capture.config.split("\n"))
    frr, filters, stanzas = Frr(reader), FilterReader(reader), Stanzas(reader)
    reader.visit(reader.whole_sections(read_lines(capture.config)), partial(_read, frr, filters, stanzas))
    filters.finish()
    # The lines of the stanzas must be understood even where the kernel's own word replaces them.
    booted = stanzas.boot()
    if capture.modelled:
        links = Links(reader, booted, frr.routed_vnis)
        routing.add(reader, booted, links, {})
        _note_tunnel_mode(reader, booted)
        dhcp_relay.state_crossings(reader, relays.stated(booted))
    else:
        links = _read_kernel(reader, ShowFiles(device, capture.show), frr) or Links(reader, booted, frr.routed_vnis)
    frr.finish(links)
    _refuse_misplaced_tunnels(reader, links)
    _add_platform_behaviour(reader)
    return device


def _read(
    frr: Frr, filters: FilterReader, stanzas: Stanzas, rule: str, fields: Fields, source: Source, line: Line
) -> None:
    match rule:
        case "hostname":
            frr.reader.add(f.Hostname(fields["name"]), source)
        case "iface":
            stanzas.read(fields, source, line)
        case "prefix_rule" | "community_rule" | "route_map":
            filters.readers()[rule](fields, source, line)
        case _:
            frr.read(f.DEFAULT_VRF, rule, fields, source, line)


def _read_kernel(reader: Reader, files: ShowFiles, frr: Frr) -> Links | None:
    device = reader.device
    if lacking := [file for file in kernel.COMMANDS if file not in files.show]:
        for files.file in lacking:
            needed = files.source(f"needs `{kernel.COMMANDS[files.file]}` in {files.file}")
            device.gaps.append(Gap("the kernel's state is lacking, and it can hold what no config shows", needed))
        return None
    links = None
    try:
        state = kernel.read_links(files)
        if hooks.COMMANDS.keys() & files.show.keys():
            hooks.read_port_tables(files, state)
        links = Links(reader, state, frr.routed_vnis)
        learned = kernel.read_routing(files, state)
        _read_hooks(reader, files, state, links)
        hooks.find_outages(files, state, links, learned)
        routing.add(reader, state, links, learned)
        _note_tunnel_mode(reader, state)
        foreign = hooks.read_relays(files, state)
        hooks.check_relay_filters(files, state)
        dhcp_relay.state_crossings(reader, [*relays.stated(state), *foreign])
        device.live.update(FAMILIES)
    except MALFORMED as error:
        device.gaps.append(Gap("the kernel's state cannot be read", files.source(why_malformed(error))))
    return links


def _read_hooks(reader: Reader, files: ShowFiles, state: State, links: Links) -> None:
    if hooks.COMMANDS.keys() & files.show.keys():
        state.filtered = hooks.is_filtered(files)
        hooks.read(files, links)
    else:
        lacking = reader.device.absence(f"not read: {', '.join(hooks.COMMANDS)}")
        reader.add(f.HooksUnread(), lacking)
        reader.add(_HOOKS_UNREAD, lacking)


def _refuse_misplaced_tunnels(reader: Reader, links: Links) -> None:
    """FRR may announce a VRF's routes though its VNI ends in the underlay, where their packets would be routed."""
    for name, vni in links.routed_vni_of.items():
        link = links.links[name]
        if link.up and links.vrf_of(name) == f.DEFAULT_VRF != links.routed_vnis[vni][0]:
            reader.device.unparsed.append(link.source)


def _note_tunnel_mode(reader: Reader, state: State) -> None:
    """FRR uses a route's own VNI only on a device in external mode, which has none of its own."""
    if all(link.number for link in state.links.values() if link.kind.startswith("vxlan")):
        reader.add(f.OneVniPerDevice(), reader.device.absence("each VXLAN device has one VNI"))


def _add_platform_behaviour(reader: Reader) -> None:
    """What holds for every Linux switch. Forwarding can be on for one interface while it is off for all."""
    device = reader.device
    reader.add(f.AlwaysRoutes(), device.absence("Linux routes on every interface"))
    reader.add(f.AclsPermit(), device.absence("what no rule of a chain matches passes"))
    reader.add(f.PassesInnerTags(), device.absence("a Linux bridge passes a second VLAN tag on"))
    reader.add(f.KeepsOwnVni(), device.absence("a VXLAN device has one VNI"))
    for family in FAMILIES:
        reader.add(f.Routing(f.DEFAULT_VRF, family), device.absence("forwarding is on"))
    for vrf, sources in [(fact, sources) for fact, sources in device.facts.items() if isinstance(fact, f.Vrf)]:
        for fact in implied_by(vrf):
            reader.add(fact, *sources)


def implied_by(vrf: f.Vrf) -> list[f.Fact]:
    """Return the facts that come with a VRF: it is a device too, and routes both families."""
    routing_facts = [f.Routing(vrf.vrf, family) for family in FAMILIES]
    return [f.Interface(vrf.vrf, "loopback"), f.InVrf(vrf.vrf, vrf.vrf), *routing_facts]
