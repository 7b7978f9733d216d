"""A Junos config, in either form, as facts."""

from fabric.model import facts as f
from fabric.model.device import Capture, Device, Gap
from fabric.platforms.common import public_words
from fabric.platforms.junos import bridging, leaks, overlay, routing, text, tree
from fabric.platforms.junos.inheritance import MOST_INHERITED, Inheritance
from fabric.platforms.junos.instances import MANAGEMENT, Instances
from fabric.platforms.junos.interfaces import Interfaces
from fabric.platforms.junos.policies import Policies
from fabric.platforms.junos.text import Statement
from fabric.platforms.junos.tree import Settings

# Junos prints these after the interfaces, and a device that forwards anything has one of them.
_LATE_SECTIONS = ("routing-instances", "routing-options", "protocols", "vlans", "bridge-domains")
_NOT_EVALUATED = f.Caveat(
    "Junos firewall filters and security policies were taken to permit everything, so they may stop a path shown here.",
    remedy="keep tenants apart by their routes, or check the filter by hand",
)


def parse(name: str, file: str, capture: Capture) -> Device:
    """Read a device's config into the model. What cannot be read becomes a gap or `unparsed`."""
    device = Device(name, "junos", file)
    read = text.read(capture.config)
    for flaw, line in read.flaws[:1]:
        device.gaps.append(Gap("the config is cut short", device.absence(f"line {line}: {flaw}")))
    inherited = Inheritance(read)
    if inherited.too_large:
        cause = f"its config is too large: its groups stand for more than {MOST_INHERITED:,} statements"
        device.gaps.append(Gap(cause, device.absence("in `groups` or `interface-range`")))
        return device
    settings = Settings(device, capture.config, inherited.statements)
    _read_settings(settings)
    _refuse_the_rest(settings, read, inherited)
    _check_sections(settings, inherited)
    settings.finish()
    return device


def _read_settings(settings: Settings) -> None:
    if hostname := settings.root.one("host-name"):
        settings.state(f.Hostname(hostname.key), hostname)
    if others := [node for node in settings.root.each("host-name") if not node.statement.rank][1:]:
        settings.device.gaps.append(Gap("the file has the configs of several devices", settings.cite(others[0])))
    instances = Instances(settings)
    interfaces = Interfaces(settings, instances)
    policies = Policies(settings)
    domains = bridging.Bridging(settings, instances, interfaces)
    interfaces.read_routed(domains.gateways)
    routing.read(settings, instances, interfaces, policies)
    overlay.read(settings, instances, interfaces, policies, domains)
    leaks.read(settings, instances, policies)
    for fact, sources in list(settings.device.facts.items()):
        if _joins_management(fact):
            settings.device.facts.setdefault(f.Vrf(MANAGEMENT), sources)
    for node in (*settings.root.each("security-policies"), *interfaces.filtered[:1]):
        settings.state(_NOT_EVALUATED, node)
    settings.imply(f.AnycastMac(), "a virtual gateway has a MAC address by default")


def _joins_management(fact: f.Fact) -> bool:
    match fact:
        case f.InVrf():
            return fact.vrf == MANAGEMENT
        case f.LocalLeak():
            return MANAGEMENT in (fact.vrf, fact.source_vrf)
        case f.StaticRoute():
            return fact.egress_vrf is not None and MANAGEMENT in (fact.vrf, fact.egress_vrf)
    return False


def _refuse_the_rest(settings: Settings, read: text.Text, inherited: Inheritance) -> None:
    shapes = tree.shapes(statement.words for statement in inherited.refused)
    for statement in inherited.refused:
        shape = shapes[statement.words]
        # Whether a harmless statement is inherited does not matter.
        if not shape.known or (shape.steps and shape.steps[-1].end == len(statement.words)):
            settings.refuse_statement(statement, shape.shown)
    for stray in read.strays:
        words = tuple(token.word for token in stray)
        settings.refuse_statement(Statement(words, stray), public_words.count(words, leading=True), verb="")


def _check_sections(settings: Settings, inherited: Inheritance) -> None:
    """Add a gap if a part of the config seems to be missing."""
    device = settings.device
    if device.gaps:
        return
    sections = {statement.words[0] for statement in inherited.statements if statement.words and not statement.rank}
    if inherited.undefined:
        applying = inherited.undefined[0]
        # The words above it may be a user's name, or a community string.
        source = settings.quote(applying._replace(tokens=applying.tokens[-2:]))
        device.gaps.append(Gap(f"the config is cut short, as it lacks the group {applying.words[-1]}", source))
    elif "interfaces" not in sections or sections.isdisjoint(_LATE_SECTIONS):
        lacking = "routing and no VLAN" if "interfaces" in sections else "interface"
        device.gaps.append(Gap("the config is cut short", device.absence(f"it has no {lacking}")))
