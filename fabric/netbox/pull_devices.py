"""From NetBox's devices to the entries of `fabric.yaml`. None is ever removed."""

from collections.abc import Collection
from typing import Any

import netaddr

from fabric import platforms
from fabric.errors import InputError
from fabric.intent import hostlist, values
from fabric.intent.location import FILE
from fabric.model.text import natural, parse_asn
from fabric.netbox import yaml_edit
from fabric.netbox.dcim import Device, words
from fabric.netbox.draft import Draft

# Words in the slug of a platform, each with the platforms that it may mean. A new device gets the first.
_ALIASES = {"cumulus": ("nvue", "ifupdown", "linux"), "nx": ("nxos",), "iosxe": ("ios",)}
_CUSTOM_KEYS = ("asn", "router_id", "mlag_peer", "fabric")


class Devices:
    """The platform of each device that the inventory will have, by its name in any letter case."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[str, str]] = {}

    def add(self, name: str, platform: str) -> None:
        self._known[name.lower()] = name, platform

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._known

    def spelling(self, name: str) -> str:
        """Return the name as fabric.yaml has it."""
        return self._known[name.lower()][0] if name in self else name

    def kind(self, name: str) -> str | None:
        """Return a device's kind, such as `switch`, or None for what fabric.yaml does not list."""
        platform = self._known[name.lower()][1] if name in self else None
        return platforms.parser(platform).kind if platform and platform in platforms.readable() else None

    def has_kind(self, kind: str) -> bool:
        return any(self.kind(name) == kind for name in self._known)

    def port(self, device: str, name: str) -> str | None:
        """Return the switch's own name for a port or a bond, or None if it can have no such."""
        if self.kind(device) != "switch":
            return None
        interface = platforms.cabled(self._known[device.lower()][1]).port(name.replace(" ", ""))
        return interface.interface if interface else None


def merge(draft: Draft, shown: list[Device], hosts: Collection[str]) -> Devices:
    """Add and update devices. `hosts` are those of the sheet, in lower case, which no role makes a switch."""
    document = draft.document(FILE)
    default = str(document.data.get("platform") or "")
    devices = Devices()
    try:
        entries = {name: dict(entry or {}) for name, entry in (document.data.get("devices") or {}).items()}
        for written, entry in entries.items():
            for name in hostlist.expand(written):
                devices.add(name, str(entry.get("platform") or default))
    except (AttributeError, TypeError, ValueError):
        remedy = "run `fabctl validate`, and mend it"
        raise InputError(document.problem(("devices",), "this is not a list of devices", remedy)) from None
    unseen = {name.lower(): name for name in entries if devices.kind(name) == "switch"}
    changes = {}
    for device in sorted(shown, key=lambda device: natural(device.name)):
        name = devices.spelling(device.name)
        unseen.pop(name.lower(), None)
        if name in entries:
            keys = _changed_keys(device, {"platform": default, "role": "leaf"} | entries[name])
        elif name not in devices and ("platform" in device.custom or name.lower() not in hosts):
            keys = _new_keys(draft, device)
        else:
            continue
        if keys:
            changes[name] = keys
        if "platform" in keys:
            devices.add(name, keys["platform"])
    for name in unseen.values():
        draft.note("Kept switches that NetBox does not show", name)
    if changes:
        draft.after[FILE] = yaml_edit.with_devices(draft.read(FILE), FILE, changes)
    return devices


def _platforms(device: Device) -> tuple[str, ...]:
    """A server's platform may be `linux` too, so a slug counts only where the role is a switch's."""
    if "platform" in device.custom:
        return (device.custom["platform"],)
    named = words(device.platform) if device.switch_role else []
    for word in named:
        if word in _ALIASES:
            return _ALIASES[word]
    # IOS XR is not IOS.
    known = [word for word in named if word in platforms.readable() and "xr" not in named]
    return tuple(word for word in known if platforms.parser(word).kind == "switch")


def _new_keys(draft: Draft, device: Device) -> dict[str, str]:
    if not _platforms(device):
        return {}
    try:
        values.host_name(device.name)
    except values.Invalid:
        draft.note("Left out devices whose name is not safe", repr(device.name))
        return {}
    keys = _changed_keys(device, {"role": "leaf"})
    return keys | {"address": device.address} if device.address else keys


def _changed_keys(device: Device, entry: dict[str, Any]) -> dict[str, str]:
    keys = {}
    candidates = _platforms(device)
    if candidates and entry.get("platform") not in candidates:
        keys["platform"] = candidates[0]
    platform = keys.get("platform", entry.get("platform"))
    if device.switch_role and platform in platforms.readable() and platforms.parser(platform).kind == "switch":
        keys["role"] = device.switch_role
    keys |= {key: device.custom[key] for key in _CUSTOM_KEYS if key in device.custom}
    # A device that is reached by name stays so, as its certificate or host key goes by that name.
    address = str(entry.get("address") or "")
    if device.address and address and (netaddr.valid_ipv4(address) or netaddr.valid_ipv6(address)):
        keys["address"] = device.address
    return {key: value for key, value in keys.items() if not _same(key, value, str(entry.get(key)))}


def _same(key: str, one: str, other: str) -> bool:
    try:
        return parse_asn(one) == parse_asn(other) if key == "asn" else one.lower() == other.lower()
    except ValueError:
        return False
