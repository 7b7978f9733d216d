"""Merges NetBox's cables into the sheet. A row changes or goes only for what NetBox shows, never for its silence."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from fabric.errors import Problem
from fabric.intent import cabling, gpus, values
from fabric.netbox import cables
from fabric.netbox.cables import Cable
from fabric.netbox.dcim import Dcim, Interface
from fabric.netbox.draft import Draft
from fabric.netbox.pull_devices import Devices
from fabric.netbox.sheet_edit import Row, Sheet

# A device and one of its interfaces, spelt one way.
End = tuple[str, str]
Cells = dict[str, str]


def merge(draft: Draft, sheet: Sheet, dcim: Dcim, devices: Devices, roles: Sequence[tuple[str, str]]) -> None:
    """Update, add and remove rows. `roles` pairs patterns of NIC names with the role that a new one gets."""
    merger = _Merger(draft, sheet, dcim, devices)
    new = list(cables.of(draft, dcim, devices))
    new = merger.match(new, merger.both_ends, lambda row, cable: True)
    new = merger.match(new, merger.near, merger.has_moved)
    new = merger.match(new, merger.host_and_port, merger.is_renamed)
    merger.add(new, roles)
    for row in merger.unmatched:
        merger.settle(row)
    draft.after[cabling.FILE] = sheet.text()


class _Merger:
    def __init__(self, draft: Draft, sheet: Sheet, dcim: Dcim, devices: Devices) -> None:
        self.draft, self.sheet, self.devices = draft, sheet, devices
        self.unmatched = dict.fromkeys(sheet.rows)
        self.shown_devices = {device.name.lower() for device in dcim.devices}
        self.shown = {self._end(interface.device.name, interface.name): interface for interface in dcim.interfaces}
        # NetBox's cables by their switch port, as a row spells it.
        self.taken: dict[End, Cable] = {}

    def _end(self, device: str, name: str) -> End:
        if device not in self.devices and (number := values.small_number(name)) is not None:
            name = str(number)
        return device.lower(), (self.devices.port(device, name) or name).lower()

    def near(self, cells: Cells) -> End:
        return self._end(cells["host"], cells["nic"])

    def far(self, cells: Cells) -> End:
        return self._end(cells["device"], cells["port"])

    def both_ends(self, cells: Cells) -> object:
        return frozenset((self.near(cells), self.far(cells)))

    def host_and_port(self, cells: Cells) -> object:
        return cells["host"].lower(), self.far(cells)

    def has_moved(self, row: Row, cable: Cable) -> bool:
        """A bond may have a further cable, which is hidden. A link that has moved is removed and added."""
        return not cable.is_link and (not cable.interface.lag_name or self.far(row.cells) in self.shown)

    def is_renamed(self, row: Row, cable: Cable) -> bool:
        """A tray's GPUs have no cable, and all have one slot."""
        if cable.is_link or not cable.interface.peer:
            return False
        return self.near(row.cells) not in self.shown or bool(cable.interface.lag_name)

    def match(
        self, new: list[Cable], key: Callable[[Cells], object], fits: Callable[[Row, Cable], bool]
    ) -> list[Cable]:
        """Update the rows that have a cable's key, and return the cables that found none."""
        rows: dict[object, list[Row]] = defaultdict(list)
        for row in self.unmatched:
            rows[key(row.cells)].append(row)
        left = []
        for cable in new:
            if cable.interface.peer:
                self.taken[self.far(cable.cells)] = cable
            found = [row for row in rows.get(key(cable.cells), ()) if row in self.unmatched and fits(row, cable)]
            if not found:
                left.append(cable)
            elif cable.is_link:
                # It may be listed from both its ends.
                for row in found:
                    del self.unmatched[row]
            else:
                del self.unmatched[found[0]]
                self._update(found[0], cable)
        return left

    def _update(self, row: Row, cable: Cable) -> None:
        moved = self.far(row.cells) != self.far(cable.cells)
        cells = dict(cable.cells)
        if not moved:
            del cells["device"], cells["port"]
        if row.cells["bond"] and not moved and not cable.interface.lag_name and not self.draft.prune:
            # NetBox has the members, and nobody has entered the bond.
            cells["nic"], cells["mac"] = row.cells["nic"], row.cells["mac"]
        for column, value in cells.items():
            may_clear = column == "bond" and (moved or self.draft.prune)
            if (value or may_clear) and not self._same(column, row.cells, value):
                row.changes[column] = value

    def _same(self, column: str, cells: Cells, value: str) -> bool:
        """Whether a cell says this already, in any spelling."""
        old = cells[column]
        if column == "bond":
            old = self.devices.port(cells["device"], old) or old
        elif column == "mac":
            old, value = (mac.translate(str.maketrans("", "", ":.-")) for mac in (old, value))
        elif column == "guid":
            with suppress(values.Invalid):
                is_gpu = self.devices.kind(cells["device"]) == "domain"
                number = gpus.read("", "gpu0", "", "1", old, 0).guid if is_gpu else values.guid(old)
                return number == int(value, 16)
        return old.lower() == value.lower()

    def add(self, new: list[Cable], patterns: Sequence[tuple[str, str]]) -> None:
        """Add rows. A port with no role is left out, since a push would park it."""
        known = {self.near(cells): cells["role"] for cells in self.sheet.final_rows()}
        for cable in new:
            by_name = (role for pattern, role in patterns if fnmatchcase(cable.cells["nic"], pattern))
            role = cable.cells["role"] or known.get(self.near(cable.cells)) or next(by_name, "")
            if cable.is_link:
                self.sheet.added.append(cable.cells | {"role": cables.LINK_ROLE})
            elif not role:
                self.draft.note("Left out NICs with no role; set the custom field fabctl_role, or give --role", cable)
            elif cable.needs_guid and not cable.cells["guid"]:
                self.draft.note("Left out ports that have no GUID in their WWN", cable)
            else:
                self.sheet.added.append(cable.cells | {"role": role})

    def settle(self, row: Row) -> None:
        """Keep or remove a row that is none of NetBox's cables."""
        near, far = self.near(row.cells), self.far(row.cells)
        label, port = f"{row.cells['host']}:{row.cells['nic']}", f"{row.cells['device']}:{row.cells['port']}"
        may_prune = self.draft.prune and near[0] in self.shown_devices
        if self.devices.kind(row.cells["device"]) == "domain":
            self.draft.note("Kept GPUs that NetBox does not show", label)
        elif rival := self._rival(near, far):
            row.removed = may_prune or self.devices.kind(row.cells["host"]) == "switch"
            if not row.removed:
                cause = f"the sheet has {label} on {port}, and NetBox has {rival}"
                remedy = "give --prune to remove the row" if near[0] in self.shown_devices else "delete the row by hand"
                self.draft.problems.append(Problem(cabling.FILE, row.line, cause, f"correct NetBox, or {remedy}"))
        elif self._is_unplugged(near, far) and near[0] in self.shown_devices:
            row.removed = may_prune
            if not row.removed:
                self.draft.note("Kept rows that have no cable in NetBox; --prune removes them", label)
        else:
            self.draft.note("Kept rows that NetBox does not show", label)

    def _is_unplugged(self, near: End, far: End) -> bool:
        """Whether NetBox shows a row's port with no cable. The NIC alone may be a LAG, which never has one."""
        ends = [self.shown[end] for end in (near, far) if end in self.shown]
        is_shown = far in self.shown or any(end.is_infiniband for end in ends)
        return is_shown and not any(end.has_cable for end in ends)

    def _rival(self, near: End, far: End) -> str | None:
        """Name a cable that NetBox has at either end of a row, and that leads to another device or port."""
        if far in self.taken:
            return f"{self.taken[far]} there"
        for end, other in ((far, near), (near, far)):
            interface = self.shown.get(end)
            if interface and interface.peer and self._differs(interface.peer, other):
                return f"{interface} on {interface.peer}"
        return None

    def _differs(self, peer: Interface, end: End) -> bool:
        """A name that could not be taken over says nothing, unless it is a switch's that fabctl can read."""
        found = self._end(peer.device.name, peer.name)
        return found != end if self.devices.port(peer.device.name, peer.name) else found[0] != end[0]
