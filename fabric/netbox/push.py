"""Brings fabctl's objects in NetBox in line with the lock. They are those that have the inventory's tag."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from fabric.intent.design import Design
from fabric.netbox import records
from fabric.netbox.client import Client, Object, batches
from fabric.netbox.records import L2VPNS, PREFIXES, TARGETS, TERMINATIONS, VLANS, VRFS, Record, Reference

_TAGS, _TENANTS = "extras/tags", "tenancy/tenants"
_INTERFACES = ("dcim/interfaces", "virtualization/interfaces")


@dataclass(frozen=True, slots=True)
class _Kind:
    path: str
    noun: str
    # The fields that tell one object from another, and the other fields that fabctl keeps.
    key: tuple[str, ...]
    fields: tuple[str, ...]
    # The endpoints and filters that find what refers to such an object. A deletion would change or delete that too.
    users: tuple[tuple[str, str], ...] = ()


_OWNED = ("description", "tenant")
_EVPN = (*_OWNED, "import_targets", "export_targets")
_TARGET_USERS = tuple((path, f"{way}_target_id") for path in (VRFS, L2VPNS) for way in ("import", "export"))
_VRF_USERS = tuple((path, "vrf_id") for path in (PREFIXES, "ipam/ip-addresses", "ipam/ip-ranges", *_INTERFACES))
_VLAN_USERS = tuple((path, "vlan_id") for path in (PREFIXES, TERMINATIONS, "wireless/wireless-lans", *_INTERFACES))
# Each refers only to those before it.
KINDS = (
    _Kind(TARGETS, "route target", ("name",), _OWNED, _TARGET_USERS),
    _Kind(VRFS, "VRF", ("name",), ("rd", *_EVPN), _VRF_USERS),
    _Kind(VLANS, "VLAN", ("name", "vid"), _OWNED, (*_VLAN_USERS, (VLANS, "qinq_svlan_id"))),
    _Kind(PREFIXES, "prefix", ("prefix", "vrf"), ("vlan", *_OWNED)),
    _Kind(L2VPNS, "L2VPN", ("slug",), ("name", "type", "identifier", *_EVPN), ((TERMINATIONS, "l2vpn_id"),)),
    _Kind(TERMINATIONS, "L2VPN termination", ("assigned_object_type", "assigned_object_id"), ("l2vpn",)),
)


class Change(NamedTuple):
    """One thing that was done, or would be. `keep` is for an object that is no longer wanted, and that others use."""

    action: Literal["add", "change", "remove", "keep"]
    noun: str
    label: str


def push(client: Client, design: Design, name: str, dry_run: bool = False) -> Iterator[Change]:
    """Add, change and then remove objects, and yield each once it is done. One that was cut short can be run again."""
    tag, unsettled = f"fabctl-{name}", records.unsettled(design)
    wanted: dict[str, dict[str, Record]] = {kind.path: {} for kind in KINDS}
    for tenant in design.tenants.values():
        if tenant.name not in unsettled:
            for record in records.of(tenant, tag):
                wanted[record.path].setdefault(record.label, record)
    writer = _Writer(client, tag, dry_run)
    yield from writer.make_tag()
    for kind in KINDS:
        yield from writer.put(kind, list(wanted[kind.path].values()))
    for kind in reversed(KINDS):
        yield from writer.remove(kind, unsettled)


class _Writer:
    """Reads all that it needs before the first write."""

    def __init__(self, client: Client, tag: str, dry_run: bool) -> None:
        self.client, self.tag, self.dry_run = client, tag, dry_run
        self.has_tag = any(item["slug"] == tag for item in client.read(_TAGS, ("slug",), slug=tag))
        self.tenants = {item["slug"].lower(): item["id"] for item in client.read(_TENANTS, ("slug",))}
        # In all of NetBox, one route target has a name and one VRF a distinguisher.
        self.targets = {item["name"]: item["id"] for item in client.read(TARGETS, ("name",))}
        self.distinguishers = {item["rd"]: item["id"] for item in client.read(VRFS, ("rd",)) if item["rd"]}
        # fabctl's objects by their ids. `put` takes out those that are still wanted.
        self.left = {kind.path: self._ours(kind) for kind in KINDS}
        self.owners = {item["id"]: records.owner_of(item["description"]) for item in self.left[L2VPNS].values()}
        self.ids: dict[Reference, int] = {}

    def _ours(self, kind: _Kind) -> dict[int, Object]:
        found = self.client.read(kind.path, (*kind.key, *kind.fields, "tags"), tag=self.tag) if self.has_tag else []
        ours = {}
        for item in found:
            # NetBox ignores a filter that it does not know, and then lists everything.
            if any(tag["slug"] == self.tag for tag in item.pop("tags")):
                ours[item["id"]] = {name: _as_written(value) for name, value in item.items()}
        return ours

    def make_tag(self) -> Iterator[Change]:
        if self.has_tag:
            return
        if not self.dry_run:
            description = "fabctl keeps these objects. Take the tag off one to make it yours."
            self.client.create(_TAGS, [{"name": self.tag, "slug": self.tag, "description": description}])
        yield Change("add", "tag", self.tag)

    def put(self, kind: _Kind, wanted: list[Record]) -> Iterator[Change]:
        """Change the objects that differ, and add those that are missing."""
        present = {_key(kind, item): item for item in reversed(self.left[kind.path].values())}
        changed: list[tuple[Record, Object]] = []
        new: list[tuple[Record, Object]] = []
        for record in wanted:
            fields = {name: self._resolved(value) for name, value in record.fields.items()}
            if "tenant" in kind.fields:
                fields["tenant"] = self.tenants.get(record.owner.lower())
            item = present.pop(_key(kind, fields), None)
            if self.distinguishers.get(fields.get("rd")) not in (None, item and item["id"]):
                fields["rd"] = None
            if item:
                self.ids[record.reference] = self.left[kind.path].pop(item["id"])["id"]
                if changes := {name: value for name, value in fields.items() if item[name] != value}:
                    changed.append((record, changes | {"id": item["id"]}))
            elif kind.path == TARGETS and record.label in self.targets:
                # It is somebody else's, so it is only referred to.
                self.ids[record.reference] = self.targets[record.label]
            else:
                new.append((record, fields | {"tags": [{"slug": self.tag}]}))
        for batch in batches(changed):
            if not self.dry_run:
                self.client.update(kind.path, [fields for _, fields in batch])
            yield from (Change("change", kind.noun, record.label) for record, _ in batch)
        for batch in batches(new):
            # NetBox has no negative id, so in a dry run these match nothing.
            ids = [-1] * len(batch) if self.dry_run else self.client.create(kind.path, [fields for _, fields in batch])
            self.ids.update(zip((record.reference for record, _ in batch), ids, strict=True))
            yield from (Change("add", kind.noun, record.label) for record, _ in batch)

    def _resolved(self, value: Any) -> Any:
        if isinstance(value, Reference):
            return self.ids[value]
        return sorted(map(self._resolved, value)) if isinstance(value, list) else value

    def remove(self, kind: _Kind, unsettled: Collection[str]) -> Iterator[Change]:
        """Delete the objects that are no longer wanted, and that nothing refers to."""
        stale = {number: item for number, item in self.left[kind.path].items() if self._owner(item) not in unsettled}
        for batch in batches(list(stale)):
            # In a dry run, fabctl's own objects still refer to them.
            used = {number for number in batch if not self.dry_run and self._is_used(kind, number)}
            if not self.dry_run:
                self.client.delete(kind.path, [number for number in batch if number not in used])
            for number in batch:
                yield Change("keep" if number in used else "remove", kind.noun, self._label(stale[number]))

    def _is_used(self, kind: _Kind, number: int) -> bool:
        """One id at a time: of several, some of NetBox's filters take only the last."""
        return any(self.client.count(path, **{name: number}) for path, name in kind.users)

    def _owner(self, item: Object) -> str:
        return self.owners.get(item["l2vpn"], "") if "l2vpn" in item else records.owner_of(item["description"])

    def _label(self, item: Object) -> str:
        named = [str(item[name]) for name in ("name", "vid", "prefix") if name in item]
        return " ".join(named) or f"of {self._owner(item)}"


def _key(kind: _Kind, fields: Object) -> tuple[Any, ...]:
    return tuple(fields[name] for name in kind.key)


def _as_written(value: Any) -> Any:
    """NetBox takes an id or a choice's value, and gives back a whole object."""
    if isinstance(value, list):
        return sorted(map(_as_written, value))
    return value.get("id", value.get("value")) if isinstance(value, dict) else value
