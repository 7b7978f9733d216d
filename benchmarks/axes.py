"""Inputs that grow along one axis. Each function writes one of a given size into a new folder."""

import json

PORTS = 32


def _write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text if isinstance(text, str) else json.dumps(text, indent=1))


def _octets(number):
    return f"{number // 256}.{number % 256}"


def partitions(folder, count):
    """Each has 8 ports of its own, and the same 32 storage ports."""
    lines = ["Default=0x7fff : ALL=limited, SELF=full ;"]
    storage = [f"{0x2C90300000000 + port:#018x}=full" for port in range(32)]
    for number in range(count):
        own = [f"{0x2C90400000000 + 8 * number + port:#018x}=limited" for port in range(8)]
        lines.append(f"t{number}={number + 256:#06x}, ipoib :\n  " + ",\n  ".join(own + storage) + " ;")
    _write(folder, {"partitions.conf": "\n".join(lines) + "\n"})


# EOS configs


def _eos_vrf(name, number, subnet, port, imports=()):
    targets = "".join(f"      route-target import evpn 1:{other}\n" for other in (number, *imports))
    return f"""vrf instance {name}
interface Ethernet{port}
   no switchport
   vrf {name}
   ip address {subnet}.1/24
interface Vxlan1
   vxlan vrf {name} vni {5000 + number}
ip routing vrf {name}
router bgp 65001
   vrf {name}
      rd 1:{number}
{targets}      route-target export evpn 1:{number}
      redistribute connected
"""


def _eos_fabric(bodies):
    """A spine, and a leaf for each of these pieces of config."""
    head = "service routing protocols model multi-agent\nip routing\n"
    peering = """interface {port}
   no switchport
   ip address {own}/31
router bgp {asn}
   neighbor {peer} remote-as {other}
   neighbor {peer} send-community
   address-family evpn
      neighbor {peer} activate
"""
    files, spine = {}, [head]
    for leaf, body in enumerate(bodies):
        down, up = (f"100.{_octets(16384 + leaf)}.{end}" for end in (0, 1))
        spine.append(peering.format(port=f"Ethernet{leaf + 1}", own=down, peer=up, asn=65000, other=65001))
        uplink = peering.format(port="Ethernet49", own=up, peer=down, asn=65001, other=65000)
        vtep = f"interface Loopback0\n   ip address 172.31.{_octets(leaf + 1)}/32\n"
        vtep += "interface Vxlan1\n   vxlan source-interface Loopback0\n"
        files[f"leaf{leaf}.cfg"] = f"{head}{uplink}{vtep}{body}end\n"
    return files | {"spine.cfg": "".join(spine) + "end\n"}


def red_and_blue(leaves, more):
    """Both VRFs have a subnet of their own on each leaf. `more` gives a leaf's further lines."""
    bodies = []
    for leaf in range(leaves):
        red, blue = (f"10.{_octets(first + leaf)}" for first in (0, 32768))
        bodies.append(_eos_vrf("red", 1, red, 1) + _eos_vrf("blue", 2, blue, 2) + more(leaf))
    return _eos_fabric(bodies)


def listed_routes(folder, count):
    """Static routes, and a prefix list with an entry for each."""
    prefixes = [f"172.16.{_octets(number)}/32" for number in range(count)]
    lines = [f"ip route vrf red {prefix} Ethernet1 10.0.0.1" for prefix in prefixes]
    lines += ["ip prefix-list L", *(f"   seq {seq} permit {prefix}" for seq, prefix in enumerate(prefixes, 1))]
    lines += ["route-map M permit 10", "   match ip address prefix-list L"]
    lines += ["router bgp 65001", "   vrf red", "      redistribute static route-map M", ""]
    _write(folder, red_and_blue(2, lambda leaf: "" if leaf else "\n".join(lines)))


LEAK_ALL = "route-map M permit 10\nrouter general\n   vrf red\n      leak routes source-vrf blue subscribe-policy M\n"


def leaking(folder, leaves):
    """Each leaf leaks all of blue into red."""
    _write(folder, red_and_blue(leaves, lambda _: LEAK_ALL))


def ospf_to_partner(leaf):
    return f"""interface Ethernet3
   no switchport
   vrf red
   ip address 172.20.{_octets(leaf)}/31
   ip ospf area 0
router ospf 1 vrf red
"""


def igp_pairs(folder, leaves):
    """The leaves run OSPF in red, two by two."""
    _write(folder, red_and_blue(leaves, ospf_to_partner))


REEXPORT = """router bgp 65001
   address-family evpn
      neighbor default next-hop-self received-evpn-routes route-type ip-prefix
"""


def reexporting(folder, leaves):
    """Each leaf is an EVPN gateway."""
    _write(folder, red_and_blue(leaves, lambda _: REEXPORT))


def policy_entries(folder, count):
    """Tenants of two VRFs that use one service, each with a hypervisor and a finding that is accepted."""
    bodies = [_eos_vrf("shared", 1, "10.255.0", 1, range(2, 2 * count + 2, 2))]
    policy = {"format": 1, "tenants": {}, "hypervisors": [], "accepted": []}
    for number in range(1, count + 1):
        prod = _eos_vrf(f"prod{number}", 2 * number, f"10.{_octets(2 * number)}", 1, [1, 2 * number + 1])
        dev = _eos_vrf(f"dev{number}", 2 * number + 1, f"10.{_octets(2 * number + 1)}", 2, [2 * number])
        bodies.append(prod + dev + "interface Ethernet3\n   switchport mode trunk\n")
        policy["tenants"][f"t{number}"] = [f"prod{number}", f"dev{number}"]
        policy["hypervisors"].append(f"leaf{number}:Ethernet3")
        finding = {"rule": "leak", "from": f"t{number}", "to": f"t{number % count + 1}"}
        policy["accepted"].append(finding | {"reason": "a migration", "until": "2099-01-01"})
    policy["services"] = {"shared": {"users": list(policy["tenants"]), "prefixes": ["10.255.0.0/24"]}}
    _write(folder, _eos_fabric(bodies) | {"policy.yaml": policy})


# Inventories


def _inventory(folder, hosts, owners, platform="eos", per_leaf=8):
    """`hosts` have one NIC each. The service's host and the firewall are on a leaf of their own."""
    port = "swp" if platform == "nvue" else "Ethernet"
    rows = ["host,nic,role,device,port", f"nfs1,eth0,front,leaf0,{port}1", f"fw1,eth0,gateway,leaf0,{port}2"]
    for number, host in enumerate(hosts):
        rows.append(f"{host},eth0,front,leaf{number // per_leaf + 1},{port}{number % per_leaf + 1}")
    devices = {"spine1": {"role": "spine", "asn": 65000, "router_id": "10.0.0.1"}}
    for leaf in range((len(hosts) - 1) // per_leaf + 2):
        devices[f"leaf{leaf}"] = {"asn": 4200000001 + leaf, "router_id": f"10.1.{_octets(leaf + 1)}"}
        rows.append(f"spine1,{port}{leaf + 1},uplink,leaf{leaf},{port}{PORTS + 1}")
    settings = {"format": 1, "platform": platform, "driver": "twin", "devices": devices}
    _write(folder, {"fabric.yaml": settings, "cabling.csv": "\n".join(rows) + "\n"} | owners)


def _tenants(folder, count, more, service=None):
    """Tenants of one host each. `more` gives the rest of each one's file."""
    owners = {f"tenants/t{number}.yaml": {"hosts": f"h{number}"} | more(number) for number in range(count)}
    if service:
        owners["services/nfs.yaml"] = service
    _inventory(folder, [f"h{number}" for number in range(count)], owners)


SERVICE = {"hosts": "nfs1", "ports": {"tcp": 2049}, "accepted": {"by": "us", "reason": "It is read-only."}}


def interleaved_groups(folder, count):
    halves = (",".join(map(str, range(first, count, 2))) for first in (0, 1))
    groups = {name: {"hosts": f"h[{half}]"} for name, half in zip(("even", "odd"), halves, strict=True)}
    tenant = {"hosts": f"h[0-{count - 1}]", "groups": groups, "allow": [{"from": "even", "to": "odd", "tcp": 22}]}
    _inventory(folder, [f"h{number}" for number in range(count)], {"tenants/a.yaml": tenant}, per_leaf=PORTS)


def local_service(folder, leaves):
    """One tenant has routed ports on all leaves, and each leaf has a small tenant too. All use the service."""
    hosts, owners = [], {"services/nfs.yaml": SERVICE}
    for leaf in range(leaves):
        hosts += [*(f"big{3 * leaf + number}" for number in range(3)), f"h{leaf}"]
        owners[f"tenants/t{leaf}.yaml"] = {"hosts": f"h{leaf}", "uses": "nfs"}
    networks = {"front": {"nics": "front", "attach": "routed"}}
    owners["tenants/big.yaml"] = {"hosts": f"big[0-{3 * leaves - 1}]", "networks": networks, "uses": "nfs"}
    _inventory(folder, hosts, owners, "nvue", per_leaf=4)


def local_peers(folder, leaves):
    """Two tenants have routed ports on all leaves, and are peers."""
    hosts, owners = [], {}
    for number in range(2 * leaves):
        hosts += f"a{number}", f"b{number}"
    for own, name in enumerate("ab"):
        tenant = {"hosts": f"{name}[0-{2 * leaves - 1}]", "networks": {"front": {"nics": "front", "attach": "routed"}}}
        owners[f"tenants/t{own}.yaml"] = tenant | _peers([1 - own])
    _inventory(folder, hosts, owners, "nvue", per_leaf=4)


def service_users(folder, count):
    _tenants(folder, count, lambda _: {"uses": "nfs"}, SERVICE)


def _peers(numbers):
    return {"peers": {f"t{number}": {"ours": ["front"], "theirs": ["front"]} for number in numbers}}


def ring_of_peers(folder, count):
    _tenants(folder, count, lambda number: _peers([(number - 1) % count, (number + 1) % count]))


def hub_of_peers(folder, count):
    _tenants(folder, count, lambda number: _peers([0] if number else range(1, count)))


def gateway_sessions(folder, count):
    """Each tenant uses the service too, so what lies behind its gateway must not overlap another's prefixes."""
    gateway = {"hosts": "fw1", "bgp": {"asn": 64999}, "accept": ["default", "192.168.0.0/16"], "announce": ["front"]}
    _tenants(folder, count, lambda _: {"gateways": {"office": gateway}, "uses": "nfs"}, SERVICE)


def host_sessions(folder, count):
    def speaking(number):
        host_bgp = {"asn": 64600, "accept": [f"172.{_octets(4096 + number)}.0/28"]}
        return {"networks": {"front": {"nics": "front", "host_bgp": host_bgp}}}

    _tenants(folder, count, speaking)


def relays(folder, count):
    relaying = {"networks": {"front": {"nics": "front", "dhcp_relay": "nfs"}}}
    _tenants(folder, count, lambda _: relaying, SERVICE | {"dhcp": True})


# One router with many VRFs, for the platforms that are only read


def junos(folder, count):
    lines = ["version 23.4R2.13", "system host-name edge"]
    for number in range(1, count + 1):
        unit, instance = f"interfaces et-0/0/{number} unit 0", f"routing-instances v{number}"
        lines += [f"{unit} family inet address 10.{_octets(number)}.1/24"]
        lines += [f"{instance} instance-type vrf", f"{instance} interface et-0/0/{number}.0"]
        lines += [f"{instance} route-distinguisher 1:{number}", f"{instance} vrf-import P{number}"]
        lines += [
            f"{instance} vrf-target target:1:{number}",
            f"policy-options community c{number} members target:1:{number}",
        ]
        term = f"policy-options policy-statement P{number} term 1"
        lines += [f"{term} from community c{number}", f"{term} then accept"]
    _write(folder, {"edge.conf": "".join(f"set {line}\n" for line in lines)})


def ios(folder, count):
    sections = [
        f"""vrf definition v{number}
 rd 1:{number}
 address-family ipv4
  route-target export 1:{number}
  route-target import 1:{number}
 exit-address-family
interface GigabitEthernet{number // 48 + 1}/0/{number % 48 + 1}
 vrf forwarding v{number}
 ip address 10.{_octets(number)}.1 255.255.255.0
router bgp 65000
 address-family ipv4 vrf v{number}
  redistribute connected
 exit-address-family
"""
        for number in range(1, count + 1)
    ]
    head = "version 17.9\nhostname edge\nboot-start-marker\nboot-end-marker\n"
    _write(folder, {"edge.cfg": f"{head}{''.join(sections)}end\n"})


def ifupdown(folder, count):
    stanzas = [
        f"""auto v{number}
iface v{number}
    vrf-table auto
auto swp{number}
iface swp{number}
    bridge-access {number + 1}
auto vlan{number + 1}
iface vlan{number + 1}
    address 10.{_octets(number)}.1/24
    vlan-raw-device bridge
    vrf v{number}
"""
        for number in range(1, count + 1)
    ]
    bridge = "auto bridge\niface bridge\n    bridge-vlan-aware yes\n"
    bridge += f"    bridge-vids 2-{count + 1}\n    bridge-ports glob swp1-{count}\n"
    files = {"network/interfaces": bridge + "".join(stanzas), "frr/frr.conf": "hostname edge\n"}
    files["os-release"] = 'NAME="Cumulus Linux"\nID=cumulus-linux\n'
    _write(folder, {f"edge/etc/{name}": text for name, text in files.items()})
