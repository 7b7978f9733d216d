"""What a verdict on Ethernet takes on trust."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from fabric.findings.grounds import Assumption, Trust, sorted_names
from fabric.intent.design import Design
from fabric.intent.inventory import Owner
from fabric.model import facts as f
from fabric.model.device import Device
from fabric.planes.ethernet.intent import groups
from fabric.verifier.checks import Declared


def declared(owner: Owner) -> Iterator[Declared]:
    """Yields what a tenant's file declares of its gateway, guards and rules."""
    spec = groups.spec_of(owner)
    if spec.gateway:
        yield Trust.GATEWAY, (spec.gateway.host,), "gateway"
    for gateway in spec.gateways.values():
        yield Trust.GATEWAY, gateway.hosts, "gateways"
    for peer in spec.peers:
        yield Trust.PEER, (peer,), "peers"
    if spec.guards is False and groups.is_trusted_by_source(spec):
        yield Trust.NO_GUARDS, (), "guards"
    if spec.allow:
        yield Trust.ALLOW, (), "allow"


def of_intent(design: Design, switches: list[Device]) -> Iterator[Assumption]:
    """Yields what `verify` takes on trust besides. It sets only tenants against others, and not two other VRFs."""
    yield from _of_groups(design)
    vrfs: set[str] = set()
    for switch in switches:
        vrfs.update(fact.vrf for fact in switch.facts if isinstance(fact, f.Vrf))
    if len(vrfs - {f.DEFAULT_VRF, *(tenant.vrf for tenant in design.tenants.values())}) > 1:
        yield Assumption(Trust.OUTSIDERS)


def of_switches(switches: list[Device]) -> Iterator[Assumption]:
    """Yields what was not read of the switches, or what no manual says of them."""
    real = [switch for switch in switches if not switch.twin]
    concerned = {
        Trust.HOOKS: [switch for switch in switches if f.HooksUnread() in switch.facts],
        # NVUE shows only what was set through it, and the same switch has a shell too.
        Trust.KERNEL: [switch for switch in real if switch.platform in ("nvue", "ifupdown")],
        Trust.ACLS: list(filter(_has_unread_filters, switches)),
        Trust.PREFIX_LISTS: list(filter(_filters_by_family, switches)),
        Trust.TARGET_LISTS: list(filter(_strips_by_list, switches)),
        Trust.PROGRAMS: [switch for switch in real if switch.platform in ("linux", "nvue", "ifupdown")],
    }
    for kind, found in concerned.items():
        if found:
            yield Assumption(kind, sorted_names(switch.name for switch in found))
    if switches:
        yield Assumption(Trust.UNDERLAY)


def _of_groups(design: Design) -> Iterator[Assumption]:
    """What guards and groups rest on that no config shows."""
    found: dict[Trust, list[str]] = defaultdict(list)
    relaying: dict[str, list[str]] = defaultdict(list)
    switches = design.inventory.switches
    for name, tenant in design.tenants.items():
        policy = tenant.policy
        if policy.segmented:
            found[Trust.GROUPS].append(name)
        devices = chain.from_iterable(network.devices for network in tenant.networks)
        if policy.guarded and any(switches[device].platform != "linux" for device in devices):
            found[Trust.ACL_HEADERS].append(name)
        links = tenant.leaves_of([gateway.name for gateway in tenant.gateways if tenant.may_get_strays(gateway)])
        if any(switches[leaf].platform != "linux" for leaf in links):
            found[Trust.GATEWAY_ACL].append(name)
        for owner in {network.relay.owner for network in tenant.networks if network.relay} - {name}:
            relaying[owner].append(name)
        # On a VLAN, the sender's port cannot tell the outside from a neighbour that has such an address.
        if (tenant.gateways or tenant.partners) and not all(network.routed for network in tenant.networks):
            if policy.segmentation == "addresses":
                found[Trust.OUTBOUND_ACL].append(name)
            elif policy.segmentation == "contracts":
                found[Trust.UNLISTED].append(name)
    for kind, tenants in found.items():
        yield Assumption(kind, tenants=sorted_names(tenants))
    for service, tenants in sorted(relaying.items()):
        yield Assumption(Trust.DHCP, (service,), sorted_names(tenants))


def _filters_by_family(switch: Device) -> bool:
    """Whether routes of one family may meet a clause for the other, where no manual says what comes of that."""
    if switch.platform not in ("eos", "nxos"):
        return False
    listed: dict[str, set[str]] = defaultdict(set)
    families: set[str] = set()
    for fact in switch.facts:
        if isinstance(fact, f.Clause):
            listed[fact.name].update(match.kind for match in fact.matches if match.kind in ("ipv4", "ipv6"))
        elif isinstance(fact, f.Address):
            families.add(f"ipv{fact.address.family}")
    # On NX-OS the analysis relies on no map that has lists of one family alone.
    if f.IgnoresOtherFamily() in switch.facts:
        return any(len(kinds) > 1 for kinds in listed.values())
    return any(kinds and len(kinds | families) > 1 for kinds in listed.values())


def _strips_by_list(switch: Device) -> bool:
    """Whether a route map strips route targets with `set extcomm-list`, which no switch has been seen to do."""
    if switch.platform != "nxos":
        return False
    rewrites = chain.from_iterable(fact.rewrites for fact in switch.facts if isinstance(fact, f.Clause))
    return any(rewrite.kind == "no-targets" for rewrite in rewrites)


def _has_unread_filters(switch: Device) -> bool:
    """A twin has no hardware, and a Linux switch's config is read from its kernel."""
    if switch.twin or switch.platform == "linux":
        return False
    return any(
        isinstance(fact, f.Contract) or (isinstance(fact, f.AclBinding) and fact.family not in switch.acls_read)
        for fact in switch.facts
    )
