"""Each topology that we write, against containerlab's rules for the names of ports.

The rules are those of srl-labs/containerlab at 39ff2b7. As there, no pattern is anchored at its start.
"""

import re
import shutil
from collections import defaultdict

import pytest
import yaml

import fabric
from fabric import platforms
from fabric.lab import life, topology
from fabric.model.device import Port
from tests.lab_tools.test_lab_files import stand_ins  # noqa: F401
from tests.support.site import ROOT, Site

# nodes/nvidia_cumulusvx/cumulusvx.go and nodes/vr_n9kv/vr-n9kv.go
ALIASES = {"nvidia_cumulusvx": r"swp(\d+)", "cisco_n9kv": r"(?:Ethernet|Et)\s?1/(\d+)"}
# The NICs that vrnetlab's launchers give these, in the smallest that we found.
NICS = {"nvidia_cumulusvx": 16, "cisco_n9kv": 129}
# nodes/vr_node.go and nodes/ceos/ceos.go
OF_A_VM, OF_CEOS = r"eth([1-9]\d*)$", r"eth[1-9][\w.]*$|et[1-9][\w.]*$"
INVENTORIES = sorted(path.parent for top in ("inventories", "labs") for path in (ROOT / top).glob("*/fabric.yaml"))
# A plain port, two lanes of one, a high one, one of another module, and a bond whose members are not listed.
AWKWARD = {
    "eos": ["Ethernet1", "Ethernet2/1", "Ethernet2/2", "Ethernet64", "Ethernet3/1/1", "Port-Channel7"],
    "linux": ["swp1", "swp2s0", "swp2s1", "swp64", "enP5p1s0", "bond7"],
    "nvue": ["swp1", "swp2s0", "swp2s1", "swp64", "swp3s7", "bond7"],
    "nxos": ["Ethernet1/1", "Ethernet1/2/1", "Ethernet1/2/2", "Ethernet1/200", "Ethernet2/1", "port-channel7"],
}


def interface_of(node, port):
    """What containerlab makes of a port, or None if it refuses the name or the VM has no such NIC."""
    kind = node["kind"]
    if kind in ALIASES:
        found = re.search(OF_A_VM, port) or re.search(ALIASES[kind], port)
        return f"eth{found[1]}" if found and 1 <= int(found[1]) <= NICS[kind] else None
    if kind == "arista_ceos":
        accepted = re.search(OF_CEOS, port)
    else:
        # nodes/linux/linux.go
        accepted = kind == "linux" and (port != "eth0" or node.get("network-mode") == "none")
    # links/link.go: any other name is only an alias of the interface.
    return port if accepted and len(port) <= 15 and not re.search("[ /]", port) else None


def refused(text):
    """The ends of links that containerlab would not wire as they are written."""
    document, ends = yaml.safe_load(text)["topology"], defaultdict(list)
    for link in document["links"]:
        for end in link["endpoints"]:
            node, port = end.split(":")
            ends[node, interface_of(document["nodes"][node], port)].append(end)
    return [end for (_, interface), same in ends.items() if interface is None or len(same) > 1 for end in same]


def written(folder):
    return next(iter(topology.files(fabric.load(folder).inventory).values()))


@pytest.mark.parametrize(
    ("kind", "ports"),
    [
        ("nvidia_cumulusvx", ["swp1s0", "swp1s1"]),
        ("nvidia_cumulusvx", ["swp64", "pf0hpf_if"]),
        ("cisco_n9kv", ["eth1/1", "Ethernet2/1"]),
        ("arista_ceos", ["Port-Channel1", "eth1/1"]),
        ("linux", ["eth0", "a-name-too-long-for-linux"]),
    ],
)
def test_the_rules_refuse_what_containerlab_does(kind, ports):
    ends = [f"a:{port}" for port in ports]

    assert (
        refused(yaml.safe_dump({"topology": {"nodes": {"a": {"kind": kind}}, "links": [{"endpoints": ends}]}})) == ends
    )


@pytest.mark.parametrize("folder", INVENTORIES, ids=lambda folder: folder.name)
def test_the_topology_of_each_example(folder):
    assert refused(written(folder)) == []


def awkward(folder, platform):
    site = Site(folder)
    site.write(
        "fabric.yaml", f"platform: {platform}\ndriver: twin\ndevices:\n  leaf1: {{asn: 1, router_id: 10.0.0.1}}\n"
    )
    rows = (f"h{number},eth0,front,leaf1,{port}\n" for number, port in enumerate(AWKWARD[platform]))
    site.write("cabling.csv", "host,nic,role,device,port\n" + "".join(rows))
    site.write("tenants/acme.yaml", "hosts: h[0-5]\n")
    return site


def test_every_platform_has_its_awkward_ports():
    assert set(AWKWARD) == {name for name in platforms.names() if platforms.parser(name).kind == "switch"}


@pytest.mark.parametrize("platform", AWKWARD)
def test_breakouts_modules_and_bonds_on_each_platform(tmp_path, platform):
    text = written(awkward(tmp_path, platform).root)

    assert (refused(text), len(yaml.safe_load(text)["topology"]["links"])) == ([], 6)


@pytest.mark.slow
@pytest.mark.usefixtures("stand_ins")
@pytest.mark.parametrize("example", ["spectrum", "nxos"])
def test_the_labs_inventory_names_the_ports_that_the_lab_has(tmp_path, monkeypatch, example):
    if example in AWKWARD:
        site = awkward(tmp_path / "site", example)
    else:
        skipped = shutil.ignore_patterns(".fabctl")
        site = Site(shutil.copytree(ROOT / "inventories" / example, tmp_path / "site", ignore=skipped))
    site.push()
    cabling = site.read("cabling.csv")
    monkeypatch.setattr(life.keys, "answers", lambda port: True)
    monkeypatch.setattr(life.containerlab.Containerlab, "check", lambda runner: None)

    assert site.run("lab", "up").exit_code == 0

    folder = life.folder_of(site.root)
    lab, wired = fabric.load(folder), topology.read(next(folder.glob("*.clab.yml")))
    platform = platforms.get(lab.inventory.settings.platform)
    ends = [cable.end for nic in lab.inventory.cabling.nics() for cable in nic.cables]
    ends += (end for link in lab.inventory.cabling.links for end in link)
    assert {Port(end.device, platform.lab_port(end.name)) for end in ends} == {
        end for link in wired.links for end in link if end.device in wired.switches
    }
    assert (lab.lock.held, lab.lock.retiring) == (lab.stored.held, ())
    assert site.read("cabling.csv") == cabling
