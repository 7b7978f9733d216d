"""`show ip access-lists summary`. EOS commits an ACL that does not fit, may call it active, and only warns."""

import json
from collections.abc import Mapping
from typing import Any

from fabric.model import facts as f
from fabric.platforms.common.installed_acls import AclSummary, InstalledAcl

FILES = {4: "show_ip_access-lists_summary_json.txt", 6: "show_ipv6_access-lists_summary_json.txt"}
COMMANDS = {FILES[4]: "show ip access-lists summary", FILES[6]: "show ipv6 access-lists summary"}
LINKS_FILE, LINKS_COMMAND = "show_interfaces_description_json.txt", "show interfaces description"

_OVERFLOW = "Not all ACLs are programmed"
_UNSUPPORTED = "notFullySupportedByHardware"
_DIRECTIONS: dict[str, f.Direction] = {"Ingress": "in", "Egress": "out"}
_KEPT = (
    "name",
    _UNSUPPORTED,
    "configuredIngressIntfs",
    "configuredEgressIntfs",
    "activeIngressIntfs",
    "activeEgressIntfs",
)
_DOWN = ("down", "lowerLayerDown", "notPresent")


def _overflows(summary: dict[str, Any]) -> bool:
    return _OVERFLOW in str(summary.get("warnings"))


def summary_file(answer: dict[str, Any]) -> str:
    """Reduce the switch's ACL summary to what is compared, for a snapshot."""
    kept: dict[str, Any] = {"warnings": [_OVERFLOW]} if _overflows(answer) else {}
    if "aclList" in answer:
        kept["aclList"] = []
        for acl in answer["aclList"]:
            kept["aclList"].append({key: acl[key] for key in _KEPT if key in acl})
    return json.dumps(kept)


def links_file(answer: dict[str, Any]) -> str:
    """Reduce `show interfaces description` to the state of each link. The descriptions are free text."""
    links = answer.get("interfaceDescriptions", {})
    states = {name: {"lineProtocolStatus": link.get("lineProtocolStatus")} for name, link in links.items()}
    return json.dumps({"interfaceDescriptions": states})


def listing(show: Mapping[str, str]) -> AclSummary:
    """Read the ACL summaries of a snapshot. A file that is not as EOS prints it raises one of `reader.MALFORMED`."""
    found = AclSummary()
    for family, file in FILES.items():
        if file in show:
            found.files[family] = file
            _read_summary(found, family, json.loads(show[file]))
    if LINKS_FILE in show:
        links = json.loads(show[LINKS_FILE])["interfaceDescriptions"]
        found.down = {name for name, link in links.items() if link["lineProtocolStatus"] in _DOWN}
    return found


def _read_summary(found: AclSummary, family: int, summary: dict[str, Any]) -> None:
    if "aclList" not in summary:
        return
    found.answered.add(family)
    if _overflows(summary):
        found.overflowed.add(family)
    for acl in summary["aclList"]:
        if acl.get(_UNSUPPORTED):
            found.unsupported.add((family, acl["name"]))
        for state, attachments in (("configured", found.configured), ("active", found.active)):
            for way, direction in _DIRECTIONS.items():
                for interface in acl.get(f"{state}{way}Intfs", ()):
                    attachments.add(InstalledAcl(family, acl["name"], interface["name"], direction))
