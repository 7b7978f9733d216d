"""NetBox's cables and GPUs, as rows of `cabling.csv`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from fabric.intent import cabling, values
from fabric.model.infiniband import guid_text
from fabric.model.text import natural
from fabric.netbox.dcim import Dcim, Interface
from fabric.netbox.draft import Draft
from fabric.netbox.pull_devices import Devices

LINK_ROLE, NVLINK_ROLE = "uplink", "nvlink"
# `17`, `IB17` or `IB1/17`. A name with a cage, such as `1/9/2`, does not tell the number.
_INFINIBAND_PORT = re.compile(r"[A-Za-z ]*(?:1/)?([0-9]{1,3})")


@dataclass(frozen=True, slots=True)
class Cable:
    """A row as NetBox has it. A cell that NetBox leaves blank is empty."""

    cells: dict[str, str]
    # The host's end, or that of the upper switch.
    interface: Interface
    is_link: bool = False
    needs_guid: bool = False

    def __str__(self) -> str:
        return f"{self.cells['host']}:{self.cells['nic']}"


def of(draft: Draft, dcim: Dcim, devices: Devices) -> Iterator[Cable]:
    """Yield each cable to a switch of the inventory or of its InfiniBand, and each GPU of an NVLink domain."""
    has_infiniband = devices.has_kind("manager")
    for interface in sorted(dcim.interfaces, key=lambda interface: natural(str(interface))):
        peer = interface.peer
        try:
            if "nvlink_domain" in interface.custom:
                yield _gpu(interface, devices)
            elif peer and interface.is_infiniband:
                if _is_adapter(interface, peer) and has_infiniband:
                    yield _infiniband(interface, peer, devices)
                elif _is_adapter(interface, peer):
                    draft.note("Left out InfiniBand ports, as fabric.yaml has no subnet manager", interface)
            elif peer and devices.kind(peer.device.name) == "switch":
                if cable := _ethernet(draft, interface, peer, devices):
                    yield cable
            elif not peer and interface.has_cable and devices.kind(interface.device.name) == "switch":
                draft.note("Left out cables that are planned, or whose far end NetBox does not show", interface)
        except values.Invalid as error:
            draft.note(f"Left out, as {error.cause}", interface)


def _is_adapter(interface: Interface, peer: Interface) -> bool:
    return not interface.device.is_switch and (peer.device.is_switch or bool(interface.guid and not peer.guid))


def _ethernet(draft: Draft, near: Interface, far: Interface, devices: Devices) -> Cable | None:
    if devices.kind(near.device.name) == "switch":
        # A link is seen from both its ends. A management port is no part of the fabric.
        if _height(near) < _height(far) or near.management_only or far.management_only:
            return None
        cells = _ends(near, _port(devices, near.device.name, near.name), far, devices)
        return Cable(cells | {"port": _port(devices, far.device.name, far.name)}, near, is_link=True)
    if near.device.is_switch and "role" not in near.custom:
        # As a host's, the port would be parked.
        draft.note("Left out links to switches that are not in fabric.yaml", near)
        return None
    cells = _ends(near, near.lag_name or near.name, far, devices)
    cells["port"] = _port(devices, far.device.name, far.name)
    cells["bond"] = _port(devices, far.device.name, far.lag_name) if far.lag_name else ""
    cells["mac"] = near.lag.mac if near.lag and near.lag.mac else near.mac
    return Cable(cells, near)


def _height(interface: Interface) -> tuple[bool, tuple[str, ...]]:
    return interface.device.switch_role == "spine", natural(str(interface))


def _infiniband(near: Interface, far: Interface, devices: Devices) -> Cable:
    number = _INFINIBAND_PORT.fullmatch(far.custom.get("port", far.name))
    if not number:
        raise values.Invalid(f"the ports of {far.device.name} need their numbers in the custom field fabctl_port", "")
    fabric = far.device.custom.get("fabric", "")
    cells = {"port": str(int(number[1])), "guid": _guid(near), "fabric": fabric and values.name(fabric)}
    return Cable(_ends(near, near.name, far, devices) | cells, near, needs_guid=True)


def _gpu(interface: Interface, devices: Devices) -> Cable:
    domain, slot = interface.custom["nvlink_domain"], interface.custom.get("port", "")
    if devices.kind(domain) != "domain":
        raise values.Invalid(f"fabric.yaml has no NVLink domain {domain!r}", "")
    if values.small_number(slot) is None:
        raise values.Invalid("a GPU needs its tray's slot in the custom field fabctl_port", "")
    cells = {
        "host": values.host_name(devices.spelling(interface.device.name)),
        "nic": cabling.nic_name(interface.name),
        "role": NVLINK_ROLE,
        "device": devices.spelling(domain),
        "port": slot,
        "guid": _guid(interface),
    }
    return Cable(cells, interface, needs_guid=True)


def _ends(near: Interface, nic: str, far: Interface, devices: Devices) -> dict[str, str]:
    role = near.custom.get("role") or (near.lag.custom.get("role") if near.lag else None)
    return {
        "host": values.host_name(devices.spelling(near.device.name)),
        "nic": cabling.nic_name(nic),
        "role": values.name(role) if role else "",
        "device": values.host_name(devices.spelling(far.device.name)),
    }


def _port(devices: Devices, device: str, name: str) -> str:
    if (port := devices.port(device, name)) is None:
        raise values.Invalid(f"{name!r} is not a port of {device}", "")
    return port


def _guid(interface: Interface) -> str:
    return guid_text(values.guid(interface.guid)) if interface.guid else ""
