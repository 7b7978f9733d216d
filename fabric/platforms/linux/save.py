"""Saving the kernel's state in ifupdown2's files, so that a reboot or an `ifreload -a` comes to the same.

Two stanzas for one interface undo each other, so each is edited where it stands, and keeps the lines that are
not ours.
"""

import re
from dataclasses import replace

from fabric.platforms.linux import stanzas
from fabric.platforms.linux.state import L3MDEV_ACCEPT, LAST_METRIC, KernelLink, State

MAIN_FILE = "/etc/network/interfaces"
_ON_A_PORT = r"address|vrf|link-down|bridge-(?:access|vids|pvid|allow-untagged)|post-up bridge vlan"
_ON_A_PORT += r"|(?:pre-|post-)?up ip link set .*\b(?:master|group)"
_ON_A_PORT += r"|pre-up nft 'add table netdev fabctl-\S+"
_ON_A_PORT += r"|post-up (?:.*fabctl-relay[46-]\S+|ip address replace 127\.0\.0\.1/32)"
_OURS = {
    "loopback": re.compile(
        rf"post-up (?:sysctl -qw {L3MDEV_ACCEPT}=|nft 'add table inet fabctl;"
        r"|ip link add name \S+ (?:type vrf table \d+|.* gbp) 2>/dev/null \|\| true$"
        rf"|ip -[46] route replace unreachable \S+/0 table \d+ metric {LAST_METRIC}$)"
    ),
    "port": re.compile(rf"(?:{_ON_A_PORT}|netmask) "),
    "logical": re.compile(
        rf"(?:{_ON_A_PORT}|mtu|hwaddress|vrf-table|vlan-\S+|vxlan-(?:id|port|local-tunnelip|remoteip|learning)"
        r"|bridge-(?:ports|stp|vlan-aware|learning)|link-type|pre-up sysctl -qew) "
    ),
}
_TOP = ("auto", "iface", "vlan", "source", "source-directory", "mapping")
_GENERATED = re.compile(r"^\s*(?:%|<%)|^\s*(?:auto|iface) [^#\n]*(?:\$\{|\[)", re.MULTILINE)


def check(files: dict[str, str]) -> None:
    """Raise ValueError if one of ifupdown2's files has a template or a range, which cannot be edited in place."""
    for path, text in files.items():
        if _GENERATED.search(text):
            raise ValueError(
                f"{path} has a template or a range of interfaces, which fabctl cannot edit; write them out"
            )


def edited(files: dict[str, str], old: State, new: State) -> dict[str, str]:
    """Return the files that must change for the switch to boot into `new`, with their new text."""
    texts = {MAIN_FILE: ""} | files
    # Only the guards of tenants' VRFs are saved: those that have or had a VNI's bridge, or were saved before.
    links = [*old.links.values(), *new.links.values()]
    tenants = {link.master for link in links if link.name.startswith("brvni")}
    tenants |= set(re.findall(r"post-up ip link add name (\S+) type vrf", "".join(files.values())))
    vrfs = {str(link.number) for link in new.of_kind("vrf") if link.name in tenants}
    saved = replace(new, routes={route: source for route, source in new.routes.items() if route.table in vrfs})
    for name in old.links.keys() - new.links.keys():
        texts = {path: _rewrite(text, name, None, []) for path, text in texts.items()}
    for link in sorted(new.links.values(), key=stanzas.position):
        was = old.links.get(link.name)
        if was is None or link.name == "lo" or [*stanzas.attributes(old, was)] != [*stanzas.attributes(new, link)]:
            _store(texts, link, list(stanzas.attributes(saved, link)), was is not None and was.mtu != link.mtu)
    return {path: text for path, text in texts.items() if text != files.get(path)}


def _store(texts: dict[str, str], link: KernelLink, attributes: list[str], resized: bool) -> None:
    ours = _OURS.get("port" if link.kind == "bond" else link.kind, _OURS["logical"])
    if resized:
        ours = re.compile(f"mtu |{ours.pattern}")
    lines = [line for line in attributes if ours.match(line)]
    homes = [path for path, text in texts.items() if re.search(rf"(?m)^\s*iface\s+{re.escape(link.name)}(?!\S)", text)]
    for path in homes:
        texts[path] = _rewrite(texts[path], link.name, ours, lines if path == homes[0] else [])
    if not homes:
        # ifupdown2 would reset the MTU of a port whose stanza has none.
        whole = lines if link.name == "lo" else attributes
        texts[MAIN_FILE] = texts[MAIN_FILE].rstrip("\n") + "\n\n" + stanzas.stanza(link.name, whole)[:-1]
    elif not any(re.search(rf"(?m)^\s*auto\b.*\s{re.escape(link.name)}(?!\S)", text) for text in texts.values()):
        texts[homes[0]] = texts[homes[0]].rstrip("\n") + f"\n\nauto {link.name}\n"


def _spelled(words: list[str]) -> str:
    """ifupdown2 takes `_` for `-` in an attribute's name."""
    return " ".join([*(word.replace("_", "-") for word in words[:1]), *words[1:]])


def _rewrite(text: str, name: str, ours: re.Pattern[str] | None, lines: list[str]) -> str:
    """Put `lines` in place of ours in the interface's stanza. With no pattern, take the interface out whole."""
    rows: list[str] = []
    inside = dropping = False
    for row in text.splitlines():
        words = row.split()
        continued = dropping
        dropping = False
        if words and (words[0] in _TOP or words[0].startswith("allow-")):
            inside = words[:2] == ["iface", name]
            if ours is None and words[0] == "auto" and name in words:
                if len(words) > 2:
                    rows.append(" ".join(word for word in words if word != name))
            elif ours or not inside:
                rows.append(row)
                if inside:
                    rows += (stanzas.INDENT + line for line in lines)
                    lines = []
        elif inside and (continued or (ours.match(_spelled(words)) if ours else not row.startswith("#"))):
            dropping = row.endswith("\\")
        else:
            rows.append(row)
    return "".join(f"{row}\n" for row in rows) if rows != text.splitlines() else text
