"""How the tenant layer of each switch differs from the layer as it is compiled."""

from collections.abc import Iterator

from fabric import platforms
from fabric.compiler.base import Difference
from fabric.intent.design import Design
from fabric.model.device import Device
from fabric.model.facts import Fact, Shutdown, Subject, Switchport
from fabric.planes.ethernet.compile.claims import Claims
from fabric.planes.ethernet.compile.layer import compile_layers
from fabric.platforms.common.stepwise import Unfinished


def of_switches(design: Design, switches: list[Device]) -> Iterator[Difference]:
    """Yields what each owner lacks or has too much of, and others' config that uses its IDs."""
    layers, claims = compile_layers(design), Claims(design)
    for device in switches:
        wanted = layers.get(device.name, {})
        present = claims.of(device.name, device.facts)
        for fact, owner in claims.intrusions(device.facts, present):
            yield Difference(owner, "foreign", device.facts[fact])
        # No push would take a tenant's VRF off it, so only the analysis judges that.
        if device.name in design.inventory.read_only:
            continue
        absent: set[Subject] = set()
        # What a cut config lacks may lie beyond the cut.
        if not device.gaps and any(fact not in present for fact in wanted):
            spell = platforms.get(design.inventory.switches[device.name].platform).spell
            for fact, claim in claims.of(device.name, wanted).items():
                if fact not in present:
                    yield Difference(claim.owner, "lacking", [device.absence(spell(fact))])
                    absent.add(fact.subject)
        for fact, claim in present.items():
            if isinstance(fact, Unfinished) and fact.whole in wanted:
                yield Difference(claim.owner, "lacking", device.facts[fact])
            elif fact not in wanted and not _waits_for_its_tenant(device, fact, absent):
                yield Difference(claim.owner, "surplus", device.facts[fact][-2:])


def _waits_for_its_tenant(device: Device, fact: Fact, absent: set[Subject]) -> bool:
    """A port that is still parked is missing its tenant, and is no drift."""
    if not isinstance(fact, Shutdown | Switchport) or fact.subject not in absent:
        return False
    return Shutdown(fact.interface) in device.facts
