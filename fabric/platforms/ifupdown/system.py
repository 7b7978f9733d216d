"""What the operating system adds to the files. Cumulus Linux closes each VRF with an unreachable default route;
Debian does not, and a packet that its VRF has no route for goes on to the underlay's table.
"""

import re
from typing import Literal

from fabric.model import facts as f
from fabric.model.device import Source
from fabric.model.ip import FAMILIES
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.reader import Fields, Reader
from fabric.platforms.ifupdown.stanzas import Stanzas
from fabric.platforms.linux.parse import implied_by
from fabric.platforms.linux.state import State, last_resort

System = Literal["cumulus", "debian", "unknown"]

_MANAGEMENT_VRFS = ("mgmt", "management")
_OF_CUMULUS = re.compile(r"frr version \S*\+cl\S*|username cumulus nopassword")
_UNKNOWN = f.Caveat(
    "The files do not tell Cumulus Linux from Debian, where a VRF with no unreachable default route is open to the "
    "underlay.",
    blind=True,
    remedy="put the switch's /etc/os-release into its folder",
)


def apply(reader: Reader, state: State, stanzas: Stanzas, frr: list[Line], others: list[Line]) -> System:
    """Read the lines of the other files into the state, and return which system the switch runs."""
    releases: dict[str, Source] = {}

    def read(rule: str, fields: Fields, source: Source, line: Line) -> None:
        if rule == "release":
            releases[fields["name"].lower()] = source
        # Which file is read last depends on the release, so a setting that is on anywhere counts.
        elif not state.sysctls.get(key := fields["key"].replace("/", "."), (0,))[0]:
            state.sysctls[key] = int(fields["value"]), source

    reader.visit(others, read)
    signs = [source for name, source in releases.items() if name.startswith("cumulus")]
    if not releases:
        signs += (reader.source(line, ())._replace(text=line.text[:16]) for line in frr if _OF_CUMULUS.match(line.text))
        for stanza in stanzas.by_name.values():
            signs += (peer.source for peer in stanza.each("clagd-peer-ip"))
    in_doubt = not (signs or releases) and any(name.startswith("swp") for name in state.links)
    for link in state.links.values():
        if link.kind == "vrf" and signs:
            closed = reader.device.absence(f"Cumulus Linux gives VRF {link.name} an unreachable default route")
            state.routes |= {last_resort(family, str(link.number)): closed for family in FAMILIES}
        # A new bridge is in VLAN 1 itself. On Cumulus Linux, that routes only if the bridge has an address.
        elif link.vlan_aware and (link.addresses or link.master or not (signs or in_doubt)):
            link.pvid, link.vlans[1] = 1, True
        # The model takes eth0 for the management port, which no tenant is on.
        elif link.name == "eth0" and link.master not in (None, *_MANAGEMENT_VRFS):
            reader.refuse(link.source)
    if in_doubt:
        return "unknown"
    return "cumulus" if signs else "debian"


def settle(reader: Reader, system: System, has_single_vxlan: bool) -> None:
    """Add what holds for every such switch."""
    device = reader.device
    if system == "unknown":
        for fact in [fact for fact in device.facts if isinstance(fact, f.Fallthrough)]:
            sources = device.facts.pop(fact)
            if fact.vrf not in _MANAGEMENT_VRFS:
                reader.add(_UNKNOWN, *sources)
    reader.add(f.AlwaysRoutes(), device.absence("Linux routes on every interface"))
    reader.add(f.PassesInnerTags(), device.absence("a Linux bridge passes a second VLAN tag on"))
    reader.add(f.KeepsOwnVni(), device.absence("not every switch tunnels with the VNI of the route"))
    if system == "debian" and not has_single_vxlan:
        reader.add(f.OneVniPerDevice(), device.absence("each VXLAN device has one VNI"))
    for family in FAMILIES:
        reader.add(f.Routing(f.DEFAULT_VRF, family), device.absence("forwarding is on"))
    for vrf, sources in [(fact, sources) for fact, sources in device.facts.items() if isinstance(fact, f.Vrf)]:
        if vrf.vrf == f.DEFAULT_VRF:
            continue
        for implied in implied_by(vrf):
            reader.add(implied, *sources)
