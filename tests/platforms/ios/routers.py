"""A small IOS-XE router with the VRFs red and blue, to plant faults in."""

from fabric.model.device import Capture
from fabric.platforms.ios import PARSER
from fabric.verifier import verdict
from tests.support.fabrics import indented

NUMBERS = {"red": 1, "blue": 2, "hub": 3}
HEAD = """Building configuration...

Current configuration : 1234 bytes
!
version 17.9
service timestamps log datetime msec
hostname {name}
boot-start-marker
boot-end-marker
"""
TAIL = "line con 0\n stopbits 1\nline vty 0 4\n login local\n!\nend\n"


def _vrf(vrf, number):
    return f"""vrf definition {vrf}
 rd 65000:{number}
 address-family ipv4
  route-target export 65000:{number}
  route-target import 65000:{number}
 exit-address-family
interface GigabitEthernet{number}
 vrf forwarding {vrf}
 ip address 10.{number}.0.1 255.255.255.0
 ipv6 address FD00:{number}::1/64
 negotiation auto
router bgp 65000
 address-family ipv4 vrf {vrf}
  redistribute connected
 exit-address-family
 address-family ipv6 vrf {vrf}
  redistribute connected
 exit-address-family
"""


def router(*lines, vrfs=("red", "blue"), name="edge"):
    """Each of the lines is in the notation of `indented`."""
    body = "".join(_vrf(vrf, NUMBERS[vrf]) for vrf in vrfs)
    return HEAD.format(name=name) + body + indented(lines).replace("   ", " ") + TAIL


def parse(text, name="edge"):
    return PARSER.parse(name, name, Capture(text))


def audit(*texts, others=()):
    return verdict.audit([*(parse(text, f"edge{number}") for number, text in enumerate(texts)), *others], {})


def paths(report):
    """The pairs between which packets or routes pass, with the plane."""
    failing = [finding for finding in report.findings if finding.verdict == "fail"]
    return {(finding.sender, finding.receiver, finding.plane) for finding in failing}
