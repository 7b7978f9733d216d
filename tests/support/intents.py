"""Seeded random inventories, with whatever their platform offers."""

import random
from copy import deepcopy

import yaml

from fabric import platforms
from fabric.errors import InputError
from tests.support.site import Site

BONDS = {"eos": "Port-Channel{}", "linux": "bond{}", "nvue": "bond{}", "nxos": "port-channel{}"}


def random_fabric(chance, folder, name):
    """Hosts with a frontend NIC, maybe bonded to an MLAG pair, and some backend and management NICs."""
    platform, bond = platforms.get(name), BONDS[name].format
    settings = {"posture": "enterprise", "platform": name, "driver": "twin"}
    leaves = [f"leaf{n}" for n in range(1, chance.randint(2, 4))]
    devices = {"spine": {"role": "spine", "asn": 65000, "router_id": "10.0.0.1"}}
    devices |= {name: {"asn": 65001 + n, "router_id": f"10.1.0.{n + 1}"} for n, name in enumerate(leaves)}
    rows, used = ["host,nic,role,device,port,bond"], {}

    def cable(host, nic, role, device, bond=""):
        used[device] = used.get(device, 0) + 1
        rows.append(f"{host},{nic},{role},{device},{platform.numbered_port(used[device])},{bond}")

    if paired := chance.random() < 0.5 and not platform.cannot("mlag", ""):
        for n, (name, peer) in enumerate((("ma", "mb"), ("mb", "ma"))):
            devices[name] = {"asn": 65100, "router_id": f"10.2.0.{n + 1}", "mlag_peer": peer}
        cable("mb", platform.numbered_port(60), "peer", "ma")
    hosts = [f"gpu{n}" for n in range(1, 11)]
    for number, host in enumerate(hosts, 1):
        if paired and chance.random() < 0.5:
            for device in ("ma", "mb"):
                cable(host, "bond0", "frontend", device, bond(number))
        elif platform.cannot("mlag", "") and chance.random() < 0.3:
            for device in [chance.choice(leaves)] * 2:
                cable(host, "bond0", "frontend", device, bond(number))
        elif not platform.cannot("multihoming", "") and len(leaves) > 1 and chance.random() < 0.4:
            for device in leaves[:2]:
                cable(host, "bond0", "frontend", device, bond(number))
        else:
            cable(host, "eth0", "frontend", chance.choice(leaves + ["ma"] * paired))
        for n in range(chance.randint(1, 2)):
            cable(host, f"rdma{n}", "backend", chance.choice(leaves))
        if chance.random() < 0.4:
            cable(host, "bmc", "bmc", chance.choice(leaves))
    for n in range(chance.randint(1, 2)):
        cable("fw", f"eth{n}", "gateway", chance.choice(leaves))
    for number, name in enumerate(list(devices)[1:], 1):
        cable("spine", platform.numbered_port(number), "uplink", name)
    site = Site(folder)
    site.write("fabric.yaml", yaml.safe_dump(settings | {"devices": devices}))
    site.write("cabling.csv", "\n".join(rows))
    chance.shuffle(hosts)
    return site, hosts


def random_owner(chance, hosts, services=None):
    def families():
        return chance.choice([{}, {}, {"ipv4": "none"}, {"ipv6": "none"}, {"ipv4": "/26", "ipv6": "/80"}])

    networks = {}
    if chance.random() < 0.7:
        networks["compute"] = {"nics": "backend", "attach": chance.choice(["routed", "bridged"]), **families()}
    if chance.random() < 0.7:
        networks["front"] = {"nics": "frontend", "tagged": chance.random() < 0.2, **families()}
        if chance.random() < 0.4:
            networks["nfs"] = {"nics": "frontend", "kind": "storage"}
    owner = {"hosts": hosts, "networks": networks}
    if services is not None:
        owner["uses"] = [name for name in services if chance.random() < 0.6]
        if chance.random() < 0.4:
            owner["gateway"] = "fw"
        if not owner["uses"] and "front" in networks:
            networks["front"]["ipv4"] = "192.168.0.0/24"
    return yaml.safe_dump(owner)


def random_site(seed, folder, platform):
    """An inventory with two tenants and up to two services, and the hosts that are left."""
    chance = random.Random(seed)
    site, hosts = random_fabric(chance, folder, platform)
    services = ["lake", "repo"][: 0 if platforms.get(platform).cannot("service", "") else chance.randint(0, 2)]
    for name in services:
        site.write(f"services/{name}.yaml", random_owner(chance, [hosts.pop()]))
    for name in ("m", "z"):
        site.write(
            f"tenants/{name}.yaml", random_owner(chance, [hosts.pop() for _ in range(chance.randint(1, 3))], services)
        )
    return chance, site, hosts, services


def reshuffle(chance, site, spare, services):
    """Both tenants get other hosts and other networks. Returns the design as it was."""
    old = site.load()
    hosts = spare + [host for name in ("m", "z") for host in old.inventory.owners[name].spec.hosts]
    chance.shuffle(hosts)
    for name in ("m", "z"):
        site.write(f"tenants/{name}.yaml", random_owner(chance, [hosts.pop(), hosts.pop()], services))
    return old


class RandomCloud:
    """Three tenants that share on purpose, on leaves of two platforms. `edit` changes one thing about one of them."""

    TENANTS = ("blue", "green", "red")

    def __init__(self, seed, folder, platform, other):
        self.chance, self.site = random.Random(seed), Site(folder)
        self.spare = self._cable(platform, other)
        terms = {"accepted": {"by": "operations", "reason": "It is read-only."}}
        lake = {"hosts": ["lake1"], "ports": {"tcp": [2049], "udp": [53]}, "networks": {"front": {"ipv4": "/29"}}}
        boot = {"hosts": ["boot1"], "ports": {"tcp": [80]}, "networks": {"front": {"ipv6": "none"}}, "dhcp": True}
        self.services = {"lake": lake | terms, "boot": boot | terms}
        self.tenants = {}
        for name in self.TENANTS:
            networks = {"front": {"ipv4": "/29"}, "api": {"nics": "front", "tagged": True}}
            networks["back"] = {"attach": self.chance.choice(["routed", "bridged"])}
            self.tenants[name] = {"hosts": [self.spare.pop(), self.spare.pop()], "networks": networks}
        if self.chance.random() < 0.5:
            self.site.write("provider.yaml", "staging: boot\n")
        self._write()
        for _ in range(8):
            self.edit()

    def _cable(self, platform, other):
        kinds = {"spine": platform, "leaf1": platform, "leaf2": platform, "leaf3": other, "rail": other}
        if own_fabric := self.chance.random() < 0.5:
            kinds["rspine"] = other
        devices = {}
        for number, (name, kind) in enumerate(kinds.items(), 1):
            devices[name] = {"platform": kind, "asn": 65000 + number, "router_id": f"10.0.0.{number}"}
            devices[name]["role"] = "spine" if "spine" in name else "leaf"
        rows, used = ["host,nic,role,device,port,bond"], dict.fromkeys(kinds, 0)

        def port(device):
            used[device] += 1
            return platforms.get(kinds[device]).numbered_port(used[device])

        def cable(host, nic, role, device, bond=""):
            rows.append(f"{host},{nic},{role},{device},{port(device)},{bond}")

        paired = self.chance.random() < 0.5 and not platforms.get(platform).cannot("mlag", "")
        if paired:
            devices["leaf1"]["mlag_peer"] = "leaf2"
            devices["leaf2"] |= {"mlag_peer": "leaf1", "asn": devices["leaf1"]["asn"]}
            cable("leaf2", port("leaf2"), "peer", "leaf1")
        hosts, leaves = [f"gpu{number}" for number in range(1, 13)], ["leaf1", "leaf2", "leaf3"]
        for number, host in enumerate(hosts, 1):
            if paired and number % 2:
                for leaf in leaves[:2]:
                    cable(host, "bond0", "front", leaf, BONDS[platform].format(number))
            else:
                cable(host, "eth0", "front", self.chance.choice(leaves))
            cable(host, "rdma0", "back", "rail")
            cable(host, "bmc", "bmc", "leaf3")
        for host in ("lake1", "lake2", "boot1", "fw1", "fw2", "dx"):
            cable(host, "eth0", "gateway" if host[0] in "fd" else "front", self.chance.choice(leaves))
        for leaf in (*leaves, "rail"):
            spine = "rspine" if own_fabric and leaf == "rail" else "spine"
            cable(spine, port(spine), "uplink", leaf)
        self.site.write("fabric.yaml", yaml.safe_dump({"driver": "twin", "devices": devices}))
        self.site.write("cabling.csv", "\n".join(rows))
        self.chance.shuffle(hosts)
        return hosts

    def _write(self):
        for folder, owners in (("tenants", self.tenants), ("services", self.services)):
            for name, owner in owners.items():
                self.site.write(f"{folder}/{name}.yaml", yaml.safe_dump(owner))

    def edit(self):
        """Makes one change that the schema takes, and returns the owners whose files it changed."""
        moves = [self._hosts, self._hosts, self._uses, self._peer, self._peer, self._gateway, self._gateway]
        moves += [self._host_bgp, self._relay, self._groups, self._service, self._family]
        while True:
            old = deepcopy((self.tenants, self.services, self.spare))
            self.chance.choice(moves)(self.chance.choice(self.TENANTS))
            self._write()
            owners, before = self.tenants | self.services, old[0] | old[1]
            if (changed := [name for name in owners if owners[name] != before[name]]) and self._loads():
                return changed
            self.tenants, self.services, self.spare = old

    def _loads(self):
        try:
            self.site.load()
        except InputError:
            return False
        return True

    def _some_networks(self):
        return sorted(self.chance.sample(["front", "api", "back"], self.chance.randint(1, 2)))

    def _network(self, name):
        return self.tenants[name]["networks"][self._some_networks()[0]]

    def _hosts(self, name):
        hosts = self.tenants[name]["hosts"]
        if len(hosts) > 2 and self.chance.random() < 0.5:
            self.spare.insert(0, hosts.pop())
        else:
            hosts += [self.spare.pop() for _ in self.spare[: self.chance.choice([1, 4])]]

    def _uses(self, name):
        _toggle(self.chance.choice([self.tenants[name], self._network(name)]), "uses", ["lake"])

    def _peer(self, name):
        other = self.chance.choice([tenant for tenant in self.TENANTS if tenant != name])
        ours, theirs = self._some_networks(), self._some_networks()
        near, far = (self.tenants[tenant].setdefault("peers", {}) for tenant in (name, other))
        if other in near and self.chance.random() < 0.5:
            del near[other], far[name]
        else:
            near[other], far[name] = {"ours": ours, "theirs": theirs}, {"ours": list(theirs), "theirs": list(ours)}

    def _gateway(self, name):
        office = {"hosts": "dx", "accept": [f"172.{20 + self.TENANTS.index(name)}.0.0/16"]}
        key, gateway = self.chance.choice([("office", office), ("internet", {"hosts": "fw[1-2]", "accept": "default"})])
        gateway["announce"] = self._some_networks()
        if self.chance.random() < 0.6:
            gateway["bgp"] = {"asn": 64999}
        gateways = self.tenants[name].setdefault("gateways", {})
        if gateways.pop(key, None) is None or self.chance.random() < 0.6:
            gateways[key] = gateway

    def _host_bgp(self, name):
        accept = [f"198.51.100.{16 * self.TENANTS.index(name)}/28"]
        _toggle(self._network(name), "host_bgp", {"asn": 64600, "accept": accept})

    def _relay(self, name):
        _toggle(self._network(name), "dhcp_relay", "boot")

    def _groups(self, name):
        _toggle(self.tenants[name], "groups", {"login": self.tenants[name]["hosts"][0]})

    def _service(self, _):
        lake = self.services["lake"]
        if self.chance.random() < 0.5:
            lake["hosts"] = ["lake1", "lake2"][: 3 - len(lake["hosts"])]
        else:
            _toggle(lake["ports"], "udp", [53])

    def _family(self, name):
        _toggle(self._network(name), "ipv6", "none")


def _toggle(section, key, value):
    if section.pop(key, None) is None:
        section[key] = value
