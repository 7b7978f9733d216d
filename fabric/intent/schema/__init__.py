"""The inventory's YAML files as pydantic models. Editors show their docstrings and descriptions."""

from fabric.intent.schema.fabric_file import (
    FORMAT,
    PARKING_VLAN,
    SPARE_PARKING_VLAN,
    Connection,
    Device,
    Escape,
    Fabric,
    Pools,
    Vouch,
)
from fabric.intent.schema.links import AUTOMATIC, Bgp, Gateway, HostBgp, NamedGateway, ServicePorts, Subnets
from fabric.intent.schema.provider_file import Provider, Staging
from fabric.intent.schema.section import Section
from fabric.intent.schema.tenant_file import Allow, Group, Identifiers, Network, Party, Service, Share, Storage, Tenant

__all__ = [
    "AUTOMATIC",
    "FORMAT",
    "PARKING_VLAN",
    "SPARE_PARKING_VLAN",
    "Allow",
    "Bgp",
    "Connection",
    "Device",
    "Escape",
    "Fabric",
    "Gateway",
    "Group",
    "HostBgp",
    "Identifiers",
    "NamedGateway",
    "Network",
    "Party",
    "Pools",
    "Provider",
    "Section",
    "Service",
    "ServicePorts",
    "Share",
    "Staging",
    "Storage",
    "Subnets",
    "Tenant",
    "Vouch",
]
