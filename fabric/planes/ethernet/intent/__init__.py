"""What a tenant may ask of Ethernet, and the IDs and addresses that it gets."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import chain

from fabric.errors import Problem
from fabric.intent.allocation import Allocation, Intent
from fabric.intent.design import Tenant
from fabric.intent.inventory import Inventory, Owner
from fabric.intent.ledger import Ledger, Need
from fabric.intent.lock import Key, Lock
from fabric.planes.ethernet import PLANE
from fabric.planes.ethernet.intent import (
    fabrics,
    gateways,
    groups,
    needs,
    parking,
    pins,
    relays,
    rules,
    sharing,
    tenants,
)
from fabric.planes.ethernet.intent.allocator import Allocator
from fabric.planes.ethernet.intent.layout import lay_out
from fabric.planes.ethernet.intent.needs import Held
from fabric.planes.ethernet.intent.overlaps import Overlaps


class EthernetIntent(Intent):
    """Lays each owner's networks out. `layouts` has them, for the planes that use those networks."""

    plane = PLANE

    def __init__(self, allocation: Allocation) -> None:
        super().__init__(allocation)
        self._of_layouts: list[Problem] = []
        inventory, owners = self.inventory, self.inventory.owners
        layouts = {name: lay_out(inventory, owner, self._of_layouts) for name, owner in owners.items()}
        self._fabrics = fabrics.find(inventory, chain.from_iterable(layouts.values()), self._of_layouts)
        self.layouts = relays.added(inventory, allocation.stored, self._fabrics, layouts)
        self._met = {name: sharing.meetings(inventory, self.layouts, owner) for name, owner in owners.items()}

    @staticmethod
    def with_defaults(inventory: Inventory, stored: Lock) -> Inventory:
        return parking.settled(inventory, stored)

    def check(self) -> Iterator[Problem]:
        yield from self._of_layouts
        yield from rules.check(self.inventory, self.layouts)
        for name, owner in self.inventory.owners.items():
            yield from fabrics.check(self._fabrics, owner, self.layouts[name])
            yield from gateways.check(self.inventory, self._fabrics, owner, self.layouts[name])
            yield from sharing.check(self.inventory, self.layouts, self._fabrics, owner, self._met[name])
            yield from relays.check(self.inventory, self.layouts, owner)

    def serves_without_hosts(self, owner: Owner) -> bool:
        return bool(pins.switches(owner)) or groups.is_staging(self.inventory, owner)

    def needs(self, owner: Owner) -> Iterator[Need]:
        return needs.of(self.inventory, self._held, owner, self.layouts[owner.name])

    @cached_property
    def _held(self) -> Held:
        return Held(self.allocation.stored)

    def allocate(self, ledger: Ledger, needs: list[Need]) -> None:
        subnets = Allocator(self.allocation, self.layouts, ledger).allocate(needs)
        self.allocation.problems += Overlaps(self.inventory, self.layouts, subnets, self._met).problems()
        transit = sharing.transit(self.inventory, self.layouts, self._fabrics, self._met)
        self._tenants = tenants.Tenants(self.inventory, self.layouts, subnets, self._met, transit, self._fabrics)

    def fill_in(self, tenant: Tenant, values: Mapping[Key, str]) -> Tenant:
        return self._tenants.filled_in(tenant, values)
