"""An inventory as a containerlab topology with start-up configs, and such a file as both runners read it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from fabric import platforms
from fabric.compiler.configs import day0
from fabric.errors import InputError, Problem
from fabric.files import read_text
from fabric.intent.cabling import Cable
from fabric.intent.inventory import Inventory
from fabric.lab import recabling
from fabric.model.device import Port

# labs/Dockerfile builds it, for Linux switches and for hosts.
IMAGE = "fabctl-lab:latest"
KEYS = "keys"
SUFFIX = ".clab.yml"
FIRST_PORT = 22001
_HOST = {"kind": "linux", "network-mode": "none", "cmd": "sleep infinity"}


@dataclass(frozen=True, slots=True)
class Topology:
    """A containerlab topology file: its nodes with their settings, and the links between them."""

    path: Path
    name: str
    nodes: dict[str, dict[str, Any]]
    links: list[tuple[Port, Port]]

    def ssh_port(self, node: str) -> int | None:
        """Return the loopback port that leads to a node's SSH server. Only a switch has one."""
        published = self.nodes[node].get("ports")
        return int(published[0].split(":")[1]) if published else None

    @property
    def switches(self) -> list[str]:
        """The nodes that are switches."""
        return [node for node in self.nodes if self.ssh_port(node)]


def read(path: Path) -> Topology:
    """Read a topology file that fabctl wrote."""
    document = yaml.safe_load(read_text(path))
    ends = ([Port(*end.split(":")) for end in link["endpoints"]] for link in document["topology"]["links"])
    return Topology(path, document["name"], document["topology"]["nodes"], [(one, other) for one, other in ends])


def name_of(inventory: Inventory) -> str:
    """Return the lab's name: that of the inventory's folder, in the characters that containerlab takes."""
    return re.sub(r"[^a-z0-9]+", "-", inventory.root.resolve().name.lower()).strip("-") or "fabric"


def host_interfaces(inventory: Inventory) -> dict[Cable, str]:
    """Name the host's end of each cable `eth1`, `eth2` and so on, as a NIC's own name may be too long for Linux."""
    names = {}
    for nics in inventory.cabling.hosts.values():
        for number, cable in enumerate(chain.from_iterable(nic.cables for nic in nics), 1):
            names[cable] = f"eth{number}"
    return names


def files(inventory: Inventory, ssh_ports: Iterable[int] = range(FIRST_PORT, 65536)) -> dict[str, str]:
    """Return the text of each file of a lab, by its path in the lab's folder, with the topology first.

    Every switch boots with an underlay, and with its host ports parked.
    """
    if problems := list(_lacking(inventory)):
        raise InputError(*problems)
    inventory = recabling.recabled(inventory, moved := recabling.moves(inventory))
    written: dict[str, str] = {}
    nodes: dict[str, dict[str, Any]] = {}
    boots = day0(inventory, everywhere=True)
    for name, port in zip(inventory.switches, ssh_ports, strict=False):
        node, folder = platforms.get(inventory.switches[name].platform).lab_node(boots[name].config), f"nodes/{name}"
        written |= {f"{folder}/{file}": text for file, text in node.files.items()}
        nodes[name] = {key: _placed(value, folder) for key, value in node.settings.items()}
        if node.password is None:
            nodes[name].setdefault("binds", []).append(f"{KEYS}:/keys:ro")
        nodes[name]["ports"] = [f"127.0.0.1:{port}:22"]
    nodes |= {host: dict(_HOST) for host, nics in inventory.cabling.hosts.items() if nics}

    def end(port: Port) -> str:
        return f"{port.device}:{platforms.get(inventory.switches[port.device].platform).lab_port(port.name)}"

    links = [[end(one), end(other)] for one, other in inventory.cabling.links]
    links += ([f"{cable.host}:{name}", end(cable.end)] for cable, name in host_interfaces(inventory).items())
    topology = {"kinds": {"linux": {"image": IMAGE}}, "nodes": nodes, "links": [{"endpoints": link} for link in links]}
    name = name_of(inventory)
    text = yaml.safe_dump({"name": name, "topology": topology}, sort_keys=False, default_flow_style=None, width=120)
    notes = ["Written by `fabctl lab`. Change the inventory, not this file."]
    notes += (f"{old} is {new.name} here." for old, new in moved.items())
    return {f"{name}{SUFFIX}": "".join(f"# {note}\n" for note in notes) + text, **written}


def _placed(value: str | list[str], folder: str) -> str | list[str]:
    return value.format(files=folder) if isinstance(value, str) else [item.format(files=folder) for item in value]


def _lacking(inventory: Inventory) -> Iterator[Problem]:
    problem = inventory.document.problem
    for name, switch in inventory.switches.items():
        for key in ("asn", "router_id"):
            if getattr(switch, key) is None:
                cause = f"{name} has no {key}, and a lab builds its underlay"
                yield problem(("devices", name), cause, f"add its {key}")
    for name in inventory.read_only:
        cause = f"fabctl only reads {name}, and cannot build its config for a lab"
        yield problem(("devices", name), cause, "make the lab from a copy of the inventory without it and its links")
    if len(inventory.switches) > 1 and not inventory.cabling.links:
        remedy = "add the links to cabling.csv, as rows whose host is a switch"
        yield problem(("devices",), "a lab needs the links between the switches", remedy)
