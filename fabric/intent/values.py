"""The kinds of value that an inventory holds. What passes here is safe inside a config line."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, TypeVar

import netaddr
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
)

from fabric.intent import editor_types, hostlist
from fabric.model.ip import BITS, EVERYTHING, Ip, Prefix
from fabric.model.text import canonical_target, parse_asn

_Item = TypeVar("_Item")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,31}")
_HOST = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")
_USUAL_GUID = re.compile(r"0x[0-9a-fA-F]{16}")
_SMALL = re.compile(r"([0-9]{1,3})(?:[.,]0+)?")
# With an exponent, with decimals, or in groups of three digits.
_AS_NUMBER = re.compile(
    r"[0-9]++(?:[.,][0-9]++E[+-]?|E[+-])[0-9]++|[0-9]++[.,]0++|[0-9]{1,3}(?:[,. '][0-9]{3}){3,}", re.IGNORECASE
)
# A device would take these for something else than a VRF's name.
RESERVED = frozenset(("default", "all", "vrf", "instance", "definition", "forwarding", "management", "mgmt"))
_UNROUTABLE = netaddr.IPSet(
    ["0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3", "::/8", "fe80::/10", "ff00::/8"]
)

_UNROUTABLE_FOR_LINKS = _UNROUTABLE - netaddr.IPSet(["169.254.0.0/16"])
# The guards that admit all of a tenant's prefixes.
BY_PREFIX = "prefixes"


class Invalid(ValueError):
    """A value is refused. Whoever catches this adds the file and the line."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause)
        self.cause, self.remedy = cause, remedy


def name(text: str) -> str:
    """Check the name of a tenant, network, group or role."""
    if not _NAME.fullmatch(text):
        raise Invalid(
            f"{text!r} is not a safe name", "use up to 32 letters, digits, - and _, starting with a letter or digit"
        )
    return text


def vrf_name(text: str) -> str:
    """Check that a name can be a VRF's on every platform."""
    if name(text).lower() in RESERVED:
        raise Invalid(f"the name {text!r} is reserved on switches", "choose another name")
    return text


def host_name(text: str) -> str:
    """Check the name of a host or a device."""
    if not _HOST.fullmatch(text):
        raise Invalid(
            f"{text!r} is not a safe name", "use letters, digits, ., - and _, starting with a letter or digit"
        )
    return text


def _text(value: Any, example: str) -> str:
    if not isinstance(value, str | int):
        raise Invalid("expected a single value", f"write it like {example}")
    return str(value).strip()


def _some(items: tuple[str, ...]) -> tuple[str, ...]:
    if not items:
        raise Invalid("the list is empty", "name at least one, or leave the key out")
    return items


def _list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _hosts(value: Any) -> tuple[str, ...]:
    texts = [_text(item, "gpu[01-04]") for item in _list(value)]
    try:
        hosts = hostlist.expand(",".join(texts))
    except ValueError as error:
        raise Invalid(str(error), "write hosts as Slurm does, such as gpu[01-04,07]") from None
    return tuple(dict.fromkeys(map(host_name, hosts)))


def _number(low: int, high: int, what: str) -> Callable[[Any], int]:
    def check(value: Any) -> int:
        text = _text(value, str(high))
        if not (re.fullmatch(r"[0-9]{1,10}", text) and low <= int(text) <= high):
            raise Invalid(f"{text!r} is not {what}", f"use a whole number from {low} to {high}")
        return int(text)

    return check


def _ranges(number: Callable[[Any], int]) -> Callable[[Any], tuple[range, ...]]:
    def check(value: Any) -> tuple[range, ...]:
        ranges = []
        for item in _list(value):
            for part in _text(item, "100-199").split(","):
                first, _, last = part.partition("-")
                ranges.append(range(number(first), number(last or first) + 1))
        if not ranges or not all(ranges):
            raise Invalid("the pool is empty", "give a range from low to high, such as 100-199")
        return tuple(ranges)

    return check


def _asn(value: Any) -> int:
    text = _text(value, "65001")
    dotted = re.fullmatch(r"[0-9]{1,5}\.[0-9]{1,5}", text)
    return _number(1, 2**32 - 1, "an AS number")(parse_asn(text) if dotted else text)


def address(value: Any) -> Ip:
    """Parse an IPv4 or IPv6 address."""
    text = _text(value, "10.0.0.1")
    try:
        parsed = netaddr.IPAddress(text, flags=netaddr.INET_PTON)
    except (netaddr.AddrFormatError, ValueError):
        raise Invalid(f"{text!r} is not an IP address", "write it like 10.0.0.1 or fd00::1") from None
    return Ip(parsed.version, int(parsed))


def _ipv4(value: Any) -> Ip:
    parsed = address(value)
    if parsed.family != 4:
        raise Invalid(f"{value!r} is not an IPv4 address", "write it like 10.0.0.1")
    return parsed


def prefix(value: Any, family: int, refused: netaddr.IPSet = _UNROUTABLE) -> Prefix:
    """Parse a unicast prefix of one family, with no host bits set."""
    example = "10.1.0.0/24" if family == 4 else "fd00:1::/64"
    text = _text(value, example)
    try:
        network = netaddr.IPNetwork(text, version=4 if family == 4 else 6)
    except (netaddr.AddrFormatError, ValueError):
        network = None
    if network is None or "/" not in text:
        raise Invalid(f"{text!r} is not an IPv{family} prefix", f"write it like {example}")
    if network.ip != network.network:
        raise Invalid(f"{text} has host bits set", f"write {network.cidr}")
    if not refused.isdisjoint(netaddr.IPSet([network])):
        raise Invalid(f"{text} is not a range that hosts can be routed in", f"use a unicast prefix such as {example}")
    return Prefix(family, network.first, network.prefixlen)


def _subnet(family: int, refused: netaddr.IPSet = _UNROUTABLE) -> Callable[[Any], Prefix | int | None]:
    """A prefix pins it, a length alone sizes it, and `none` leaves the family out."""

    def check(value: Any) -> Prefix | int | None:
        text = _text(value, "/24").lower()
        if text in ("none", "no", "false", "off"):
            return None
        if text.startswith("/"):
            return _number(8, BITS[family] - 1, f"an IPv{family} prefix length")(text[1:])
        return prefix(text, family, refused)

    return check


def _accepted(value: Any) -> tuple[Prefix, ...]:
    """`default` stands for the default route of each family."""
    found: list[Prefix] = []
    for item in _list(value):
        text = _text(item, "default or 172.20.0.0/16").lower()
        if text == "default":
            found += EVERYTHING.values()
        else:
            family = 6 if ":" in text else 4
            found.append(EVERYTHING[family] if text == str(EVERYTHING[family]) else prefix(text, family))
    if not found:
        raise Invalid("the list is empty", "write default, or the prefixes that lie behind the gateway")
    return tuple(sorted(set(found)))


def _server(value: Any) -> Ip | str:
    """A DHCP server's address, or the name of a service."""
    text = _text(value, "10.0.0.5")
    return address(text) if "." in text or ":" in text else name(text)


def _variable(text: str) -> str:
    # Whoever gets this wrong has likely written the password, so it is not quoted.
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]{0,47}", text):
        raise Invalid("this is not the name of an environment variable", "write it like ACME_BGP_PASSWORD")
    return text


def target(value: Any) -> str:
    """Parse a route target, and return it in its canonical form."""
    text = _text(value, "65000:100")
    if re.fullmatch(r"[0-9]{1,10}(?:\.[0-9]{1,5})?:[0-9]{1,10}|(?:[0-9]{1,3}\.){3}[0-9]{1,3}:[0-9]{1,5}", text):
        administrator, number = canonical_target(text).split(":")
        size = _ipv4(administrator).value + 65536 if "." in administrator else int(administrator)
        if int(number) < (2**32 if size < 65536 else 2**16) and (size < 2**32 or "." in administrator):
            return f"{administrator}:{number}"
    raise Invalid(
        f"{text!r} is not a route target or distinguisher",
        "write ASN:number, such as 65000:100; beside a 4-byte ASN the number ends at 65535",
    )


def distinguisher(value: Any) -> str:
    """Parse a route distinguisher: a whole one, or the number that each switch puts after its router ID."""
    text = _text(value, "17")
    return target(text) if ":" in text else str(_number(1, 65535, "a route distinguisher")(text))


def pkey(value: Any) -> int:
    """Parse an InfiniBand P_Key, without the membership bit."""
    text = _text(value, "0x0101")
    if re.fullmatch(r"0[0-9]+", text):
        raise Invalid(f"the P_Key {text} could be octal, decimal or hexadecimal", f"write 0x{text}, if that is meant")
    if not re.fullmatch(r"0[xX][0-9a-fA-F]{1,8}|[0-9]{1,10}", text):
        raise Invalid(f"{text!r} is not a P_Key", "write it like 0x0101")
    number = int(text, 0)
    if 0x8000 < number < 0xFFFF:
        cause = f"{text} is the P_Key {number & 0x7FFF:#06x}: only the low 15 bits tell partitions apart"
        raise Invalid(cause, f"write {number & 0x7FFF:#06x}, if no one else has that")
    if not 0 < number < 0x7FFF:
        raise Invalid(f"the P_Key {text} is out of range", "use 0x0001 to 0x7ffe; 0x7fff is the default partition")
    return number


def guid(text: str) -> int:
    """Parse a port GUID: with or without `0x`, in groups of two or four digits, or in a GID or IPoIB address."""
    if _USUAL_GUID.fullmatch(text) and (number := int(text, 16)):
        return number
    if _AS_NUMBER.fullmatch(text):
        raise Invalid(f"a spreadsheet has turned the GUID into the number {text}", "make the column text, and redo it")
    if re.fullmatch(r"[1-9][0-9]{9,14}", text):
        cause = f"the GUID {text} is short: a spreadsheet may have taken it for a number, and dropped its zeros"
        raise Invalid(cause, "write its 16 digits after 0x, as in 0x0002c90300a1b2c3")
    if re.fullmatch(r"[1-9][0-9]{15}", text):
        check_not_rounded(text, f"0x{text}")
    digits = text.lower()
    if re.fullmatch(r"0x[0-9a-f]{12,16}", digits):
        digits = digits[2:].zfill(16)
    elif re.fullmatch(r"(?:[0-9a-f]{2}:){19}[0-9a-f]{2}", digits):
        digits = digits[-23:]
    elif digits.startswith("fe80:") and netaddr.valid_ipv6(digits):
        digits = f"{int(netaddr.IPAddress(digits)) % 2**64:016x}"
    whole = re.fullmatch(r"[0-9a-f]{16}|(?:[0-9a-f]{4}[:. -]){3}[0-9a-f]{4}|(?:[0-9a-f]{2}[: -]){7}[0-9a-f]{2}", digits)
    if whole and (number := int(re.sub("[:. -]", "", digits), 16)):
        return number
    raise Invalid(f"{text!r} is not a port GUID", "write its 16 digits, as in 0x0002c90300a1b2c3")


def check_not_rounded(digits: str, safe: str) -> None:
    """Refuse a GUID that a spreadsheet may have rounded: it keeps 15 digits, and writes zeros for the rest."""
    if not digits[15:].strip("0"):
        cause = f"a spreadsheet may have rounded the GUID {digits}: it keeps 15 digits of a number"
        raise Invalid(cause, f"look the GUID up again; if it is right, write {safe}")


@lru_cache(maxsize=1024)
def small_number(text: str) -> int | None:
    """Parse the number of a port or a slot, which a spreadsheet may have saved with decimals."""
    return int(found[1]) if (found := _SMALL.fullmatch(text)) else None


def gpus(value: Any) -> tuple[int, ...]:
    """Parse GPU numbers such as `0-3,6`. A semicolon or a blank parts them too, as a comma needs quotes in CSV."""
    number = _number(0, 63, "a GPU's number")
    written = " ".join(" ".join(_text(item, "0-3") for item in _list(value)).replace("\N{EN DASH}", "-").split())
    words = re.split(r"[,; ]+", re.sub(" ?- ?", "-", written))
    spans = [range(number(word.partition("-")[0]), number(word.split("-", 1)[-1]) + 1) for word in words]
    if not all(spans):
        raise Invalid("the range runs backwards", "write it from low to high, such as 0-3")
    return tuple(sorted(set().union(*spans)))


def _ports(value: Any) -> tuple[range, ...]:
    if isinstance(value, str) and value.lower() in ("all", "any"):
        return (range(65536),)
    try:
        return _ranges(_number(1, 65535, "a port"))(value)
    except Invalid as error:
        cause = error.cause.replace("the pool is empty", "the range of ports runs backwards")
        raise Invalid(cause, "write ports like 443, 8000-8099 or [22, 443], or write `all`") from None


def _guards(value: Any) -> bool | str:
    if value == BY_PREFIX:
        return BY_PREFIX
    try:
        return TypeAdapter(bool).validate_python(value)
    except ValidationError:
        raise Invalid(f"{value!r} is no kind of guard", f"write true, false or {BY_PREFIX}") from None


def _host_range(text: str) -> str:
    if not _hosts(text):
        raise Invalid(f"{text!r} names nothing", "write a name, or a range such as gpu[01-04]")
    return text


def _shaped(shape: str, what: str, example: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(shape, text):
            raise Invalid(f"{text!r} is not {what}", f"write it like {example}")
        return text

    return check


def pattern(text: str) -> str:
    """Check that a text is a regular expression."""
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise Invalid(f"{text!r} is not a regular expression: {error}", "escape the character with \\") from None
    return text


vlan_id = _number(2, 4094, "a VLAN ID")
# NX-OS keeps the tags below 16.
sgt = _number(16, 65535, "a security group tag")
vni = _number(1, 2**24 - 1, "a VNI")
partition_id = _number(1, 32765, "the ID of an NVLink partition")

namespace = _shaped(r"[a-z0-9](?:[a-z0-9-]{0,54}[a-z0-9])?", "the name of a namespace", "team-a")

Name = Annotated[str, AfterValidator(name), editor_types.matching(_NAME.pattern)]
VrfName = Annotated[str, AfterValidator(vrf_name), editor_types.matching(_NAME.pattern)]
HostName = Annotated[str, AfterValidator(host_name)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_list)]
Hosts = Annotated[tuple[str, ...], PlainValidator(_hosts), editor_types.SEVERAL]
VlanId = Annotated[int, PlainValidator(vlan_id), editor_types.number(2, 4094)]
Vni = Annotated[int, PlainValidator(vni), editor_types.number(1, 2**24 - 1)]
VlanPool = Annotated[tuple[range, ...], PlainValidator(_ranges(vlan_id)), editor_types.SEVERAL]
VniPool = Annotated[tuple[range, ...], PlainValidator(_ranges(vni)), editor_types.SEVERAL]
RdPool = Annotated[
    tuple[range, ...], PlainValidator(_ranges(_number(1, 65535, "a route distinguisher"))), editor_types.SEVERAL
]
Sgt = Annotated[int, PlainValidator(sgt), editor_types.number(16, 65535)]
SgtPool = Annotated[tuple[range, ...], PlainValidator(_ranges(sgt)), editor_types.SEVERAL]
Ports = Annotated[tuple[range, ...], PlainValidator(_ports), editor_types.SEVERAL]
Pkey = Annotated[int, PlainValidator(pkey), editor_types.NUMERAL]
PkeyPool = Annotated[tuple[range, ...], PlainValidator(_ranges(pkey)), editor_types.SEVERAL]
Asn = Annotated[int, PlainValidator(_asn), editor_types.NUMERAL]
Ipv4 = Annotated[Ip, PlainValidator(_ipv4)]
Addresses = Annotated[tuple[Annotated[Ip, PlainValidator(address)], ...], BeforeValidator(_list)]
_EitherPrefix = Annotated[Prefix, PlainValidator(lambda value: prefix(value, 6 if ":" in str(value) else 4))]
Prefixes = Annotated[tuple[_EitherPrefix, ...], BeforeValidator(_list)]
Guards = Annotated[bool | str, PlainValidator(_guards), WithJsonSchema(editor_types.boolean(BY_PREFIX))]
Pool4 = Annotated[Prefix, PlainValidator(lambda value: prefix(value, 4))]
Pool6 = Annotated[Prefix, PlainValidator(lambda value: prefix(value, 6))]
Subnet4 = Annotated[Prefix | int | None, PlainValidator(_subnet(4))]
Transfer4 = Annotated[Prefix | int | None, PlainValidator(_subnet(4, _UNROUTABLE_FOR_LINKS))]
Accepted = Annotated[tuple[Prefix, ...], PlainValidator(_accepted), editor_types.SEVERAL]
Servers = Annotated[tuple[Annotated[Ip | str, PlainValidator(_server)], ...], BeforeValidator(_list)]
Variable = Annotated[str, AfterValidator(_variable)]
Mtu = Annotated[int, Field(ge=1280, le=9216)]
Subnet6 = Annotated[Prefix | int | None, PlainValidator(_subnet(6))]
RouteTarget = Annotated[str, PlainValidator(target)]
Distinguisher = Annotated[str, PlainValidator(distinguisher)]
Pattern = Annotated[str, AfterValidator(pattern)]
HostRange = Annotated[str, AfterValidator(_host_range)]
PartitionId = Annotated[int, PlainValidator(partition_id), editor_types.number(1, 32765)]
PartitionPool = Annotated[tuple[range, ...], PlainValidator(_ranges(partition_id)), editor_types.SEVERAL]
Gpus = Annotated[tuple[int, ...], PlainValidator(gpus), editor_types.SEVERAL]
Module = Annotated[int, PlainValidator(_number(0, 63, "a module ID")), editor_types.number(0, 63)]
Profile = Annotated[str, AfterValidator(_shaped(r"[1-47]g\.[0-9]{1,4}gb(?:\+me)?", "a MIG profile", "3g.40gb"))]
_pci_address = _shaped(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]", "a PCI address", "0000:1a:00.0")
PciAddress = Annotated[str, AfterValidator(lambda text: _pci_address(text.lower()))]
VgpuType = Annotated[
    str, AfterValidator(_shaped(r"[A-Za-z0-9][A-Za-z0-9 -]{0,40}-[0-9]+[A-Z]+", "a vGPU", "H100-3-40C"))
]
Version = Annotated[str, AfterValidator(_shaped(r"[0-9]{1,6}(?:\.[0-9]{1,6}){1,3}", "a version", "1.19.1"))]
svm_name = _shaped(r"[A-Za-z_][A-Za-z0-9_.-]{0,40}", "the name of an SVM", "svm_acme")
Namespace = Annotated[str, AfterValidator(namespace)]
Domain = Annotated[str, AfterValidator(_shaped(r"[a-z0-9][a-z0-9.-]{0,200}[a-z0-9]", "a domain", "nvidia.com"))]
Subject = Annotated[
    str, AfterValidator(_shaped(r"(?!system:|kubeadm:)[!-~][ -~]{0,252}", "a group of your own", "oidc:acme-admins"))
]
SvmName = Annotated[str, AfterValidator(svm_name)]
Aggregate = Annotated[
    str, AfterValidator(_shaped(r"[A-Za-z_][A-Za-z0-9_.-]{0,249}", "the name of an aggregate", "aggr1"))
]
Aggregates = Annotated[tuple[Aggregate, ...], BeforeValidator(_list), AfterValidator(_some)]
OneOrMore = Annotated[tuple[_Item, ...], BeforeValidator(_list)]
