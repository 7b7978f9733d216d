"""Holds a recording's RIBs against what the analysis predicts from its configs alone."""

from collections import Counter
from typing import NamedTuple

from fabric.model.device import Capture
from fabric.model.ip import exactly, parse_prefix
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.platforms.linux.parse import parse
from fabric.verifier import verdict
from tests.lab.routing.state import OUTSIDE_TENANT, Table


class Crossing(NamedTuple):
    """A route that FRR holds in a VRF of another name than those of the tables that originate it."""

    table: Table
    prefix: str
    origins: frozenset[Table]

    def __str__(self):
        return f"{self.table} holds {self.prefix} of {' or '.join(sorted(map(str, self.origins)))}"


class Outcome(NamedTuple):
    # What the analysis got wrong, in words.
    misses: list[str]
    counts: Counter


def crossings(recording):
    owners = recording.state.owners()
    return [
        Crossing(table, prefix, frozenset(owners[prefix]))
        for table, rib in recording.ribs.items()
        for prefix in rib
        if table.vrf not in {owner.vrf for owner in owners[prefix]}
    ]


def predictions(network):
    """The spans that each table may hold, with the table that each comes from."""
    predicted = {}
    for table in network.tables.all:
        routes = [*table.routes, *(table.view.routes if table.view else ())]
        predicted[_name(table)] = {(route.span, _name(route.origin)) for route in routes}
    return predicted


def sure_leaks(network, ribs):
    """The routes of another VRF's subnets on which the analysis counts. Connectivity rests on these.

    One that its own VRF lacks somewhere is left out, as that is no fault of the leak.
    """
    found = set()
    for table in network.tables.all:
        for route in (*table.routes, *(table.view.routes if table.view else ())):
            if route.sure and route.leaked and route.span.exact and route.origin.vrf != table.vrf:
                prefix = str(route.span.prefix)
                if all(prefix in rib for own, rib in ribs.items() if own.vrf == route.origin.vrf):
                    found.add((_name(table), prefix))
    return found


def _filters_the_overlay(state):
    """The analysis takes it that EVPN sessions pass every route."""
    paths = (line.path for change in state.changes for line in change.lines)
    return any(
        "address-family l2vpn evpn" in path and path[-1].startswith("neighbor ") and " route-map " in path[-1]
        for path in paths
    )


def _name(table_or_leg):
    return Table(table_or_leg.switch.name, table_or_leg.vrf)


def _is_predicted(crossing, predicted):
    route = exactly(parse_prefix(crossing.prefix))
    return any(origin in crossing.origins and span.meet(route) for span, origin in predicted[crossing.table])


def _is_admitted(crossing, network, state):
    """The analysis lists no routes for targets that an outsider chooses. It names the session instead."""
    if OUTSIDE_TENANT in crossing.origins:
        return bool(network.overlay_exits)
    return crossing.prefix in state.targeted_from_outside() and bool(network.forged)


def compare(recording):
    counts = Counter({"states": 1})
    if not recording.ribs:
        return Outcome([], counts + Counter(["states in which FRR failed"]))
    # As models, the switches have no tables: the analysis sees nothing that FRR worked out.
    devices = [parse(name, f"{name}.cfg", Capture(config, modelled=True)) for name, config in recording.configs.items()]
    unparsed = [line.text.strip() for device in devices for line in device.unparsed]
    unparsed += [gap.source.text for device in devices for gap in device.gaps]
    if unparsed:
        return Outcome([], counts + Counter(["states with an unparsed line", f"unparsed: {unparsed[0]}"]))
    network, report = EthernetFabric(devices), verdict.audit(devices, {})
    predicted, crossed = predictions(network), crossings(recording)
    unpredicted = [crossing for crossing in crossed if not _is_predicted(crossing, predicted)]
    missed = [crossing for crossing in unpredicted if not _is_admitted(crossing, network, recording.state)]
    misses = [f"not predicted: {crossing}" for crossing in missed]
    if crossed and report.verdict == "pass":
        misses.append(f"the audit passes, though {crossed[0]}")
    counted_on = (
        set() if recording.trouble or _filters_the_overlay(recording.state) else sure_leaks(network, recording.ribs)
    )
    lacking = sorted((table, prefix) for table, prefix in counted_on if prefix not in recording.ribs[table])
    misses += [f"counted on, and not there: {prefix} in {table}" for table, prefix in lacking]

    counts["leaked routes that the analysis counts on"] += len(counted_on)
    counts["states that did not converge"] += bool(recording.trouble)
    counts["states that converged"] += not recording.trouble
    counts["states in which a route crossed"] += bool(crossed)
    counts["states with a miss"] += bool(misses)
    counts[f"states whose audit is `{report.verdict}`, where {'a' if crossed else 'no'} route crossed"] += 1
    counts["routes that crossed"] += len(crossed)
    counts["routes that crossed, by an outsider's target, which the audit warns of"] += len(unpredicted) - len(missed)
    counts["routes that crossed and were not predicted"] += len(missed)
    return Outcome(misses, counts + _count_paths(predicted, crossed))


def _count_paths(predicted, crossed):
    """The other side. A path is a table, another VRF whose routes it holds, and a family."""
    foreseen = {
        (table, origin.vrf, span.prefix.family)
        for table, routes in predicted.items()
        for span, origin in routes
        if origin.vrf != table.vrf
    }
    made = {
        (crossing.table, origin.vrf, parse_prefix(crossing.prefix).family)
        for crossing in crossed
        for origin in crossing.origins
    }
    return Counter({"paths predicted": len(foreseen), "paths predicted that FRR did not make": len(foreseen - made)})


def summary(counts):
    return "\n".join(f"{count:7}  {what}" for what, count in sorted(counts.items()))


def describe(recording):
    """The misses, and what the state has beyond a healthy fabric."""
    lines = [line for change in recording.state.changes for line in change.lines]
    changed = [f"  {line.switch}: {' > '.join(line.path)}" for line in lines]
    vnis = ", ".join(f"{table} {vni}" for table, vni in recording.state.vnis)
    return "\n".join((*compare(recording).misses, f"  VNIs: {vnis}", *changed))
