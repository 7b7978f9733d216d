"""What each switch should hold: the tenant layer alone for a real one, on top of a day-0 underlay for a twin."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from fabric import platforms, processes
from fabric.compiler.base import Compiler, Difference, TwinConfigs
from fabric.intent.design import Design
from fabric.intent.endpoints import Switch
from fabric.intent.inventory import Inventory
from fabric.intent.ledger import Taken
from fabric.model import facts as f
from fabric.model.device import Device, Source
from fabric.model.underlay import Underlay
from fabric.planes.ethernet import PLANE
from fabric.planes.ethernet.compile import differences, ids
from fabric.planes.ethernet.compile.claims import Claims
from fabric.planes.ethernet.compile.layer import compile_layers, parked
from fabric.planes.ethernet.compile.underlay import underlays

# Roughly how many one core prints.
_FACTS_A_SECOND = 100_000


class EthernetCompiler(Compiler):
    """Compiles the VRFs, VLANs, ports and ACLs of the switches."""

    plane = PLANE

    def render(self, design: Design) -> dict[str, str]:
        inventory, base = design.inventory, underlays(design.inventory)
        layers = compile_layers(design)

        def config(name: str) -> str:
            return _config(inventory, inventory.switches[name], layers[name], base.get(name))

        seconds, configs = sum(map(len, layers.values())) / _FACTS_A_SECOND, {}
        texts = processes.in_order(config, list(layers), processes.jobs_for(seconds))
        with processes.progress_for(seconds)("Rendering", len(layers)) as advance:
            for name, text in zip(layers, texts, strict=True):
                configs[name] = text
                advance()
        return configs

    def day0(self, inventory: Inventory, everywhere: bool) -> dict[str, TwinConfigs]:
        facts: dict[str, dict[f.Fact, None]] = defaultdict(dict)
        for nic in inventory.cabling.nics():
            for port in nic.carriers:
                facts[port.device] |= dict.fromkeys(parked(port.name, inventory.settings.parking_vlan))
        boots = {}
        for name, base in underlays(inventory, everywhere).items():
            switch = inventory.switches[name]
            boots[name] = TwinConfigs(
                _config(inventory, switch, (), base), _config(inventory, switch, facts[name], base)
            )
        return boots

    def differences(self, design: Design, devices: list[Device]) -> Iterator[Difference]:
        return differences.of_switches(design, devices)

    def unmanaged(self, design: Design, devices: list[Device]) -> Iterator[Source]:
        claims = Claims(design)
        for switch in devices:
            for fact in claims.unmanaged(switch.name, switch.facts):
                yield from switch.facts[fact][:1]

    def ids_in_use(self, devices: list[Device]) -> set[Taken]:
        return ids.in_use(devices)

    def ids_unseen(self, design: Design, devices: list[Device]) -> set[Taken]:
        return ids.next_vnis(design) if any(switch.gaps for switch in devices) else set()

    def ids_of_others(self, design: Design, devices: list[Device]) -> set[Taken]:
        return ids.of_others(design, devices)


def _config(inventory: Inventory, switch: Switch, facts: Iterable[f.Fact], underlay: Underlay | None) -> str:
    stated = dict.fromkeys(facts)
    if stated and underlay:
        stated[f.Vlan(inventory.settings.parking_vlan, "parked")] = None
    return platforms.get(switch.platform).render([f.BgpProcess(switch.asn or 0), *stated], underlay)
