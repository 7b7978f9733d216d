"""The devices and interfaces that NetBox shows. Permissions hide objects silently, so absence proves nothing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from fabric.errors import InputError, require_known
from fabric.netbox.client import Client, Object, problem

_DEVICE_FIELDS = ("name", "status", "role", "platform", "tenant", "primary_ip", "custom_fields")
_INTERFACE_FIELDS = (
    *("device", "name", "type", "lag", "mgmt_only", "wwn", "mac_address", "mac_addresses", "custom_fields"),
    *("cable", "connected_endpoints", "connected_endpoints_type", "connected_endpoints_reachable"),
)
_NOT_INSTALLED = ("planned", "inventory")
# The words of a role's slug that make a device a switch. Of several, the first here counts.
_ROLES = {"superspine": "spine", "spine": "spine", "leaf": "leaf", "tor": "leaf", "border": "leaf", "access": "access"}
_PREFIX = "fabctl_"


@dataclass(frozen=True, slots=True)
class Device:
    """A device. What NetBox leaves blank is an empty text."""

    name: str
    role: str
    platform: str
    tenant: str
    address: str
    # The custom fields named `fabctl_...`, without that prefix.
    custom: dict[str, str]

    @property
    def switch_role(self) -> str | None:
        """Its role in fabric.yaml, if its role in NetBox names one."""
        named = words(self.role)
        return next((role for word, role in _ROLES.items() if word in named), None)

    @property
    def is_switch(self) -> bool:
        return self.switch_role is not None or "switch" in words(self.role)


@dataclass(slots=True, eq=False)
class Interface:
    """An interface, and where its cable leads through any patch panels."""

    device: Device
    name: str
    is_infiniband: bool
    management_only: bool
    guid: str
    mac: str
    custom: dict[str, str]
    has_cable: bool
    # The name of its LAG, and that interface if it is shown.
    lag_name: str
    lag: "Interface | None" = field(default=None, repr=False)
    # The one interface at the end of its path, if that is shown and connected all the way.
    peer: "Interface | None" = field(default=None, repr=False)

    def __str__(self) -> str:
        return f"{self.device.name}:{self.name}"


@dataclass(frozen=True, slots=True)
class Dcim:
    """All that one pull was shown."""

    devices: list[Device]
    interfaces: list[Interface]


def words(slug: str) -> list[str]:
    """Split a slug such as `arista-eos` into its words."""
    return re.split("[-_]", slug.lower())


def read(client: Client, sites: Sequence[str]) -> Dcim:
    """Read the installed devices of some sites, or of all, with their interfaces."""
    scope = {}
    if sites:
        known = {site["slug"]: site["id"] for site in client.read("dcim/sites", ("slug",))}
        require_known(sites, known, "site", "--site", "give the slug of a site that the token may view")
        scope["site_id"] = [known[site] for site in sites]
    devices = client.read("dcim/devices", _DEVICE_FIELDS, **scope)
    interfaces = client.read("dcim/interfaces", _INTERFACE_FIELDS, **scope)
    if not devices:
        raise InputError(problem("it shows no device", "check --site, and what the token may view"))
    try:
        return _linked(devices, interfaces)
    except (AttributeError, KeyError, TypeError):
        raise InputError(problem("a device or an interface is not as NetBox 4 gives it", "check the address")) from None


def _linked(device_objects: list[Object], interface_objects: list[Object]) -> Dcim:
    devices: dict[int, Device] = {}
    for item in device_objects:
        if item["status"]["value"] not in _NOT_INSTALLED:
            devices[item["id"]] = _device(item)
    shown = [item for item in interface_objects if item["device"]["id"] in devices]
    interfaces = {item["id"]: _interface(item, devices[item["device"]["id"]]) for item in shown}
    for item in shown:
        interface, ends = interfaces[item["id"]], item["connected_endpoints"] or []
        if item["lag"]:
            interface.lag = interfaces.get(item["lag"]["id"])
        # A cable that is only planned has its endpoints too.
        is_connected = bool(ends and item["connected_endpoints_reachable"])
        if is_connected and len(ends) == 1 and item["connected_endpoints_type"] == "dcim.interface":
            interface.peer = interfaces.get(ends[0]["id"])
    return Dcim(list(devices.values()), list(interfaces.values()))


def _device(item: Object) -> Device:
    role, platform, tenant = (_of(item[name], "slug") for name in ("role", "platform", "tenant"))
    address = _of(item["primary_ip"], "address").partition("/")[0]
    return Device(item["name"] or "", role, platform, tenant, address, _custom(item))


def _interface(item: Object, device: Device) -> Interface:
    macs = item["mac_addresses"] or []
    # `mac_address` is the primary one. A lone address need not be marked so.
    mac = item["mac_address"] or (macs[0]["mac_address"] if len(macs) == 1 else "")
    return Interface(
        device,
        item["name"].strip(),
        is_infiniband=item["type"]["value"].startswith("infiniband-"),
        management_only=item["mgmt_only"],
        guid=item["wwn"] or "",
        mac=mac.lower(),
        custom=_custom(item),
        has_cable=item["cable"] is not None,
        lag_name=_of(item["lag"], "name"),
    )


def _of(related: Object | None, name: str) -> str:
    return str(related[name]) if related else ""


def _custom(item: Object) -> dict[str, str]:
    found = {}
    for name, value in item["custom_fields"].items():
        if name.startswith(_PREFIX) and value not in (None, ""):
            # A choice may come with its label, and a field that refers to a device comes as that device.
            plain = value.get("value", value.get("name")) if isinstance(value, dict) else value
            found[name.removeprefix(_PREFIX)] = str(plain).strip()
    return found
