"""A host port's ACLs and its tag, as one nftables table on the port's own hooks, which see bridged and routed packets.

Each ACL is a chain of its name, and a rule's number is ten times its place. The table is replaced in one transaction.
"""

import re
import shlex
from collections.abc import Iterable, Iterator

from fabric.model import facts as f
from fabric.model import packets as p
from fabric.model.device import Source
from fabric.model.ip import parse_prefix
from fabric.model.packets import Flow, Interval

Table = dict[f.Fact, Source]
PREFIX = "fabctl-"
IP = {4: "ip", 6: "ip6"}
HOOKS: dict[f.Direction, str] = {"in": "ingress", "out": "egress"}
# The kernel takes one tag off before the hook. A second would hide the packet from both ACLs.
STACKED = ("meta protocol 8021q drop", "meta protocol 8021ad drop")
_REPLIES = "tcp flags rst,ack"
_ACL = re.compile(r"fabctl\.[\w.-]+\.(?:in|out)([46])", re.ASCII)


def family_of(chain: str) -> int:
    """Return the IP version that an ACL's chain is for. A chain that is not fabctl's raises ValueError."""
    if not (ours := _ACL.fullmatch(chain)):
        raise ValueError(f"the chain {chain} is not fabctl's")
    return int(ours[1])


def removal(port: str) -> str:
    """Return the command that deletes a port's table."""
    return f"nft delete table netdev {PREFIX}{port}"


def command(port: str, facts: Iterable[f.Fact]) -> str:
    """Return the command that replaces a port's table with one that has these ACL rules, bindings and tag."""
    facts = list(facts)
    bindings = sorted((fact for fact in facts if isinstance(fact, f.AclBinding)), key=lambda binding: binding.family)
    chains: dict[str, list[str]] = {binding.name: [] for binding in bindings}
    for rule in sorted((fact for fact in facts if isinstance(fact, f.AclRule)), key=lambda rule: rule.sequence):
        rows = chains.setdefault(rule.name, [])
        if rule.flow:
            rows.append(text(rule.permit, rule.flow))
    chains = dict(sorted(chains.items()))
    for direction, hook in HOOKS.items():
        rows = []
        if direction == "in":
            rows += (f"meta mark set {fact.tag}" for fact in facts if isinstance(fact, f.Tagged))
        for binding in bindings:
            if binding.direction == direction:
                rows.append(f"meta protocol {IP[binding.family]} goto {binding.name}")
        if not rows:
            continue
        if direction == "in":
            rows += STACKED
        chains[f"{direction}bound"] = [f'type filter hook {hook} device "{port}" priority 0', *rows]
    body = " ".join(_chain(name, rows) for name, rows in chains.items())
    table = f"netdev {PREFIX}{port}"
    return "nft " + shlex.quote(f"add table {table}; delete table {table}; table {table} {{ {body} }}")


def _chain(name: str, rows: list[str]) -> str:
    body = "".join(f"{row}; " for row in rows)
    return f"chain {name} {{ {body}}};"


def text(permit: bool, flow: Flow) -> str:
    """Return an ACL rule as nftables spells it."""
    return " ".join((*_matches(flow), "accept" if permit else "drop"))


def _matches(flow: Flow) -> Iterator[str]:
    if flow.tag is not None:
        yield f"meta mark {flow.tag}"
    for key, prefix in (("saddr", flow.source), ("daddr", flow.destination)):
        if prefix.length:
            yield f"{IP[flow.family]} {key} {prefix}"
    protocol = next((word for word, number in p.PROTOCOLS.items() if number == flow.protocol), "")
    fields = (("sport", flow.source_ports), ("type" if protocol.startswith("icmp") else "dport", flow.ports))
    details = []
    for key, (first, last) in fields:
        if (first, last) != p.ANY_PORT:
            details.append(f"{protocol} {key} {first}" if first == last else f"{protocol} {key} {first}-{last}")
    if flow.replies:
        details.append(_REPLIES)
    if details:
        yield from details
    elif flow.protocol is not None:
        yield f"meta l4proto {flow.protocol}"


def read_command(script: str, source: Source) -> tuple[str, Table]:
    """Return the port and the facts of a script as `command` writes it. Any other raises ValueError."""
    whole = re.fullmatch(rf"add (table netdev {PREFIX}([\w.-]+)); delete \1; \1 \{{ (.*) \}}", script, re.ASCII)
    if whole is None:
        raise ValueError("not a table that fabctl knows")
    port, table = whole[2], Table()
    for name, body in re.findall(r"chain (\S+) \{ ([^{}]*)\};", whole[3]):
        for number, row in enumerate(filter(None, map(str.strip, body.split(";"))), 1):
            if fact := _fact(port, name, number, row):
                table[fact] = source._replace(text=row)
    if command(port, table) != f"nft {shlex.quote(script)}":
        raise ValueError("not a table as fabctl writes it")
    return port, table


def _fact(port: str, chain: str, number: int, row: str) -> f.Fact | None:
    match chain, row.split():
        case "inbound", ["meta", "mark", "set", tag]:
            return f.Tagged(port, int(tag))
        case "inbound" | "outbound", ["meta", "protocol", _, "goto", name]:
            return f.AclBinding(port, family_of(name), "in" if chain == "inbound" else "out", name)
        case "inbound" | "outbound", _:
            return None
    *words, verdict = row.split()
    flow = p.everything(family_of(chain))
    for start in range(0, len(words), 3):
        flow = _narrowed(flow, words[start : start + 3])
    return f.acl_rule(chain, 10 * number, verdict == "accept", flow)


def _narrowed(flow: Flow, words: list[str]) -> Flow:
    match words:
        case ["meta", "mark", tag]:
            return flow._replace(tag=int(tag))
        case ["meta", "l4proto", number]:
            return flow._replace(protocol=int(number))
        case [ip, "saddr" | "daddr" as key, prefix] if ip == IP[parse_prefix(prefix).family] == IP[flow.family]:
            side = parse_prefix(prefix)
            return flow._replace(source=side) if key == "saddr" else flow._replace(destination=side)
        case ["tcp", "flags", _]:
            return flow._replace(protocol=p.TCP, replies=True)
        case [protocol, "sport", ports] if protocol in p.PROTOCOLS:
            return flow._replace(protocol=p.PROTOCOLS[protocol], source_ports=_interval(ports))
        case [protocol, "dport" | "type", ports] if protocol in p.PROTOCOLS:
            return flow._replace(protocol=p.PROTOCOLS[protocol], ports=_interval(ports))
    raise ValueError(f"{' '.join(words)!r} is not a match that fabctl knows")


def _interval(word: str) -> Interval:
    first, _, last = word.partition("-")
    return int(first), int(last or first)
