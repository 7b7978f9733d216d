"""Which VLAN holds the ports that have no tenant, where `fabric.yaml` does not say."""

from dataclasses import replace

from fabric import platforms
from fabric.intent import schema
from fabric.intent.inventory import Inventory
from fabric.intent.lock import Lock


def settled(inventory: Inventory, lock: Lock) -> Inventory:
    """The inventory with the spare parking VLAN, if it names none and tenants have the usual one.

    Where the spare cannot be had either, the usual one stays, and the rules say what is in its way.
    """
    settings = inventory.settings
    if "parking_vlan" in settings.model_fields_set or not _is_for_tenants(schema.PARKING_VLAN, inventory, lock):
        return inventory
    spare = schema.SPARE_PARKING_VLAN
    kinds = {switch.platform for switch in inventory.switches.values()}
    if _is_for_tenants(spare, inventory, lock) or any(platforms.get(kind).cannot("vlan", str(spare)) for kind in kinds):
        return inventory
    return replace(inventory, settings=settings.model_copy(update={"parking_vlan": spare}))


def _is_for_tenants(vlan: int, inventory: Inventory, lock: Lock) -> bool:
    """Whether the pool, the lock or a pin has it."""
    if any(vlan in part for part in inventory.settings.pools.vlan):
        return True
    if any(key.kind in ("vlan", "tag") and value == str(vlan) for key, value in lock.entries()):
        return True
    for owner in inventory.owners.values():
        sections = [*owner.spec.networks.values(), *owner.gateways.values()]
        if any(section.vlan == vlan for section in sections):
            return True
    return False
