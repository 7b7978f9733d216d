"""The files of one Linux device as one text, as `tail -v -n +1 FILE...` prints them, and what each file is for."""

import re
from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

HEADING = re.compile(r"^==> (.{1,500}) <==$", re.MULTILINE)


class Role(Enum):
    """What a file is for, which its name tells."""

    INTERFACES = auto()
    # The folder interfaces.d, or a file in it.
    SOURCED = auto()
    FRR = auto()
    RELEASE = auto()
    SYSCTL = auto()
    ACL = auto()
    # It can change how the device forwards, and is not modelled.
    UNMODELLED = auto()


_ROLES = {
    Role.SOURCED: r"interfaces\.d/[^/]*",
    Role.INTERFACES: r"interfaces",
    Role.FRR: r"(?:frr|[Qq]uagga)\.conf",
    Role.RELEASE: r"(?:os|lsb)-release",
    Role.SYSCTL: r"sysctl\.conf|sysctl\.d/[^/]+\.conf",
    Role.ACL: r"[^/]+\.rules",
    Role.UNMODELLED: r"(?:zebra|(?:bgp|ospf6?|isis|static|pbr|pim6?|rip|ripng|ldp|vrrp)d)\.conf"
    r"|rc\.local|nftables\.conf|[^/]+\.nft|rules\.v[46]"
    r"|if-(?:pre-)?up\.d/[^/]+|ifupdown2/policy\.d/[^/]+|[^/]+\.(?:intf|network|netdev)|netplan/[^/]+"
    # A script at the top of the folder.
    r"|(?<!/)[^/]+\.sh",
}


class File(NamedTuple):
    """One file of a bundle. `heading` is the number of the bundle's line that names it."""

    path: str
    heading: int
    text: str


def role(path: str) -> Role | None:
    """Return what a file is for, or None if it has no bearing on forwarding that its name shows."""
    if "udev/" in path:
        return None
    return next((kind for kind, name in _ROLES.items() if re.search(rf"(?:^|/)(?:{name})$", path)), None)


def join(files: Iterable[tuple[str, str]]) -> str:
    """Put paths and texts together. A line that looks like a heading is indented, and so is none."""
    return "\n".join(f"==> {path} <==\n" + HEADING.sub(r" \g<0>", text) for path, text in files)


def split(bundle: str) -> list[File]:
    """Take a bundle apart. What stands above the first heading is a file with no path."""
    above, *rest = HEADING.split(bundle)
    files, line = [File("", 0, above)], above.count("\n") + 1
    for index in range(0, len(rest), 2):
        path, text = rest[index : index + 2]
        # One line end belongs to this heading, and one to the next.
        files.append(File(path, line, text[1:] if index + 2 == len(rest) else text[1:-1]))
        line += text.count("\n")
    return files
