"""Auditing the small EOS fabric under a policy, and drafting one for it."""

from fabric.importer.policy import draft
from fabric.importer.policy.descriptions import named_switches
from fabric.model.device import Capture, Port
from fabric.policy import reading
from fabric.verifier import verdict
from tests.support import fabrics
from tests.support.site import EOS

THREE = ("red", "blue", "hub")
FUTURE = "2999-01-01"


def trunk(port="Ethernet10", vlans="10,20", more=""):
    return f"interface {port} > switchport mode trunk; switchport trunk allowed vlan {vlans}{more}"


def imports(leaf, vrf, *numbers):
    return f"router bgp 6500{leaf} > vrf {vrf} > " + "; ".join(f"route-target import evpn {n}:{n}" for n in numbers)


def handoff(vrf, port, bgp=False):
    """A subinterface of leaf1 in a VRF, with a default route or a session to a router that the snapshot lacks."""
    n = fabrics.NUMBERS[vrf]
    way_out = f"ip route vrf {vrf} 0.0.0.0/0 172.16.{n}.1"
    return [
        f"interface {port} > no switchport",
        f"interface {port}.10{n} > encapsulation dot1q vlan 10{n}; vrf {vrf}; ip address 172.16.{n}.0/31",
        f"router bgp 65001 > vrf {vrf} > neighbor 172.16.{n}.1 remote-as 64999" if bgp else way_out,
    ]


def access_switch(*lines):
    return ["hostname access", "vlan 10,20", *lines]


SERVICE = [imports(1, "red", 3), imports(1, "blue", 3), imports(1, "hub", 1, 2)]


def devices(texts, lldp=None):
    found = [EOS.parse(name, name, Capture(text)) for name, text in texts.items()]
    for device in found:
        device.neighbors += [(port, Port(*far)) for (name, port), far in (lldp or {}).items() if name == device.name]
    return found


def policy(text):
    return reading.read(f"format: 1\n{text}\n", "policy.yaml")


def under(text, texts, lldp=None):
    return verdict.audit(devices(texts, lldp), {}, policy(text))


def drafted(texts, lldp=None, start=None):
    """The text of a draft, and the verdict that reading that text back gives."""
    read = devices(texts, lldp)
    text, said = draft(read, named_switches(read, {name: Capture(text) for name, text in texts.items()}), (), start)
    report = verdict.audit(read, {}, reading.read(text, "draft.yaml"))
    assert errors(report) == errors(said)
    return text, report


def errors(report):
    return {(x.rule, x.sender, x.receiver, x.plane) for x in report.findings if x.severity == "error"}


def states(report):
    return [(entry.kind, entry.state) for entry in report.declarations]


def write(folder, texts, text=None):
    folder.mkdir(exist_ok=True)
    for name, config in texts.items():
        (folder / f"{name}.cfg").write_text(config)
    if text is not None:
        (folder / "policy.yaml").write_text(f"format: 1\n{text}\n")
    return folder
