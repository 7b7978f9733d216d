"""The keys of `fabric.yaml`."""

from typing import Annotated, Literal

from pydantic import Field, GetPydanticSchema

from fabric import platforms
from fabric.intent import values as v
from fabric.intent.schema.section import Section
from fabric.model.ip import Prefix, parse_prefix
from fabric.model.server import Component

FORMAT = 1
# Below the default pool, and below all that a platform keeps: EOS takes VLANs from 1006, Cumulus Linux from 3725 and
# NX-OS from 3968. The spare is for a fabric whose tenants have the first.
PARKING_VLAN, SPARE_PARKING_VLAN = 99, 3999
# An editor offers the installed platforms. `endpoints.read` checks the name, with a better message than pydantic's.
_Platform = Annotated[str, GetPydanticSchema(get_pydantic_json_schema=lambda *_: {"enum": list(platforms.listable())})]


class Connection(Section):
    """How fabctl logs in to a device."""

    transport: str | None = Field(default=None, description="https, ssh or http. The default is the platform's first.")
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    ssh_port: Annotated[int, Field(ge=1, le=65535)] | None = Field(
        default=None,
        description="With this, fabctl also logs in to UFM over SSH, and reads the files that its API does not show.",
    )
    timeout: Annotated[int, Field(ge=1, le=3600)] = Field(default=30, description="Seconds for each answer.")
    verify: bool = Field(default=True, description="Check the certificate, or the host key.")
    ca_file: str | None = Field(default=None, description="Certificates to trust, relative to the inventory.")
    known_hosts: str | None = None
    legacy_crypto: bool = Field(
        default=False, description="On EOS and NX-OS, also accept the SHA-1 ciphers and SSH algorithms of old releases."
    )
    username: str | None = None
    key_file: str | None = None
    cert_file: str | None = Field(
        default=None, description="A client certificate with its key, in one PEM file, for a Kubernetes API server."
    )
    sudo: bool = Field(default=True, description="Whether an account that is not root uses sudo.")
    config_file: Annotated[str, Field(pattern=r"^/")] | None = None


class Device(Section):
    """One entry under `devices`. Which keys apply depends on its platform."""

    platform: _Platform | None = Field(default=None, description="The platform of a device, or of all that name none.")
    role: Literal["leaf", "spine", "access"] = Field(
        default="leaf", description="A spine has no hosts. An access switch only bridges, and needs no asn."
    )
    driver: Literal["napalm", "twin"] | None = Field(
        default=None, description="napalm reaches a real device. A twin is a file that stands in for one."
    )
    address: Annotated[str, Field(pattern=r"^[A-Za-z0-9:][A-Za-z0-9._:-]*$")] | None = Field(
        default=None, description="The name or address to connect to. The default is the device's name."
    )
    asn: v.Asn | None = Field(default=None, description="The AS number of the switch's BGP process.")
    router_id: v.Ipv4 | None = Field(default=None, description="The router ID of the switch's BGP process.")
    mlag_peer: v.HostName | None = Field(default=None, description="The other switch of an MLAG pair.")
    out_of_service: bool = Field(
        default=False, description="The switch is not asked. What it misses is recorded, and pushed when it is back."
    )
    acl_budget: Annotated[int, Field(ge=1)] | None = Field(
        default=None,
        description="How many hardware entries the ACLs of a switch may take. A plan that needs more is refused.",
    )
    fabric: v.Name = Field(
        default="ib",
        description="The InfiniBand fabric that a subnet manager runs, or the Ethernet fabric of a switch.",
    )
    pkey_capacity: Annotated[int, Field(ge=2, le=65535)] = Field(
        default=64, description="How many P_Keys a port can hold."
    )
    simulator: bool = Field(
        default=False,
        description="The manager's fabric is a simulator, which shows no enforcement and no M_Key. "
        "Every report says so.",
    )
    multicast_groups: Annotated[int, Field(ge=0, le=1024, multiple_of=4)] = Field(
        default=0, description="How many NVLink multicast groups each new partition gets."
    )
    gpus: Annotated[int, Field(ge=1, le=64)] | None = Field(default=None, description="How many GPUs the server has.")
    isolation: Literal["namespace", "hypervisor", "hardened-hypervisor"] = Field(
        default="namespace", description="What keeps the tenants of a shared server apart."
    )
    dpu: bool = Field(default=False, description="Whether a DPU is the edge of the server's tenants.")
    nvlink: Literal["scoping", "partitions", "none"] | None = Field(
        default=None, description="What cuts NVLink between the GPUs of a server."
    )
    modules: tuple[v.Module, ...] = Field(default=(), description="The module ID of each GPU, in PCI order.")
    pci: dict[str, v.OneOrMore[v.PciAddress]] = Field(
        default={},
        description="The PCI address of each cabled NIC, by its name. A NIC that a guest or container has taken shows"
        " nothing else.",
    )
    connection: Connection = Field(
        default=Connection(), description="How devices are reached. Credentials come from the environment."
    )


class Pools(Section):
    """The ranges that IDs and subnets are allocated from."""

    # Switches take VLANs for their own use from 1006 up and from 4094 down.
    vlan: v.VlanPool = Field(
        default=(range(100, 1000), range(1200, 3900)), description="Ranges of VLAN IDs, such as 100-999."
    )
    vni: v.VniPool = Field(default=(range(10_000, 1_000_000),), description="Ranges of VNIs.")
    rd: v.RdPool = Field(default=(range(1, 65536),), description="Ranges of numbers for route distinguishers.")
    sgt: v.SgtPool = Field(default=(range(100, 65536),), description="Ranges of security group tags.")
    route_target_asn: Annotated[int, Field(ge=1, le=65535)] = Field(
        default=65000, description="The first part of each route target that is allocated."
    )
    # OpenSM numbers partitions that have no key from 1 up.
    pkey: v.PkeyPool = Field(default=(range(0x0100, 0x7FFF),), description="Ranges of P_Keys.")
    nvlink_partition: v.PartitionPool = Field(
        default=(range(100, 32766),), description="Ranges of NVLink partition IDs."
    )
    ipv4: v.Pool4 = Field(
        default=parse_prefix("10.128.0.0/9"), description="The prefix that IPv4 subnets are cut from."
    )
    ipv6: v.Pool6 = Field(
        default=parse_prefix("fd00:fab::/32"), description="The prefix that IPv6 subnets are cut from."
    )
    rest_days: Annotated[int, Field(ge=0, le=36500)] = Field(
        default=30, description="How long a freed ID rests before it is given again."
    )

    def addresses(self, family: int) -> Prefix:
        """Return the pool of an address family."""
        return self.ipv4 if family == 4 else self.ipv6


class Vouch(Section):
    """Config lines that the operator declares harmless."""

    pattern: v.Pattern = Field(description="A regular expression that matches the whole line.")
    reason: Annotated[str, Field(min_length=1)] = Field(
        description="Why such a line is harmless. Every report quotes it."
    )


class Escape(Section):
    """A known flaw, such as a CVE, that lets a tenant out of a container or a guest."""

    name: Annotated[str, Field(min_length=1)]
    component: Component
    # One version for each release branch that has the fix.
    fixed: v.OneOrMore[v.Version] = ()


class Fabric(Section):
    """The file fabric.yaml: the devices, and the settings for all tenants."""

    format: int = Field(default=FORMAT, description="The version of this file's format.")
    posture: Literal["gpu-cloud", "enterprise"] = Field(
        default="gpu-cloud",
        description="gpu-cloud refuses weak ways of sharing; enterprise allows them, with a warning.",
    )
    platform: _Platform | None = Field(default=None, description="The platform of a device, or of all that name none.")
    driver: Literal["napalm", "twin"] = Field(
        default="napalm", description="napalm reaches a real device. A twin is a file that stands in for one."
    )
    devices: dict[v.HostRange, Device] = Field(description="Each device, by its name or by a range such as leaf[1-4].")
    pools: Pools = Field(default=Pools(), description="Where IDs and subnets are allocated from.")
    parking_vlan: v.VlanId = Field(default=PARKING_VLAN, description="The VLAN of ports that have no tenant.")
    acl_budget: Annotated[int, Field(ge=1)] = Field(
        default=8192,
        description="How many hardware entries the ACLs of a switch may take. A plan that needs more is refused.",
    )
    connection: Connection = Field(
        default=Connection(), description="How devices are reached. Credentials come from the environment."
    )
    workers: Annotated[int, Field(ge=1, le=1024)] = Field(
        default=64, description="How many devices are talked to at once."
    )
    commit_timer: Annotated[int, Field(ge=10, le=86399)] = Field(
        default=300, description="Seconds until a device undoes a change that was not confirmed."
    )
    vouch: tuple[Vouch, ...] = Field(
        default=(), description="Lines that fabctl does not understand, and that you know to join no tenants."
    )
    escapes: tuple[Escape, ...] = Field(default=(), description="Further known ways out of a container or a guest.")
