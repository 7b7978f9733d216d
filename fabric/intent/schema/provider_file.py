"""The keys of `provider.yaml`."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from fabric.intent import values as v
from fabric.intent.schema.links import NamedGateway
from fabric.intent.schema.section import Section
from fabric.intent.schema.tenant_file import Identifiers, Network, Unmanaged

PROVIDER_ROLES = ("bmc", "ipmi", "dpu-bmc", "dpu-mgmt")


class Staging(Section):
    """Where released hosts are wiped. Each has a VLAN of its own, and reaches one service."""

    service: v.Name = Field(description="The boot service. If it has `dhcp: true`, the hosts' requests are relayed.")
    nics: v.Names = Field(default=(), description="The role of the NIC that hosts boot from. The default is the first.")
    dhcp_relay: v.Servers = Field(default=(), description="The DHCP servers, if they are not the boot service's hosts.")


def _service_alone(value: Any) -> Any:
    return {"service": value} if isinstance(value, str) else value


class Provider(Identifiers):
    """The file provider.yaml: the networks that are no tenant's."""

    roles: v.Names = Field(default=PROVIDER_ROLES, description="The roles of NIC that are the provider's on any host.")
    hosts: v.Hosts = Field(default=(), description="Hosts that the provider has whole.")
    vrf: v.VrfName | None = Field(default=None, description="The VRF's name. The default is provider.")
    networks: dict[v.Name, Network] = Field(default={}, description="As in a tenant's file.")
    gateways: dict[v.Name, NamedGateway] = Field(default={}, description="As in a tenant's file.")
    switches: v.Hosts = Field(default=(), description="As in a tenant's file.")
    unmanaged: Unmanaged = Field(default={}, description="As in a tenant's file.")
    staging: Annotated[Staging | None, BeforeValidator(_service_alone, json_schema_input_type=Staging | str)] = Field(
        default=None, description="Without this, the ports of a released host are shut."
    )
