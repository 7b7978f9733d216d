"""The states that a fabric passes through during a push, with each switch in its old config or its new.

The envelope is one network that reaches all that any such mix reaches, so that one analysis covers them all.

A switch that changes is there twice, and both copies have its cables. More switches only add paths, but for one
thing: a route hides those that are shorter. So a route from a switch that changes hides only if both copies send it.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, product, starmap

from fabric.model.device import Port
from fabric.planes.ethernet.analysis.links import SwitchLink, seen_by_lldp
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.planes.ethernet.analysis.tables import ImportedRoutes, RibRoute, Routes, VrfRib


class Envelope:
    """All the states that a fabric can pass through during a push, as one network."""

    def __init__(self, old: EthernetFabric, new: EthernetFabric) -> None:
        """A switch that does not change has the same `Device` in both."""
        self._old, self._new = old, new
        changed = (name for name, switch in old.switches.items() if switch.device is not new.switches[name].device)
        self._later = {name: f"{name} (changed)" for name in changed}

    def copies(self, port: Port) -> list[Port]:
        """Return the port, and the same port on the other copy if its switch changes."""
        return [port, Port(self._later[port.device], port.name)] if port.device in self._later else [port]

    def network(self, cables: Iterable[tuple[Port, Port]], host_ports: Iterable[Port]) -> EthernetFabric:
        """Build the fabric that has both copies of each switch that changes."""
        old, new = self._old, self._new
        # What LLDP says goes in as links and edge ports, since it knows only one of the two names.
        devices = [replace(switch.device, neighbors=[]) for switch in old.switches.values()]
        for name, later in self._later.items():
            devices.append(replace(new.switches[name].device, name=later, neighbors=[]))
        edge = (*host_ports, *chain.from_iterable(old.outsiders.values()))
        others = self._later | {later: name for name, later in self._later.items()}
        both = EthernetFabric(devices, self._links(cables), chain.from_iterable(map(self.copies, edge)), others)
        for view in {rib.view for rib in both.tables.all if rib.view}:
            _doubt_routes_of_one_copy(view, others)
        for rib in both.tables.all:
            _doubt_leaked_routes(rib.routes)
        for shared in set(chain.from_iterable(rib.leaked for rib in both.tables.all)):
            _doubt_leaked_routes(shared.routes)
        return both

    def _links(self, cables: Iterable[tuple[Port, Port]]) -> Iterator[SwitchLink]:
        found = (link for link in (*self._old.links, *self._new.links) if not link.mlag)
        for link in dict.fromkeys((*starmap(SwitchLink, cables), *seen_by_lldp(self._old.switches), *found)):
            for one, other in product(self.copies(link.one), self.copies(link.other)):
                yield link._replace(one=one, other=other)


def _doubt_routes_of_one_copy(view: ImportedRoutes, others: Mapping[str, str]) -> None:
    """Take `sure` off each route that only one copy of its switch sends."""

    def sender(route: RibRoute) -> str:
        return next((step.switch.name for step in route.via if isinstance(step, VrfRib)), "")

    sent = {(sender(route), route.span) for route in view.routes if route.sure}
    for route in [held for held in view.routes if held.sure and sender(held) in others]:
        if (others[sender(route)], route.span) not in sent:
            view.routes.setdefault(route._replace(sure=False), view.routes.pop(route))


def _doubt_leaked_routes(routes: Routes) -> None:
    """A leaked route may rest on one that only one copy sends, so none of them hides another."""
    for route in [held for held in routes if held.sure and held.leaked]:
        routes.setdefault(route._replace(sure=False), routes.pop(route))
