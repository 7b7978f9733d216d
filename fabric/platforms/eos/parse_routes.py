"""Static routes, and routes that are leaked between the VRFs of one switch."""

from fabric.model import facts as f
from fabric.model.device import Source
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.reader import Fields, Reader, family_of
from fabric.platforms.common.static_routes import RouteSyntax
from fabric.platforms.eos import names
from fabric.platforms.eos.rcf import ControlFunctions

_ROUTES = RouteSyntax(names.canonical, egress="egress-vrf", labels=("tag", "name", "metric"))


def static_route(fields: Fields) -> f.StaticRoute:
    """Read an `ip route` or `ipv6 route` line. Raises ValueError if it is incomplete or has an unknown word."""
    words, vrf = fields["rest"].split(), f.DEFAULT_VRF
    if words[0] == "vrf" and words[1:]:
        _, vrf, *words = words
    return _ROUTES.read(vrf, family_of(fields), iter(words))


def read_general(reader: Reader, functions: ControlFunctions, fields: Fields, header: Source, line: Line) -> None:
    """Read `router general`, where `leak routes` copies routes from one VRF into another, and RCF code is kept."""

    def read_section(rule: str, section_fields: Fields, section: Source, line: Line) -> None:
        def read_leak(rule: str, fields: Fields, source: Source, line: Line) -> None:
            route_map = fields.get("route_map") or functions.route_map(fields["function"], source)
            reader.add(f.LocalLeak(section_fields["name"], fields["source"], route_map), source)

        reader.visit(line.children, read_leak if rule == "vrf" else functions.read_code, section)

    reader.visit(line.children, read_section, header)
