"""`policy.yaml` as pydantic models. Editors show their docstrings and descriptions."""

import re
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PlainValidator

from fabric.analysis.parties import NO_TENANTS
from fabric.intent import editor_types, jsonschema
from fabric.intent.schema import Section
from fabric.intent.values import Invalid, OneOrMore
from fabric.model.device import Port
from fabric.model.ip import Prefix, parse_address

FORMAT = 1
_LONGEST_TEXT = 500


def _text(text: str) -> str:
    if not text.strip() or len(text) > _LONGEST_TEXT or not text.strip().isprintable():
        raise Invalid("the text is empty, too long, or not on one line", f"write 1 to {_LONGEST_TEXT} plain characters")
    return text.strip()


def _tenant(text: str) -> str:
    if (name := _text(text)) in (*NO_TENANTS, "*"):
        raise Invalid(f"{name!r} is no tenant", "name a VRF, a VNI or a partition as `fabctl audit` lists it")
    return name


def _port(value: Any) -> Port:
    device, _, name = value.partition(":") if isinstance(value, str) else ("", "", "")
    if not (device.strip() and name.strip()):
        raise Invalid(
            "expected a device and its port", 'write it like "leaf1:Ethernet5", with no blank after the colon'
        )
    return Port(_text(device), _text(name))


def _prefix(value: Any) -> Prefix:
    try:
        address, length = parse_address(value if isinstance(value, str) and "/" in value else "")
    except ValueError:
        raise Invalid(f"{value!r} is not a prefix", "write it like 10.50.0.0/24 or fd00:50::/64") from None
    if (prefix := address.subnet(length)).first != address.value:
        raise Invalid(f"{value} has host bits set", f"write {prefix}")
    return prefix


def _date(value: Any) -> date:
    try:
        return date.fromisoformat(value if re.fullmatch(r"\d{4}-\d\d-\d\d", str(value)) else "")
    except ValueError:
        raise Invalid(f"{value!r} is not a date", "write year, month and day, like 2027-03-01") from None


def _some(items: tuple[Any, ...]) -> tuple[Any, ...]:
    if not items:
        raise Invalid("the list is empty", "name at least one, or delete the entry")
    return items


def _two_ends(ends: tuple[Port, ...]) -> tuple[Port, ...]:
    if len(set(ends)) != 2 or len(ends) != 2:
        raise Invalid("a link has two different ends", 'write it like ["leaf1:Ethernet8", "access1:Ethernet1"]')
    return ends


def _format(value: Any) -> int:
    if value != str(FORMAT):
        raise Invalid(
            f"format {value} is not one that this release reads", f"upgrade fabctl, or write format: {FORMAT}"
        )
    return FORMAT


Text = Annotated[str, AfterValidator(_text)]
TenantName = Annotated[str, AfterValidator(_tenant)]
TenantNames = Annotated[OneOrMore[TenantName], AfterValidator(_some)]
DevicePort = Annotated[Port, PlainValidator(_port), editor_types.matching(".+:.+")]


class Service(Section):
    """A VRF that some tenants may exchange IP packets with. They must not reach each other through it."""

    users: TenantNames = Field(description="The tenants that may use it.")
    prefixes: Annotated[OneOrMore[Annotated[Prefix, PlainValidator(_prefix)]], AfterValidator(_some)] = Field(
        description="All that its users may reach of it. A family with no prefix is closed."
    )


class Gateway(Section):
    """A router or firewall that is not in the snapshot, and is trusted to keep tenants apart."""

    name: Text = Field(description="What reports call it.")
    at: Annotated[OneOrMore[DevicePort], AfterValidator(_some)] = Field(
        description="Its ports, subinterfaces or SVIs, as device:name. `device:vrf NAME` is a VRF's distant peers."
    )
    trust_routes: bool = Field(False, description="Trust it to announce no route with another VRF's route target.")


class Accepted(Section):
    """A finding that is known. Until its date it is a warning."""

    rule: Literal["leak", "foreign-route", "underlay", "open-join", "shared-port", "external"]
    sender: Text = Field(alias="from", description="The tenant that sends, or holds the routes.")
    receiver: Text = Field(alias="to", description="The other tenant, or `default` for the underlay.")
    plane: Text | None = Field(None, description="One plane, such as ipv4. Without it, all.")
    reason: Text = Field(description="Why it is accepted. Reports show it.")
    until: Annotated[date, PlainValidator(_date)] = Field(description="The last day on which it holds, in UTC.")


class PolicyFile(Section):
    """What a fabric shares on purpose. `fabctl audit --policy` proves all the rest."""

    format: Annotated[int, PlainValidator(_format), editor_types.number(FORMAT, FORMAT)]
    tenants: dict[TenantName, TenantNames] = Field({}, description="For each owner, its VRFs, VNIs and partitions.")
    services: dict[TenantName, Service] = Field({}, description="The shared services, by VRF.")
    gateways: tuple[Gateway, ...] = Field((), description="The trusted routers outside the snapshot.")
    hypervisors: OneOrMore[DevicePort] = Field((), description="Ports whose hosts are trusted to keep tags apart.")
    links: tuple[Annotated[tuple[DevicePort, ...], AfterValidator(_two_ends)], ...] = Field(
        (), description="Cables between switches of the snapshot, which LLDP does not show."
    )
    accepted: tuple[Accepted, ...] = Field((), description="Findings that are known, each with a reason and an end.")


def json_schema() -> dict[str, Any]:
    """Return the JSON Schema of a policy file, for an editor."""
    return jsonschema.of_model(PolicyFile, f"fabctl policy, format {FORMAT}")
