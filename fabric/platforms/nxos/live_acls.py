"""`show access-lists summary`, which tells where an ACL is configured from where it is active."""

import re
from collections.abc import Mapping

from fabric.model import facts as f
from fabric.model.ip import FAMILIES
from fabric.platforms.common.installed_acls import AclSummary, InstalledAcl
from fabric.platforms.nxos.names import NAMES

FILE, COMMAND = "show_access-lists_summary.txt", "show access-lists summary"
LINKS_FILE, LINKS_COMMAND = "show_interface_brief.txt", "show interface brief"

_HEADER = re.compile(r"(IPV4|IPV6|[A-Z]+) ACL (\S+)")
_SECTION = re.compile(r"(Configured|Active) on interfaces:")
_PLACE = re.compile(r"(\S+) - (ingress|egress) \([A-Za-z ]+\)")
# The status comes after a different number of columns for each kind of interface, and before all free text.
_LINK = re.compile(r"^([A-Za-z-]+[0-9][0-9/.]*) +(?:\S+ +){0,3}?(up|down)\b", re.MULTILINE)
_FAMILIES = {"IPV4": 4, "IPV6": 6}
_DIRECTIONS: dict[str, f.Direction] = {"ingress": "in", "egress": "out"}


def summary_file(answer: str) -> str:
    """Returns the lines of the ACL summary that are compared. Only those go into a snapshot."""
    rows = map(str.strip, answer.splitlines())
    return "".join(f"{row}\n" for row in rows if any(form.fullmatch(row) for form in (_HEADER, _SECTION, _PLACE)))


def links_file(answer: str) -> str:
    """Returns each interface and its status from `show interface brief`, without the descriptions."""
    return "".join(f"{name} {status}\n" for name, status in _LINK.findall(answer))


def listing(show: Mapping[str, str]) -> AclSummary:
    """Reads where each ACL is configured and where it is active. A line that is not understood makes no ACL active."""
    found = AclSummary()
    if FILE not in show:
        return found
    found.files = dict.fromkeys(FAMILIES, FILE)
    family, name, attachments = None, "", found.configured
    for row in map(str.strip, show[FILE].splitlines()):
        if header := _HEADER.fullmatch(row):
            family, name, attachments = _FAMILIES.get(header[1]), header[2], found.configured
            found.answered.update(FAMILIES)
        elif section := _SECTION.fullmatch(row):
            attachments = found.active if section[1] == "Active" else found.configured
        elif family and (place := _PLACE.fullmatch(row)):
            attachments.add(InstalledAcl(family, name, NAMES.in_live_state(place[1]), _DIRECTIONS[place[2]]))
    found.down = {
        NAMES.in_live_state(link) for link, status in _LINK.findall(show.get(LINKS_FILE, "")) if status == "down"
    }
    return found
