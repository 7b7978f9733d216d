"""A small cloud on twins of any one platform, which uses every way of sharing on purpose."""

from dataclasses import replace

from fabric import platforms
from fabric.collect.connect import Connector
from fabric.collect.parallel import silent
from fabric.verifier import verdict
from tests.support.site import Site

PLATFORMS = ["eos", "nxos", "nvue", "linux"]
FILES = {
    "tenants/acme.yaml": """\
hosts: gpu[1-2]
networks:
  front: {nics: front, dhcp_relay: boot, uses: models}
  k8s: {nics: front, tagged: true, host_bgp: {asn: 64600, accept: [198.51.100.0/28, "2001:db8:a::/64"]}}
  rails: {nics: back, attach: routed}
gateways:
  internet: {hosts: fw, bgp: {asn: 64999, bfd: true}, accept: default, announce: [front, k8s]}
  office: {hosts: dx, vlan: 310, ipv4: 169.254.10.0/31, bgp: {asn: 64512}, accept: [172.20.0.0/16], announce: [front]}
peers:
  globex: {ours: [front], theirs: [api]}
""",
    "tenants/globex.yaml": """\
hosts: gpu[3-4]
networks:
  front: {nics: front, uses: models, host_bgp: {asn: 64601, accept: [198.51.100.16/28]}}
  api: {nics: front, tagged: true}
gateways:
  internet: {hosts: fw, accept: default, announce: [front]}
peers:
  acme: {ours: [api], theirs: [front]}
""",
    "services/models.yaml": "hosts: nfs\nports: {tcp: 2049}\naccepted: {by: operations, reason: It is read-only.}\n",
    "services/boot.yaml": """\
hosts: pxe
networks: {front: {ipv6: none}}
dhcp: true
ports: {tcp: 80}
accepted: {by: operations, reason: It has only signed images.}
""",
    "provider.yaml": "staging: boot\n",
}
_DEVICES = """\
  spine1: {role: spine, asn: 65000, router_id: 10.0.0.1}
  leaf1: {asn: 65101, router_id: 10.1.0.1}
  leaf2: {asn: 65102, router_id: 10.1.0.2}
  rspine: {role: spine, asn: 65200, router_id: 10.2.0.1}
  rail: {asn: 65201, router_id: 10.3.0.1}
"""


def site(folder, platform):
    """Nothing is pushed yet."""
    port, made = platforms.get(platform).numbered_port, Site(folder)
    rows = ["host,nic,role,device,port,mac"]
    for number in range(1, 5):
        leaf = f"leaf{2 - number % 2}"
        rows.append(f"gpu{number},eth0,front,{leaf},{port(number)},02:00:00:00:00:0{number}")
        rows.append(f"gpu{number},rdma0,back,rail,{port(number)},")
        rows.append(f"gpu{number},bmc,bmc,{leaf},{port(number + 10)},")
    rows += [f"nfs,eth0,front,leaf1,{port(20)},", f"pxe,eth0,front,leaf2,{port(20)},"]
    rows += [f"fw,eth0,gateway,leaf1,{port(21)},", f"dx,eth0,gateway,leaf2,{port(21)},"]
    for number, (spine, leaf) in enumerate([("spine1", "leaf1"), ("spine1", "leaf2"), ("rspine", "rail")], 1):
        rows.append(f"{spine},{port(number)},uplink,{leaf},{port(30)},")
    made.write("cabling.csv", "\n".join(rows) + "\n")
    made.write("fabric.yaml", f"platform: {platform}\ndriver: twin\ndevices:\n{_DEVICES}")
    for file, text in FILES.items():
        made.write(file, text)
    return made


def devices_of(design):
    return [reading.parse() for reading in Connector(design.inventory).collect(silent)]


def judged(design, devices, change):
    """The report of the analysis alone, with no diff, once `change` has replaced each fact by a list of facts."""
    changed = []
    for device in devices:
        facts = {new: lines for fact, lines in device.facts.items() for new in change(device.name, fact)}
        changed.append(replace(device, facts=facts))
    assert [device.facts.keys() for device in changed] != [device.facts.keys() for device in devices]
    return verdict.verify(design, changed, diff=False)
