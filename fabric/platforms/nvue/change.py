"""From facts to commands: a copy of the config is edited, and the commands are the difference."""

from collections.abc import Iterator, Mapping

from fabric.model import facts as f
from fabric.model.device import Device, Facts
from fabric.model.ip import FAMILIES
from fabric.platforms.common import frr
from fabric.platforms.nvue import acls, dialect, names, parse, text, write_policy, write_relays
from fabric.platforms.nvue.config import Config, Setting, load
from fabric.platforms.nvue.dialect import Dialect
from fabric.platforms.nvue.statements import Speller
from fabric.platforms.nvue.text import Words


def change(before: Facts, after: Facts, config: str = "") -> list[str]:
    """Return the `nv unset` and `nv set` commands that take a device from the facts `before` to `after`."""
    config = config or str(stating(before, Config()))
    old = load(config)
    new = old.copy()
    paths = parse.read_settings(Device("", None, ""), old, config.split("\n")).paths
    _edit(new, before, after, paths)
    return difference(old, new)


def stating(facts: Facts, config: Config) -> Config:
    """Add to `config` the settings that state the facts, and return it."""
    _edit(config, {}, facts, {})
    return config


def _edit(config: Config, before: Facts, after: Facts, paths: Mapping[f.Fact, list[Words]]) -> None:
    """Edit the config so that it states `after`. `paths` has the settings that state each fact of `before`."""
    speller = _speller(config, after)
    gone = [fact for fact in before if fact not in after]
    unset: list[Words] = []
    for fact in gone:
        unset += paths.get(fact, ())
    config.edit("unset", unset)
    new = _to_state(before, after)
    config.edit("unset", _conflicting(new))
    _check_import_targets(new, after, speller)
    stated: list[str] = []
    for fact in new:
        stated += speller.settings(fact)
    stated += _implied(config, gone, new, after, speller.dialect)
    stated += write_policy.device_wide(config, new, speller.dialect)
    config.edit("set", [tuple(setting.split()) for setting in stated])
    write_relays.edit(config, before, after, speller.dialect)
    write_policy.remove_unused(config, gone)
    config.edit("unset", list(_left_over(config, {fact.subject for fact in gone}, after)))


def _check_import_targets(new: list[f.Fact], after: Facts, speller: Speller) -> None:
    """Refuse an L2 VNI's import route target that FRR would not keep as it is written."""
    for fact in new:
        if isinstance(fact, f.RouteTarget) and fact.direction == "in" and fact.instance.kind == "vlan":
            for process in after:
                if isinstance(process, f.BgpProcess):
                    frr.check_kept(fact.value, speller.vnis.get(fact.subject, 0), process.asn)


def _speller(config: Config, facts: Facts) -> Speller:
    words = dialect.of_config(config)
    if words is None:
        words = dialect.OLD if names.on_a_dpu(facts) else dialect.NEW
    bridges = config.under("bridge", "domain")
    inherited: list[str] = []
    for key in ("autonomous-system", "router-id"):
        if not config.has("router", "bgp", key):
            inherited += (f"{key} {value}" for value in config.under("vrf", f.DEFAULT_VRF, "router", "bgp", key))
    return Speller(
        words,
        names.BRIDGE if names.BRIDGE in bridges or not bridges else bridges[0],
        {fact.subject: fact.vni for fact in facts if isinstance(fact, f.VlanVni)},
        tuple(inherited),
        names.on_a_dpu(facts),
    )


def _to_state(before: Facts, after: Facts) -> list[f.Fact]:
    """Return the facts to write: the new ones, and those that were unset along with another.

    Those are the route targets of a VNI, or the other half of a `both`.
    """
    touched = {fact.subject for fact in before.keys() ^ after.keys() if not isinstance(fact, f.InterfaceFact)}
    automatic = set(frr.implied_targets({fact: () for fact in after if not isinstance(fact, f.RouteTarget)}))
    targets = (fact for fact in after if isinstance(fact, f.RouteTarget))
    written = {(target.instance, target.direction) for target in targets if target not in automatic}

    def is_due(fact: f.Fact) -> bool:
        match fact:
            case f.RouteTarget() if fact in automatic and (fact.instance, fact.direction) not in written:
                # An export that equals the automatic one is written too, if the intent has it.
                return fact.direction == "out" and (fact.instance, "in") in written and fact.subject in touched
            case f.RouteTarget() | f.RouteDistinguisher():
                return fact.value != frr.AUTOMATIC and fact.value[0] != "*" and fact.subject in touched
            case f.VrfVni() if f.Incomplete(fact.vrf) in before and f.Incomplete(fact.vrf) not in after:
                return True
        return fact not in before

    return [fact for fact in after if is_due(fact)]


def _conflicting(new: list[f.Fact]) -> list[Words]:
    """Return the paths that must be unset before the new facts are written."""
    found: list[Words] = [("interface", fact.interface, "bridge") for fact in new if isinstance(fact, f.RoutedPort)]
    # Settings that were left for a VNI with no VLAN would come to life with it.
    found += (("evpn", "vni", str(fact.vni)) for fact in new if isinstance(fact, f.VlanVni))
    found += write_policy.replaced(new)
    return found


def _implied(config: Config, gone: list[f.Fact], new: list[f.Fact], after: Facts, words: Dialect) -> Iterator[str]:
    """Yield the settings that the change needs and no fact states, such as a port's type and link state."""
    modes = dict.fromkeys(fact.interface for fact in new if isinstance(fact, f.Switchport | f.RoutedPort))
    for port in modes:
        if not config.has("interface", port, "type"):
            yield f"interface {port} type {'bond' if port.startswith('bond') else 'swp'}"
    staying = {fact.interface for fact in after if isinstance(fact, f.Interface)}
    lifted = [fact.interface for fact in gone if isinstance(fact, f.Shutdown) and fact.interface in staying]
    yield from (f"interface {name} link state up" for name in (*lifted, *modes) if f.Shutdown(name) not in after)
    if any(isinstance(fact, f.TagsOnly) for fact in new):
        yield f"vrf {names.DEAD_END}"
    adds_gateway = any(isinstance(fact, f.Address) and fact.kind == "anycast" for fact in new)
    if adds_gateway and not config.under("router", "vrr"):
        yield f"router vrr {words.on}"


def _left_over(config: Config, losing: set[f.Subject], after: Facts) -> Iterator[Words]:
    """Yield the objects that NVUE refuses once they are empty, and the dead-end VRF when no port is in it."""
    for kind, name in losing:
        if kind == "interface":
            yield from _empty_on_interface(config, name)
    for kind, name in losing:
        if kind == "filter":
            yield from _empty_filters(config, name)
    for kind, name in losing:
        if kind == "vrf":
            yield from _empty_static_routes(config, name)
    if not any(isinstance(fact, f.TagsOnly) or fact == f.Vrf(names.DEAD_END) for fact in after):
        yield "vrf", names.DEAD_END


def _empty_on_interface(config: Config, name: str) -> Iterator[Words]:
    for ip in ("ip", "ipv4", "ipv6"):
        if not config.under("interface", name, ip, "vrr", "address"):
            yield "interface", name, ip, "vrr"
    for acl in config.under("interface", name, "acl"):
        if not config.under("interface", name, "acl", acl):
            yield "interface", name, "acl", acl


def _empty_filters(config: Config, name: str) -> Iterator[Words]:
    paths: list[Words] = [("acl", acls.spelled(name)), ("router", "policy", "route-map", names.policy(name))]
    paths += (("router", "policy", "prefix-list", names.policy(name, family)) for family in FAMILIES)
    for path in paths:
        if not config.under(*path, "rule"):
            yield path


def _empty_static_routes(config: Config, vrf: str) -> Iterator[Words]:
    static = ("vrf", vrf, "router", "static")
    for prefix in config.under(*static):
        route = (*static, prefix)
        distances = [(*route, "distance", distance) for distance in config.under(*route, "distance")]
        unused = [path for path in distances if not config.under(*path, "via")]
        if unused == distances and not config.under(*route, "via"):
            yield route
        else:
            yield from unused


def restore(config: str, wanted: str) -> list[str]:
    """Return the commands that turn one config into another, for a rollback."""
    return difference(load(config), load(wanted))


def difference(old: Config, new: Config) -> list[str]:
    """Return the commands between two configs.

    All that is unset comes first, and no object is both unset and set, which one revision cannot do.
    """
    gone = (setting for setting in old.settings() if not new.has(*setting.words))
    removals = dict.fromkeys(path for setting in gone if (path := _removal(setting, new)))
    additions: dict[Words, None] = {}
    for setting in new.settings():
        path = _addition(setting)
        if not old.has(*path):
            additions[write_policy.from_environment(path, new) if setting.is_password else path] = None
    return [text.command("unset", path) for path in removals] + [text.command("set", path) for path in additions]


def _addition(setting: Setting) -> Words:
    """Return the path to set. No command sets an emptied mapping, so the object around it is set, if any."""
    if not setting.shape.emptied:
        return setting.words
    return setting.words[: max((step.end for step in setting.shape.steps if step.is_object), default=0)]


def _removal(setting: Setting, new: Config) -> Words | None:
    """Return the path to unset so that a setting goes, or None if a new value replaces it."""
    words = setting.words
    if setting.is_password and new.has(*words[:-1]):
        return None
    for step in setting.shape.steps:
        if not new.has(*words[: step.end]):
            if step.kind != "value":
                return words[: step.end]
            return None if new.under(*words[: step.end - 1]) else words[: step.end - 1]
    return words
