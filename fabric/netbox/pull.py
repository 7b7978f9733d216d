"""Works out what NetBox changes in an inventory, and checks the result as `fabctl validate` would."""

import tempfile
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from fabric.errors import InputError
from fabric.files import write_text
from fabric.intent import allocate, cabling, location, lock
from fabric.model.text import listed
from fabric.netbox import pull_cabling, pull_devices, pull_tenants
from fabric.netbox.client import problem
from fabric.netbox.dcim import Dcim
from fabric.netbox.draft import Draft
from fabric.netbox.pull_devices import Devices
from fabric.netbox.sheet_edit import Sheet


def draft_of(root: Path, dcim: Dcim, roles: Sequence[tuple[str, str]] = (), prune: bool = False) -> Draft:
    """Merge what NetBox showed into the inventory's texts. Nothing is written."""
    draft = Draft(root, prune)
    sheet = Sheet(draft.read(cabling.FILE))
    devices = pull_devices.merge(draft, dcim.devices, {row.cells["host"].lower() for row in sheet.rows})
    pull_cabling.merge(draft, sheet, dcim, devices, roles)
    rows = sheet.final_rows()
    _refuse_namesakes(dcim, devices, {row[column].lower() for row in rows for column in ("host", "device")})
    pull_tenants.merge(draft, dcim.devices, devices, sheet)
    _validate(draft)
    return draft


def _refuse_namesakes(dcim: Dcim, devices: Devices, cabled: Collection[str]) -> None:
    """NetBox lets devices of two sites or tenants have one name. Their ports would become one host's."""
    counts = Counter(device.name.lower() for device in dcim.devices)
    if names := [name for name, count in counts.items() if count > 1 and (name in cabled or name in devices)]:
        raise InputError(problem(f"several devices are called {listed(names)}", "rename them, or give --site"))


def _validate(draft: Draft) -> None:
    with tempfile.TemporaryDirectory(prefix="fabctl-") as folder:
        for file in (location.FILE, lock.FILE, *pull_tenants.owner_files(draft), *draft.after):
            if text := draft.after.get(file) or draft.read(file):
                write_text(Path(folder, file), text)
        try:
            allocate.load(Path(folder))
        except InputError as error:
            draft.problems += error.problems
