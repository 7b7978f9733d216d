"""The keys of the files in `tenants/` and `services/`."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator

from fabric.intent import unmanaged
from fabric.intent import values as v
from fabric.intent.schema.links import Acceptance, Gateway, HostBgp, NamedGateway, Peering, ServicePorts, Subnets
from fabric.intent.schema.section import Section


class Identifiers(Section):
    """The EVPN identifiers that a VRF or a bridged network may pin."""

    vni: v.Vni | None = Field(default=None, description="Pins the VNI.")
    route_target: v.RouteTarget | None = Field(default=None, description="Pins the route target, as ASN:number.")
    rd: v.Distinguisher | None = Field(default=None, description="Pins the route distinguisher, as a number or whole.")


class Network(Identifiers, Subnets):
    """One Ethernet network of a tenant or a service."""

    nics: v.Names | None = Field(
        default=None, description="One role of the cabling, or a list. The default is the network's name."
    )
    attach: Literal["bridged", "routed"] = Field(
        default="bridged",
        description="bridged is a VLAN with an anycast gateway; routed is a /31 and a /127 for each port.",
    )
    kind: Literal["data", "storage", "management"] | None = Field(
        default=None,
        description="A storage network is tagged and never routed. Shared services see only data networks.",
    )
    tagged: bool | None = Field(
        default=None, description="Whether the NIC tags its frames for this network. By default only storage is tagged."
    )
    tagged_on: v.Names = Field(
        default=(), description="More roles of NIC, which take this untagged network with its tag."
    )
    switches: v.Hosts = Field(default=(), description="Switches that have the VLAN, with or without a host.")
    first_hop: v.Addresses = Field(
        default=(), description="Pins the gateway's address in each family, inside a pinned prefix."
    )
    reserved: v.Addresses = Field(default=(), description="Addresses that no host gets.")
    host_side: Literal["odd", "even"] = Field(
        default="odd", description="Which address of a routed port's /31 or /127 is the host's."
    )
    mtu: v.Mtu | None = Field(default=None, description="The MTU of the network's gateways and routed ports.")
    more_prefixes: v.Prefixes = Field(default=(), description="Further prefixes, for when a pinned one is full.")
    uses: v.Names = Field(default=(), description="Shared services that this network reaches, and the others do not.")
    host_bgp: HostBgp | None = Field(default=None, description="Lets the hosts announce prefixes to their leaves.")
    dhcp_relay: v.Servers = Field(
        default=(), description="The addresses of DHCP servers, or the name of a service that has `dhcp: true`."
    )


Unmanaged = dict[v.HostRange, v.OneOrMore[Annotated[unmanaged.UnmanagedEntry, PlainValidator(unmanaged.entry)]]]


class Party(Identifiers):
    """The keys that tenants and services have in common."""

    hosts: v.Hosts = Field(description="Slurm-style ranges such as gpu[01-04], as one string or a list.")
    description: str = Field(default="", description="A note.")
    vrf: v.VrfName | None = Field(default=None, description="The VRF's name. The default is that of the file.")
    networks: dict[v.Name, Network] = Field(
        default={}, description="Each role of NIC that no network names gets a private, dual-stack, bridged one."
    )
    sgt: v.Sgt | None = Field(default=None, description="Pins the security group tag.")
    pkey: v.Pkey | None = Field(default=None, description="Pins the InfiniBand P_Key, such as 0x0101.")
    ipoib: bool = Field(default=True, description="Make the partition's multicast groups for IPv4 and IPv6.")
    nvlink_partition: v.PartitionId | None = Field(default=None, description="Pins the ID of the NVLink partition.")
    imex: v.Name | None = Field(
        default=None, description="The network whose addresses go into the IMEX lists, or none."
    )
    switches: v.Hosts = Field(default=(), description="Leaves that have the VRF, with or without a host.")
    unmanaged: Unmanaged = Field(
        default={},
        description="For each range of switches or InfiniBand fabric, the settings that fabctl neither adds, changes "
        "nor removes.",
    )


class Service(Party):
    """A file in services/: hosts that several tenants may reach."""

    ports: ServicePorts | None = Field(default=None, description="What users may send to it. The default is anything.")
    accepted: Acceptance | None = Field(default=None, description="Lets tenants use it under the gpu-cloud posture.")
    dhcp: bool = Field(default=False, description="Its hosts are DHCP servers, to which tenants' networks may relay.")


def _host_alone(value: Any) -> Any:
    return {"host": value} if isinstance(value, str) else value


class Share(Section):
    """GPUs of a shared server, given whole, as MIG slices or vGPUs, or time-sliced."""

    gpu: v.Gpus
    mig: v.OneOrMore[v.Profile] = ()
    vgpu: v.OneOrMore[v.VgpuType] = ()
    time_sliced: bool = False


def _shares(value: Any) -> Any:
    """Numbers alone are a group, and so is a list of single numbers."""
    items = value if isinstance(value, list) else [value]
    if all(isinstance(item, str) and item.isdigit() for item in items):
        return [{"gpu": items}]
    return [item if isinstance(item, dict) else {"gpu": item} for item in items]


class Group(Section):
    """A security group of the tenant's hosts."""

    hosts: v.Hosts = Field(description="Slurm-style ranges such as gpu[01-04], as one string or a list.")
    sgt: v.Sgt | None = Field(default=None, description="Pins the security group tag.")


def _hosts_alone(value: Any) -> Any:
    return {"hosts": value} if isinstance(value, str | list) else value


class Allow(Section):
    """A rule that lets groups send to other groups, or to services."""

    sender: Annotated[v.Names, Field(alias="from")] = Field(
        default=(), description="One group or a list. The default is the whole tenant."
    )
    to: Annotated[v.Names, Field(min_length=1)] = Field(description="Groups, or services that the tenant uses.")
    tcp: v.Ports = Field(default=(), description="Ports, ranges, or all.")
    udp: v.Ports = Field(default=(), description="Ports, ranges, or all.")
    reply_ports: v.Ports = Field(
        default=(), description="Where UDP replies may go, if not to 32768-65535. Never to the ports of VXLAN and RoCE."
    )
    ping: bool = False


class Storage(Section):
    """The tenant's SVM on a storage array."""

    array: v.HostName = Field(description="A device of fabric.yaml whose platform is a storage array.")
    svm: v.SvmName | None = Field(
        default=None,
        description="The SVM's name. The default is svm_ and the tenant's. Only one that is named here is taken over.",
    )
    networks: v.Names | None = Field(
        default=None, description="The storage networks that the SVM serves. The default is all but that for booting."
    )
    boot: v.Name | None = Field(default=None, description="The storage network that leads to the array's boot_svm.")
    aggregates: v.Aggregates | None = Field(
        default=None, description="The aggregates on which the tenant may create volumes. The default is the array's."
    )


def _array_alone(value: Any) -> Any:
    return {"array": value} if isinstance(value, str) else value


# These have a short form. `json_schema_input_type` tells an editor of both forms.
_Shares = Annotated[tuple[Share, ...], BeforeValidator(_shares, json_schema_input_type=tuple[Share | v.Gpus, ...])]
_Group = Annotated[Group, BeforeValidator(_hosts_alone, json_schema_input_type=Group | v.Hosts)]
_Storage = Annotated[Storage | None, BeforeValidator(_array_alone, json_schema_input_type=Storage | str)]
_Gateway = Annotated[Gateway | None, BeforeValidator(_host_alone, json_schema_input_type=Gateway | str)]


class Tenant(Party):
    """A file in tenants/: the hosts and GPUs of one tenant, and how they are connected."""

    hosts: v.Hosts = Field(default=(), description="Slurm-style ranges such as gpu[01-04], as one string or a list.")
    gpus: dict[v.HostRange, _Shares] = Field(
        default={}, description="The GPUs, slices or vGPUs that the tenant has on each shared server."
    )
    vms: v.Hosts = Field(default=(), description="The tenant's guests on shared servers.")
    confidential: bool = Field(default=False, description="Put the tenant's GPUs into confidential-computing mode.")
    regulated: bool = Field(default=False, description="The tenant shares no node, NVLink domain or leaf.")
    uses: v.Names = Field(default=(), description="The shared services that the tenant reaches.")
    groups: dict[v.Name, _Group] = Field(
        default={}, description="Security groups. Between two of them, only what a rule allows passes."
    )
    allow: v.OneOrMore[Allow] = Field(default=(), description="Rules between groups, and toward services.")
    guards: v.Guards | None = Field(
        default=None,
        description="What host ports admit as a source. true is the NIC's own addresses, and the default with groups "
        "or rules. prefixes is the tenant's, and the default with a service, a gateway or the boot SVM. "
        "false is anything.",
    )
    sources: v.Prefixes = Field(
        default=(), description="More prefixes that the guards admit, such as those of containers."
    )
    storage: _Storage = Field(
        default=None, description="The array that gives the tenant an SVM of its own, on its storage networks."
    )
    gateway: _Gateway = Field(
        default=None, description="The trusted way out, a host whose ports have the role gateway."
    )
    gateways: dict[v.Name, NamedGateway] = Field(
        default={}, description="Trusted ways out, each with what it may announce and be told."
    )
    peers: dict[v.Name, Peering] = Field(default={}, description="Other tenants, each with the networks that meet.")
