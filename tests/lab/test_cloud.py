"""`labs/cloud` by packets: real FRR on the leaves, the gateway and the hosts, and DHCP through real relays.

It has a guest of its own. The tests run in order, and each goes on from where the last left the lab.
"""

import json
import shutil
from itertools import permutations
from pathlib import Path

import pytest

from fabric.lab import life, probe, programs
from fabric.lab.hosts import Hosts
from fabric.lab.runner import LabError
from fabric.lab.waiting import wait_until
from tests.conftest import require
from tests.lab.running import RunningLab
from tests.support.site import ROOT, Site, rules

pytestmark = pytest.mark.guest

TRIALS = Path(__file__).with_name("trials.py").read_text()
BEYOND = {"ipv4": "203.0.113.1", "ipv6": "2001:db8::1"}
# One that the hosts of acme announce.
BALANCED = "198.51.100.1"
PORTS = (("tcp", 2049), ("tcp", 22), ("udp", 2049))
# Inside what each may announce. Once these have arrived, so has all that was sent before them.
LAST_WORDS = {"fw1": "203.0.113.128/25", "gpu1": "198.51.100.8/29"}


class Cloud(RunningLab):
    def __init__(self, root):
        super().__init__(root)
        self.push()
        self.design = self.load()
        self.hosts = Hosts(self.design)
        self.job = probe.job_for(self.design, self.hosts, self.pids, [])
        self.probed = self.run("lab", "probe", "--wait", 90, "--json")
        behind = {"fw1": BEYOND.values(), "gpu2": [BALANCED]}
        for host, addresses in behind.items():
            self.on_host(host, "ip link set lo up", *(f"ip address replace {address} dev lo" for address in addresses))

    def on_host(self, host, *commands):
        return self.runner.run("\n".join(f"nsenter -t {self.pids[host]} -n {command}" for command in commands))

    def end(self, host, network):
        return next(n for n, end in enumerate(self.hosts.ends) if (end.nic.host, end.network.name) == (host, network))

    def address(self, host, network):
        return self.hosts.ends[self.end(host, network)].addresses["ipv4"]

    def wrong(self, trials):
        """Try each of them, and list those that did not go as their value says."""
        predicted = [number for number, arrives in enumerate(trials.values()) if arrives]
        job = self.job | {"trials": list(trials), "predicted": predicted, "wait": 40}
        delivered = set(probe.run_agent(self.runner, job, TRIALS))
        return [trial for number, (trial, arrives) in enumerate(trials.items()) if arrives != (number in delivered)]

    def routes(self):
        """The prefixes that BGP has put into each VRF of each leaf, but for those of single hosts."""
        found = set()
        for leaf in self.leaves:
            names = {row["table"]: row["name"] for row in json.loads(self.on_host(leaf, "ip -j vrf show"))}
            shown = self.on_host(leaf, *(f"ip -{family} -j route show table all proto bgp" for family in (4, 6)))
            for row in (row for listing in shown.splitlines() for row in json.loads(listing)):
                if "table" in row and ("/" in row["dst"] or row["dst"] == "default"):
                    found.add((leaf, names[int(row["table"])], row["dst"]))
        return found


@pytest.fixture(scope="module")
def cloud(request, tmp_path_factory):
    environment = pytest.MonkeyPatch()
    request.addfinalizer(environment.undo)
    environment.setenv("LAB_BGP_PASSWORD", "only-in-this-lab")
    given = request.config.getoption("--cloud-lab")
    ignored = shutil.ignore_patterns(".fabctl")
    site = Site(given or shutil.copytree(ROOT / "labs/cloud", tmp_path_factory.mktemp("lab") / "cloud", ignore=ignored))
    if not given:
        try:
            life.up(site.load().inventory, None, print)
        except LabError as error:
            require(False, str(error))
        request.addfinalizer(lambda: life.down(site.root))
    running = Cloud(life.folder_of(site.root))
    request.addfinalizer(running.close)
    return running


def is_declared(one, other, protocol, port):
    """What the tenants' files say, written out again by hand."""
    ends = (one.owner, one.network.name), (other.owner, other.network.name)
    if one.owner == other.owner or set(ends) == {("acme", "front"), ("globex", "api")}:
        return True
    return ends[0] in (("acme", "front"), ("initech", "front")) and (other.owner, protocol, port) == (
        "store",
        "tcp",
        2049,
    )


def all_trials(cloud):
    """Between all NICs, to and from beyond the gateway, and between users of the service with a forged source."""
    trials, ends, gateway = {}, cloud.hosts.ends, cloud.end("fw1", "internet")
    for (first, one), (second, other) in permutations(enumerate(ends), 2):
        families = one.addresses.keys() & other.addresses.keys() if one.nic.host != other.nic.host else ()
        for family in families:
            source = BEYOND[family] if first == gateway else one.addresses[family]
            destination = BEYOND[family] if second == gateway else other.addresses[family]
            for protocol, port in PORTS:
                trial = first, second, family, protocol, source, 0, destination, port
                trials[trial] = is_declared(one, other, protocol, port)
    trials[gateway, cloud.end("gpu2", "front"), "ipv4", "tcp", BEYOND["ipv4"], 0, BALANCED, 443] = True
    user, other_user, service = ("gpu1", "front"), ("gpu5", "front"), ("nas1", "data")
    for sender, posing_as in ((user, service), (service, user)):
        places = cloud.end(*sender), cloud.end(*other_user)
        trials[*places, "ipv4", "udp", cloud.address(*posing_as), 2049, cloud.address(*other_user), 40000] = False
    return trials


def test_hosts_get_their_leases_and_sessions(cloud):
    result = json.loads(cloud.probed.stdout)

    leased = {trial["nic"] for trial in result["trials"] if "lease" in trial["what"]}
    peered = {trial["nic"].partition(":")[0] for trial in result["trials"] if "BGP" in trial["what"]}
    assert (leased, peered) == ({"gpu1:eth0", "gpu2:eth0", "gpu3:eth0", "gpu5:eth0"}, {"fw1", "gpu1", "gpu2"})
    assert [trial for trial in result["trials"] if not trial["ok"]] == []
    assert result["ok"], [path for path in result["paths"] if not path["agrees"]]


def test_a_host_reaches_what_is_declared_and_nothing_else(cloud):
    assert cloud.wrong(all_trials(cloud)) == []


REPLIES = """
def reply(mark):
    head = bytes([2, 1, 6, 0]) + bytes(6) + b"\\x80\\0" + bytes(12) + socket.inet_aton(job["relay"]) + bytes(16)
    link = job["link"].encode()
    options = bytes([99, 130, 83, 99, 53, 1, 2, 82, len(link) + 2, 1, len(link)]) + link + b"\\xff"
    return head + mark.encode().ljust(192, b"\\0") + options.ljust(80, b"\\0")

with inside(job["hosts"]["gpu1"]["pid"]):
    listener = udp_socket("ipv4", "eth1", 68)
for host, address in job["senders"]:
    with inside(job["hosts"][host]["pid"]):
        udp_socket("ipv4", "eth1", 0).sendto(reply(host), (address, 67))
heard = set()
while select.select([listener], [], [], 2 if "nas1" in heard else 20)[0]:
    heard.add(listener.recv(2048)[44:108].rstrip(b"\\0").decode())
print(json.dumps(sorted(heard)))
"""


def test_the_relay_passes_on_only_what_comes_from_the_servers_side(cloud):
    relay_vlan = cloud.network("store", "dhcp-relay")
    relay = str(relay_vlan.leaf_addresses["leaf1"][0])
    senders = [("nas1", relay)]
    for host, network in (("gpu3", "api"), ("gpu5", "front")):
        gateway = cloud.hosts.ends[cloud.end(host, network)].gateways["ipv4"]
        senders += ((host, address) for address in (gateway, relay, cloud.address("nas1", "data")))
    link = f"vlan{cloud.network('acme', 'front').vlans['leaf1']}"

    heard = probe.run_agent(cloud.runner, cloud.job | {"senders": senders, "relay": relay, "link": link}, REPLIES)

    assert heard == ["nas1"]


def announce_too_much(cloud, host, network):
    """Have a router announce defaults and others' prefixes, all with initech's route target."""
    end = cloud.hosts.ends[cloud.end(host, network)]
    others = [("initech", "front"), ("globex", "db"), ("globex", "api"), ("store", "data")]
    prefixes = [str(prefix) for owner, name in others for prefix in cloud.network(owner, name).subnets()]
    # Half of the peer's network would win over the whole.
    prefixes += ("0.0.0.0/0", "::/0", f"{cloud.address('gpu3', 'api').rpartition('.')[0]}.0/25", LAST_WORDS[host])
    vtysh = f"vtysh --vty_socket {programs.folder_of(host)}"
    lines = ["route-map FORGE permit 10", f"set extcommunity rt {cloud.tenant('initech').evpn.target}", "exit"]
    for number in range(2):
        lines += (f"ip prefix-list out{number} permit any", f"ipv6 prefix-list out{number} permit any")
    lines.append(f"router bgp {end.network.bgp.asn}")
    for prefix in prefixes:
        lines += (f"address-family ipv{6 if ':' in prefix else 4} unicast", f"network {prefix} route-map FORGE", "exit")
    cloud.runner.run(f"{vtysh} -c configure " + " ".join(f"-c '{line}'" for line in lines) + " >&2")


def test_nothing_moves_when_the_peer_and_a_host_announce_too_much(cloud):
    before = cloud.routes()
    allowed = {(leaf, "acme", prefix) for leaf in cloud.leaves for prefix in LAST_WORDS.values()}

    announce_too_much(cloud, "fw1", "internet")
    announce_too_much(cloud, "gpu1", "front")

    assert wait_until(lambda: allowed <= cloud.routes(), every=1, seconds=90)
    assert cloud.wrong(all_trials(cloud)) == []
    assert cloud.routes() == before | allowed
    assert cloud.verify().verdict == "pass"


def test_without_its_filter_the_peer_moves_routes_and_verify_fails(cloud):
    peer = cloud.address("fw1", "internet")
    lines = ["router bgp 65102 vrf acme", "address-family ipv4 unicast"]
    lines.append(f"no neighbor {peer} route-map fabctl.acme.internet.in4 in")
    moved = {("leaf1", "acme", "default"), ("leaf1", "initech", "default")}

    cloud.on("leaf2", "vtysh -c configure " + " ".join(f"-c '{line}'" for line in lines))

    assert wait_until(lambda: moved <= cloud.routes(), every=1, seconds=90), moved - cloud.routes()
    report = cloud.verify()
    assert (report.verdict, "policy" in rules(report)) == ("fail", True)
