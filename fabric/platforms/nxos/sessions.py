"""BGP sessions in a tenant's VRF, as the lines that state them. A neighbour with a prefix takes any peer in it."""

from fabric.model import facts as f
from fabric.model.device import Facts
from fabric.platforms.common import passwords
from fabric.platforms.common.config_tree import Line, Statement, discard, find, section
from fabric.platforms.common.grammar import HARMLESS
from fabric.platforms.common.syntax import asn_of, ip

BFD_FEATURE = "feature bfd"
_PASSWORD_RULES = ("peer_password", "peer_description")


def statements(fact: f.Neighbor, asn: int) -> list[Statement] | None:
    """Returns the lines of a session, or None for one that fabctl reads but never writes."""
    unusual = fact.interface or fact.local_as or fact.sends_default or fact.between_domains or fact.rewrites_asn
    if unusual or fact.vrf == f.DEFAULT_VRF or not fact.remote_as or not fact.families <= {"ipv4", "ipv6"}:
        return None
    path = _path(fact, asn)
    stated = [Statement(path, f"remote-as {fact.remote_as}")]
    if fact.bfd:
        stated += (Statement(path, "bfd"), Statement((), BFD_FEATURE))
    for family in sorted(fact.families):
        header = f"address-family {family} unicast"
        stated += (Statement((*path[:2], header)), Statement((*path, header)))
        stated += (Statement((*path, header), text) for text in _filters(fact, family))
    return stated


def spell(fact: f.Neighbor) -> str:
    """Returns a session as one line, for messages."""
    parts = [f"remote-as {fact.remote_as}"] if fact.remote_as else []
    if fact.bfd:
        parts.append("bfd")
    if fact.password_env:
        parts.append(f"password {passwords.placeholder(fact.password_env)}")
    for family in sorted(fact.families):
        parts += (f"address-family {family}", *_filters(fact, family))
    return " / ".join(("router bgp", *_path(fact, 0)[1:], ", ".join(parts)))


def _path(fact: f.Neighbor, asn: int) -> tuple[str, str, str]:
    return f"router bgp {asn}", f"vrf {fact.vrf}", f"neighbor {fact.address or fact.listen or fact.interface}"


def _filters(fact: f.Neighbor, family: str) -> list[str]:
    lines = [f"{use.kind} {use.name} {use.direction}" for use in fact.filters if use.family in (None, family)]
    return [*lines, f"maximum-prefix {fact.prefix_limit}"] if fact.prefix_limit else lines


def edit(root: Line, before: Facts, after: Facts) -> None:
    """Removes the sessions that go, and readies the section of each that comes or changes for its `statements`."""
    asn = asn_of(after)
    new = {_path(fact, asn): fact for fact in after if isinstance(fact, f.Neighbor) and fact not in before}
    old: dict[tuple[str, ...], f.Neighbor] = {}
    for fact, sources in before.items():
        if isinstance(fact, f.Neighbor) and fact not in after:
            header = " ".join(sources[0].text.split())
            old[*sources[0].parents, header] = fact
            if (*sources[0].parents, header) not in new:
                discard(find(root, *sources[0].parents), header)
    for path, fact in new.items():
        neighbor = section(root, *path)
        same_password = path in old and old[path].password_env == fact.password_env
        _clear(neighbor, fact, _PASSWORD_RULES if same_password else ())
        if fact.password_env and not same_password:
            discard(neighbor, *(line.text for line in neighbor.children if line.text.startswith("description ")))
            section(neighbor, f"description {passwords.description(fact.password_env)}")
            section(neighbor, f"password 0 {passwords.placeholder(fact.password_env)}")


def _clear(parent: Line, fact: f.Neighbor, kept_rules: tuple[str, ...]) -> None:
    """Removes the lines that state a fact. The operator's, such as timers, stay."""
    kept = []
    for line in parent.children:
        rule, fields = line.reading[:2] if line.reading else (HARMLESS, {})
        if rule == "family" and fields["family"] in fact.families:
            _clear(line, fact, ())
            kept.append(line)
        elif rule in (HARMLESS, *kept_rules):
            kept.append(line)
    parent.children[:] = kept


def stop_redirects(root: Line, before: Facts, after: Facts) -> None:
    """Turns ICMP redirects off toward each new BFD peer, as its echo packets would set them off."""
    peers = [fact for fact in after if isinstance(fact, f.Neighbor) and fact.bfd and fact not in before]
    addresses = [fact for fact in after if isinstance(fact, f.Address)] if peers else []
    for peer in peers:
        for local in addresses:
            far = peer.address or peer.listen
            if far is None or far.family != local.address.family or f.InVrf(local.interface, peer.vrf) not in after:
                continue
            on_link = peer.address and local.address.subnet(local.length).holds(peer.address)
            if on_link or (peer.listen and peer.listen.holds(local.address)):
                section(root, f"interface {local.interface}", f"no {ip(far.family)} redirects")
