"""PFC and ECN on each port, from the RoCE mode and the QoS profiles."""

from typing import NamedTuple

from fabric.model import facts as f
from fabric.platforms.nvue.nodes import ConfigNode, Settings

_EVERY_PORT = "default-global"
# The switch priority and the traffic class that the RoCE modes use.
_ROCE = 3


class _Classes(NamedTuple):
    """The priorities or traffic classes that have a feature, and the settings that say so."""

    numbers: frozenset[int]
    nodes: tuple[ConfigNode, ...]


def read(settings: Settings) -> None:
    """Add a fact for each port that has PFC or ECN. A bond's profile counts for the members that have none."""
    root, facts = settings.root, settings.device.facts
    if not root.each("roce", "pfc", "ecn"):
        return
    interfaces = root.children.get("interface", {})
    bonds = {fact.interface: fact.bond for fact in facts if isinstance(fact, f.BondMember)}
    for port in [fact.interface for fact in facts if isinstance(fact, f.Interface) and fact.kind == "port"]:
        holders = [interfaces[name] for name in (port, bonds.get(port)) if name in interfaces]
        pfc, ecn = _pfc(root, _binding(holders, "pfc")), _ecn(root, _binding(holders, "ecn"))
        if pfc.numbers or ecn.numbers:
            settings.imply(f.PortQos(port, pfc.numbers, ecn.numbers), *pfc.nodes, *ecn.nodes)


def _binding(holders: list[ConfigNode], rule: str) -> ConfigNode | None:
    for holder in holders:
        if (binding := holder.given(rule)) and binding.key != _EVERY_PORT:
            return binding
    return None


def _profile(root: ConfigNode, rule: str, binding: ConfigNode | None) -> ConfigNode | None:
    return root.children.get(rule, {}).get(binding.key if binding else _EVERY_PORT)


def _pfc(root: ConfigNode, binding: ConfigNode | None) -> _Classes:
    profile, roce = _profile(root, "pfc", binding), root.feature("roce")
    if profile and sum(way.says_off for way in profile.each("send", "receive")) == 2:
        return _Classes(frozenset(), (binding or profile,))
    if profile and (priorities := profile.each("priority")):
        numbers = frozenset(int(priority.key) for priority in priorities if priority.key.isdecimal())
        return _Classes(numbers, (binding or priorities[0],))
    if roce and not binding and (roce.value("mode") or "lossless").startswith("lossless"):
        return _Classes(frozenset([_ROCE]), (roce.one("mode") or roce,))
    return _Classes(frozenset(), (binding,) if binding else ())


def _ecn(root: ConfigNode, binding: ConfigNode | None) -> _Classes:
    """Class 0 is left out: Cumulus marks it on every port by default, and other platforms do not."""
    profile, roce = _profile(root, "ecn", binding), None if binding else root.feature("roce")
    numbers = {_ROCE} if roce else set()
    if profile:
        for traffic_class in profile.each("class"):
            if (marking := traffic_class.one("marking")) and traffic_class.key.isdecimal():
                (numbers.discard if marking.says_off else numbers.add)(int(traffic_class.key))
    return _Classes(frozenset(numbers - {0}), tuple(filter(None, (binding or profile, roce))))
