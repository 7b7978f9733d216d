"""What can move a packet besides links and routes: filters, IPsec, labels, multicast and forwarding entries."""

import json
from collections.abc import Iterable
from itertools import chain
from typing import Any

from fabric.model.device import LiveFlood, Outage
from fabric.model.ip import parse_ip
from fabric.platforms.common.dhcp_relay import Relay
from fabric.platforms.linux import commands, nft_json, relays
from fabric.platforms.linux.kernel import ShowFiles
from fabric.platforms.linux.links import Links
from fabric.platforms.linux.state import KernelTableRoute, State

# A filter hangs on a hook, a qdisc or a class, and `tc` lists only those of the one that it is asked for.
_TC = r"""tc qdisc | awk '$2 != "noqueue" {print $5}' | sort -u | while read -r dev; do
  parents=$({ tc qdisc show dev "$dev"; tc class show dev "$dev"; } | awk '$3 !~ /^0?:/ {print "parent", $3}')
  hooks=$(printf '%s\n' '' ingress egress "$parents" | sed "s/^/filter show dev $dev /")
  if [ -n "$(echo "$hooks" | tc -force -batch - 2>/dev/null)" ]; then echo "tc filter on $dev"; fi
done"""
_LEGACY = r"""for kind in ip ip6; do
  list=/proc/net/${kind}_tables_names
  if [ -e $list ]; then sed "s/^/legacy ${kind}tables table /" $list; fi
done
if [ -e /proc/modules ]; then awk '/^ebtable_(broute|nat) / {print "legacy module", $1}' /proc/modules; fi"""
# A kernel that lacks one of these refuses the question, and then holds nothing of the kind. The filters of a
# qevent, which mirror what a queue drops, hang on no device, and only bpftool lists the programs of tcx.
_OTHER_PATHS = r"""tc qdisc | awk '/ qevent / {print "tc qevent on", $5}'
ip -o xfrm policy 2>/dev/null | awk '/dir (out|fwd)/ {print "IPsec policy from", $2, "to", $4}'
ip -M route 2>/dev/null | awk '/^[0-9]/ {print "MPLS route for label", $1}'
for family in 4 6; do
  ip -$family mroute show table all 2>/dev/null | awk '/Oifs:/ {print "multicast route", $1}'
done
bridge -d mdb 2>/dev/null | awk '/ dst / {print "multicast forwarding entry on", $2}'
bpftool net show 2>/dev/null | awk '$2 ~ /^tcx/ {sub(/[(].*/, "", $1); print "BPF program on", $1}'"""
# The JSON of `nft` 1.0 shows neither that a table is dormant nor, in every release, a hook's device.
# In a pipe a failure of `nft` would go unseen, and a dormant table with it.
_PORT_TABLES = r"""listed=$(nft list ruleset netdev)
printf '%s\n' "$listed" | tr -d '"{};' | awk '$1 == "table" {table = $3}
  table !~ /^fabctl-/ {next}
  $1 == "flags" && /dormant/ {print "dormant", table}
  $3 == "hook" && !($5 == "device" && "fabctl-" $6 == table) {print table, "is on another port"}'"""
COMMANDS = {
    "fdb.json": "bridge -j fdb",
    "neigh.json": "ip -j neigh show nud noarp nud permanent",
    "nft.json": "nft -j list ruleset",
    # Older releases leave out of the JSON that a table is dormant.
    "nft-fabctl.txt": f"nft -s list table {commands.FILTER_TABLE} 2>/dev/null || true",
    "hooks.txt": f"command -v tc >/dev/null\n{_TC}\n{_LEGACY}\n{_OTHER_PATHS}\n{_PORT_TABLES}",
}
# Those of a tunnel's forwarding entry that leave it with the device's own port, underlay and source VNI.
_FDB_KEYS = {"mac", "ifname", "dst", "vni", "vlan", "master", "flags", "state", "used", "updated", "protocol"}
# Statements that only look at a packet, or stop it.
_HARMLESS = {
    *("match", "counter", "log", "limit", "quota", "ct count", "last", "meter", "set", "vmap", "comment"),
    *("accept", "drop", "reject", "continue", "return", "jump", "goto"),
}


def is_filtered(files: ShowFiles) -> bool:
    """Return whether the table `inet fabctl` is installed exactly as fabctl writes it."""
    rows = [" ".join(row.split()) for row in files.text("nft-fabctl.txt").splitlines() if row.strip()]
    expected = [f"table {commands.FILTER_TABLE} {{"]
    for name, rules in commands.FILTER_CHAINS.items():
        expected += (f"chain {name} {{", *rules, "}")
    return rows == [*expected, "}"]


def read_port_tables(files: ShowFiles, state: State) -> None:
    """Fill in `state.tables` from the nftables tables that fabctl keeps for ports."""
    dormant = [row.split()[-1] for row in files.text("hooks.txt").splitlines() if row.startswith("dormant ")]
    state.tables = nft_json.read(files, dormant)


def read_relays(files: ShowFiles, state: State) -> list[Relay]:
    """Fill in `state.relays`, and return others' DHCP relays. A snapshot need not list any."""
    if relays.FILE not in files.show:
        return []
    listing = files.text(relays.FILE)
    return relays.read(state, listing, files.source(""))


def check_relay_filters(files: ShowFiles, state: State) -> None:
    """Report each relay of fabctl's that runs without the nftables table that keeps forged replies from it."""
    items = json.loads(files.text("nft.json"))["nftables"] if state.relays and "nft.json" in files.show else []
    dropping = {(rule["table"], rule["chain"]) for item in items if (rule := item.get("rule"))}
    for relay in state.relays:
        table = relays.table_of(relay)
        if table and not {(table, "prerouting"), (table, "forward")} <= dropping:
            files.refuse(f"the DHCP relay of {relay.interface} runs without the rules of nft ip {table}")


def read(files: ShowFiles, links: Links) -> None:
    """Report others' nftables rules and hooks that could move a packet, and add the tunnels' forwarding entries."""
    for item in json.loads(files.text("nft.json"))["nftables"]:
        if (rule := item.get("rule")) and not nft_json.is_ours(rule):
            _read_rule(files, rule)
    for hook in files.text("hooks.txt").splitlines():
        if hook and not hook.startswith("dormant "):
            files.refuse(hook)
    _read_forwarding(files, links)


def _read_forwarding(files: ShowFiles, links: Links) -> None:
    seen = set()
    bridged = links.vlan_of_vni.keys() - links.routed_vnis.keys()
    for row in files.rows("fdb.json", may_be_empty=True):
        link = links.links.get(row["ifname"])
        if not (link and link.kind == "vxlan" and link.number and row.keys() & {"dst", "nhid"}):
            continue
        vtep, vni = row.get("dst"), int(row.get("vni", link.number))
        text = f"{link.name} sends {row['mac']} to {vtep} with VNI {vni}"
        unknown_keys = row.keys() - _FDB_KEYS
        # The analysis follows an entry from one VLAN to another. Any other VNI may be a VRF's at the far end.
        if unknown_keys or (vni != link.number and not {vni, link.number} <= bridged):
            files.refuse(text)
        if not unknown_keys and (link.name, vtep, vni) not in seen:
            seen.add((link.name, vtep, vni))
            vlan = links.vlan_of_vni.get(link.number)
            files.device.floods.append(LiveFlood(vlan, parse_ip(row["dst"]), vni, files.source(text)))


def find_outages(files: ShowFiles, state: State, links: Links, learned: Iterable[KernelTableRoute]) -> None:
    """Add an outage for each route over an L3 VNI whose next hop lacks its neighbour or forwarding entry.

    FRR 8.4 loses them when a route target changes.
    """
    if "neigh.json" not in files.show:
        return
    tunnels = {link.number: link.name for link in state.of_kind("vxlan")}
    placed = {(row["ifname"], row["mac"]) for row in files.rows("fdb.json", may_be_empty=True) if "dst" in row}
    macs = {(row["dev"], parse_ip(row["dst"])): row.get("lladdr") for row in files.rows("neigh.json", True)}
    hops = chain.from_iterable(route.hops for route in learned)
    for device, gateway, _ in dict.fromkeys(hops):
        tunnel = tunnels.get(links.routed_vni_of.get(device, 0))
        if gateway and tunnel and (tunnel, macs.get((device, gateway))) not in placed:
            source = files.source(f"{device} has routes via {gateway}, and no neighbour or forwarding entry for it")
            remedy = f"on {source.device}, run `ip link set {tunnel} down; sleep 1; ip link set {tunnel} up`"
            files.device.outages.append(Outage(links.vrf_of(device), remedy, source))


def _read_rule(files: ShowFiles, rule: dict[str, Any]) -> None:
    if acting := sorted(set(chain.from_iterable(rule["expr"])) - _HARMLESS):
        files.refuse(f"nft {rule['family']} {rule['table']} {rule['chain']}: {', '.join(acting)}")
