"""A digest of what a device's config means. Saved plans and the journal store it, so it must outlast releases."""

import hashlib
from dataclasses import fields, is_dataclass, replace

from fabric.model import facts as f
from fabric.model.device import Device
from fabric.model.packets import MULTICAST, everything
from fabric.platforms.common.stepwise import Unfinished

# How many fields of these facts always count. A later one counts only where it has not its default.
_FIELDS_IN_FORMAT_1: dict[type, int] = {
    f.Switchport: 3,
    f.Originate: 3,
    f.RouteTarget: 4,
    f.RouteTargetFilter: 4,
    f.LocalLeak: 5,
    f.Neighbor: 13,
    f.Flood: 2,
    f.Reexport: 0,
}
# These tell how a platform behaves, or what was collected, and nothing of its config.
_NO_CONFIG = (f.AclsShareChain, f.HooksUnread, f.IgnoresOtherFamily, f.OneVniPerDevice, f.PassesInnerTags)
# Format 1 has no such facts.
_NO_PATH = (f.PortMtu, f.PortQos, f.SystemQos, f.DhcpRelay)


def fingerprint(device: Device) -> str:
    """Return a digest that is equal for configs that mean the same, in any process.

    It is empty for a device that was not read whole.
    """
    if device.gaps:
        return ""
    asn = next((fact.asn for fact in device.facts if isinstance(fact, f.BgpProcess)), None)
    rows = [canonical(_counted(fact, device.platform, asn)) for fact in device.facts if _counts(fact)]
    rows += (line.text for line in device.unparsed if line.line and line.file == device.file)
    return hashlib.sha256("\n".join(sorted(rows)).encode(errors="replace")).hexdigest()[:32]


def _counts(fact: f.Fact) -> bool:
    return not isinstance(fact.whole if isinstance(fact, Unfinished) else fact, _NO_CONFIG + _NO_PATH)


def _counted(fact: f.Fact, platform: str | None, asn: int | None) -> f.Fact:
    """Return a fact as format 1 has it. `asn` is the switch's own."""
    if isinstance(fact, f.Flood) and fact.vtep and MULTICAST[fact.vtep.family].holds(fact.vtep):
        return replace(fact, vtep=None)
    if isinstance(fact, f.RouteTargetFilter) and platform == "nvue" and fact.family:
        return f.Rewriter(fact.instance.name, fact.direction, fact.route_map, fact.family)
    if isinstance(fact, f.Neighbor) and platform == "nvue":
        fact = replace(fact, local_as=fact.local_as or asn)
    # A session's options count only where it is fabctl's.
    if isinstance(fact, f.Neighbor) and not any(use.name.startswith("fabctl.") for use in fact.filters):
        return replace(fact, prefix_limit=None, bfd=False, password_env=None)
    return fact


def canonical(value: object) -> str:
    """Return a fact, or a part of one, as text that is the same in every process and release."""
    if isinstance(value, tuple):
        return f"({','.join(map(canonical, value))})"
    if isinstance(value, frozenset):
        return f"{{{','.join(sorted(map(canonical, value)))}}}"
    if isinstance(value, f.AclRule):
        whole = value.exact and value.widest == everything(value.widest.family)._replace(destination=value.destination)
        flow = value.widest if value.exact else ("at most", value.widest)
        return "AclRule" + canonical((value.name, value.sequence, value.permit, value.destination, whole, flow))
    if not is_dataclass(value):
        return repr(value)
    counted = [field for field in fields(value) if field.compare]
    always = _FIELDS_IN_FORMAT_1.get(type(value), len(counted))
    while len(counted) > always and getattr(value, counted[-1].name) == counted[-1].default:
        counted.pop()
    values = tuple(getattr(value, field.name) for field in counted)
    return f.stored_name(type(value).__name__) + canonical(values)
