"""Fills a real NetBox as an operator would."""

import secrets
from functools import cache

from tests.netbox.server import add, admin

_CUSTOM = {
    "dcim.device": {"platform": "text", "asn": "integer", "router_id": "text"},
    "dcim.interface": {"role": "text", "port": "integer", "nvlink_domain": "text"},
}


@cache
def named(path, slug):
    return add(path, name=slug, slug=slug)


@cache
def _device_type():
    for model, fields in _CUSTOM.items():
        for name, kind in fields.items():
            add("extras/custom-fields", name=f"fabctl_{name}", type=kind, object_types=[model])
    return add("dcim/device-types", manufacturer=named("dcim/manufacturers", "any"), model="any", slug="any")


def _custom(fields):
    return {f"fabctl_{name}": value for name, value in fields.items()}


class Builder:
    def __init__(self, slug):
        self.site, self.devices, self.interfaces = named("dcim/sites", slug), {}, {}

    def device(self, name, role="server", system=None, tenant=None, **custom):
        self.devices[name] = add(
            "dcim/devices",
            name=name,
            site=self.site,
            device_type=_device_type(),
            role=named("dcim/device-roles", role),
            platform=system and named("dcim/platforms", system),
            tenant=tenant and named("tenancy/tenants", tenant),
            custom_fields=_custom(custom),
        )

    def interface(self, label, custom=None, **fields):
        if label not in self.interfaces:
            device, name = label.split(":")
            fields = {"type": "100gbase-x-qsfp28", "custom_fields": _custom(custom or {})} | fields
            self.interfaces[label] = add("dcim/interfaces", device=self.devices[device], name=name, **fields)
        return self.interfaces[label]

    def cable(self, *ends, status="connected"):
        one, other = (
            [end if isinstance(end, dict) else {"object_type": "dcim.interface", "object_id": self.interface(end)}]
            for end in ends
        )
        add("dcim/cables", a_terminations=one, b_terminations=other, status=status)

    def assign(self, path, label, **fields):
        return add(path, assigned_object_type="dcim.interface", assigned_object_id=self.interface(label), **fields)


@cache
def ams1():
    site = Builder("ams1")
    site.device("spine1", "spine", "arista-eos", asn=65000, router_id="10.0.0.1")
    for number in (1, 2):
        site.device(f"leaf{number}", "leaf-switch", "arista-eos", asn=65100 + number, router_id=f"10.1.0.{number}")
        site.cable(f"spine1:Ethernet{number}", f"leaf{number}:Ethernet49")
    site.interface("leaf1:Management1", mgmt_only=True)
    address = site.assign("ipam/ip-addresses", "leaf1:Management1", address="192.0.2.11/24")
    admin("PATCH", f"dcim/devices/{site.devices['leaf1']}", {"primary_ip4": address})
    site.device("sm1", platform="opensm")
    site.device("rack1", platform="nvos")
    site.device("ibleaf1", "ib-leaf", "mlnx-os")

    # A bond to both leaves, InfiniBand, and a GPU in an NVLink domain.
    site.device("gpu01", system="linux", tenant="acme")
    bond = site.interface("gpu01:bond0", {"role": "frontend"}, type="lag")
    site.assign("dcim/mac-addresses", "gpu01:bond0", mac_address="02:00:00:00:01:AB")
    for number in (1, 2):
        site.interface(f"gpu01:eth{number}", lag=bond)
        site.interface(f"leaf{number}:Ethernet1", lag=site.interface(f"leaf{number}:Port-Channel1", type="lag"))
        site.cable(f"gpu01:eth{number}", f"leaf{number}:Ethernet1")
    site.interface("gpu01:ib0", {"role": "compute"}, type="infiniband-ndr-4x", wwn="0002c90300a1b2c3")
    site.interface("ibleaf1:IB1/17", type="infiniband-ndr-4x")
    site.cable("gpu01:ib0", "ibleaf1:IB1/17")
    site.interface("gpu01:gpu0", {"nvlink_domain": "rack1", "port": 3}, type="other", wwn="02fabc3000010100")

    # Through a patch panel.
    site.device("gpu02", tenant="acme")
    site.device("panel1", "patch-panel")
    panel = {"device": site.devices["panel1"], "name": "1", "type": "mpo"}
    rear = add("dcim/rear-ports", **panel)
    front = add("dcim/front-ports", **panel, rear_ports=[{"position": 1, "rear_port": rear, "rear_port_position": 1}])
    site.cable("gpu02:eth0", {"object_type": "dcim.frontport", "object_id": front})
    site.cable("leaf1:Ethernet2", {"object_type": "dcim.rearport", "object_id": rear})

    for number, (name, tenant) in enumerate({"gpu03": "globex", "mar-01": "globex", "=1+1": "acme"}.items(), 3):
        site.device(name, tenant=tenant)
        site.cable(f"{name}:eth0", f"leaf2:Ethernet{number}")
    # No tenant, a cable that is only planned, and a NIC with none.
    site.device("gpu04")
    site.cable("gpu04:eth0", "leaf1:Ethernet4")
    site.cable("gpu04:eth1", "leaf1:Ethernet5", status="planned")
    site.interface("gpu04:eth2")
    site.interface("leaf1:Ethernet6")

    # Another site has a namesake.
    Builder("fra1").device("gpu03", tenant="acme")


@cache
def token_that_misses(device):
    """Make a token that may only view, and does not see one device or its interfaces."""
    password = f"aA1{secrets.token_hex(16)}"
    user = add("users/users", username="limited", password=password)
    others = [item["name"] for item in admin("GET", "dcim/devices")["results"] if item["name"] != device]
    views = {"site": None, "device": {"name__in": others}, "interface": {"device__name__in": others}}
    for model, constraints in views.items():
        rights = {"object_types": [f"dcim.{model}"], "actions": ["view"], "constraints": constraints}
        add("users/permissions", name=model, users=[user], **rights)
    made = admin("POST", "users/tokens/provision", {"username": "limited", "password": password})
    return f"nbt_{made['key']}.{made['token']}"
