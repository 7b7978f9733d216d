"""Gateways with BGP, host BGP, peers, services with ports and relays: each limit that is taken away is found."""

from dataclasses import replace

import pytest

from fabric.model import facts as f
from fabric.model.ip import EVERYTHING, or_longer, parse_prefix
from fabric.verifier import verdict
from tests.support import cloud


@pytest.fixture(scope="module", params=cloud.PLATFORMS)
def pushed(request, tmp_path_factory):
    site = cloud.site(tmp_path_factory.mktemp("cloud"), request.param)
    site.push_once()
    design = site.load()
    return design, cloud.devices_of(design)


def test_a_healthy_cloud_passes_and_lists_what_it_trusts(pushed):
    report = verdict.verify(*pushed)

    assert [finding.message for finding in report.findings] == []
    assert {"gateway", "service", "accepted-risk", "peer", "dhcp"} <= {entry.kind for entry in report.assumptions}
    shared = report.matrices["ipv4"].shared
    assert shared.has("acme", "globex") and shared.has("globex", "models")
    assert not shared.has("acme", "boot") and not shared.has("acme", "provider")


def session(network, change):
    def of(_, fact):
        named = isinstance(fact, f.Neighbor) and any(f".acme.{network}." in use.name for use in fact.filters)
        return change(fact) if named else [fact]

    return of


def unfiltered(direction):
    return lambda peer: [replace(peer, filters=tuple(use for use in peer.filters if use.direction != direction))]


def anything_in(*names):
    def of(_, fact):
        if isinstance(fact, f.PrefixRule) and fact.name in names:
            return [replace(fact, span=or_longer(EVERYTHING[fact.span.prefix.family]))]
        return [fact]

    return of


def keeping_targets(_, fact):
    """Platforms strip targets by a `set`, or deny the routes that have any."""
    if not (isinstance(fact, f.Clause) and ".acme.k8s.in" in fact.name):
        return [fact]
    return [] if fact.matches and not fact.permit else [replace(fact, rewrites=())]


def unbound(text):
    return lambda _, fact: [] if isinstance(fact, f.AclBinding) and text(fact) else [fact]


def without(kind):
    return lambda _, fact: [] if isinstance(fact, kind) else [fact]


def any_port(_, fact):
    if isinstance(fact, f.AclRule) and fact.widest.ports == (2049, 2049):
        return [replace(fact, widest=fact.widest._replace(ports=(0, 65535)))]
    return [fact]


def office_reaches_more(_, fact):
    if isinstance(fact, f.AclRule) and fact.destination == parse_prefix("172.20.0.0/16"):
        return [replace(fact, permit=True)]
    return [fact]


FAULTS = {
    "no inbound filter on a gateway": (session("office", unfiltered("in")), "policy", "which `accept` does not list"),
    "no inbound filter on hosts": (session("k8s", unfiltered("in")), "policy", "which `accept` does not list"),
    "no outbound filter": (session("internet", unfiltered("out")), "policy", "which `announce` does not have"),
    "no prefix limit": (session("k8s", lambda peer: [replace(peer, prefix_limit=None)]), "policy", "more than 1000"),
    "a default is sent": (session("office", lambda peer: [replace(peer, sends_default=True)]), "policy", "announces"),
    "targets are kept": (keeping_targets, "policy", "keeps the route targets"),
    "no session": (session("office", lambda peer: []), "missing", "has no BGP session"),
    "a wide filter for a peer": (anything_in("fabctl.acme.partners"), "leak", "acme can deliver"),
    "a service is open on any port": (any_port, "policy", "can reach models"),
    "a service may call its users": (unbound(lambda acl: ".models." in acl.name), "policy", "more than answers"),
    "a gateway reaches all": (unbound(lambda acl: "310" in acl.interface), "policy", "more than the networks"),
    "a network reaches a gateway": (office_reaches_more, "policy", "from a network that it does not serve"),
    "no relay": (without(f.DhcpRelay), "missing", "does not relay DHCP"),
}


@pytest.mark.parametrize(("change", "rule", "text"), FAULTS.values(), ids=FAULTS)
def test_the_analysis_alone_finds(pushed, change, rule, text):
    report = cloud.judged(*pushed, change)

    told = [
        " ".join((found.message, *(line.note or "" for line in found.evidence)))
        for found in report.findings
        if found.rule == rule
    ]
    assert report.verdict == "fail"
    assert any(text in words for words in told), told


def test_a_relay_to_a_server_that_is_not_declared_is_no_pass(pushed):
    design, devices = pushed
    acme = design.tenants["acme"]
    networks = tuple(replace(network, relay=None) for network in acme.networks)
    undeclared = replace(design, tenants=design.tenants | {"acme": replace(acme, networks=networks)})

    report = verdict.verify(undeclared, devices, diff=False)

    assert [finding.rule for finding in report.findings if "relays DHCP" in finding.message] == ["external"]


def test_the_rails_carry_no_service_and_no_peer(pushed):
    design, devices = pushed
    (rail,) = (device for device in devices if device.name == "rail")
    own = {tenant.evpn.target for tenant in (design.tenants["acme"], design.tenants["globex"])}

    imports = [fact for fact in rail.facts if isinstance(fact, f.RouteTarget) and fact.instance == ("vrf", "acme")]

    assert {fact.value for fact in imports} == {design.tenants["acme"].evpn.target} < own
    assert not any(isinstance(fact, f.LocalLeak) for fact in rail.facts)
    assert f.Vrf("models") not in rail.facts


@pytest.mark.slow
@pytest.mark.parametrize("platform", cloud.PLATFORMS)
def test_a_peering_ends_by_a_push_of_both(tmp_path, platform):
    site = cloud.site(tmp_path, platform)
    site.push_once()
    for name in ("acme", "globex"):
        site.write(f"tenants/{name}.yaml", site.read(f"tenants/{name}.yaml").partition("peers:")[0])

    outcome = site.push("acme", "globex")

    report = verdict.verify(site.load(), outcome.devices)
    assert report.verdict == "pass"
    assert not report.matrices["ipv4"].shared.has("acme", "globex")
