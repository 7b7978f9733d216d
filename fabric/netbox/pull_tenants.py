"""From each host's tenant in NetBox to `hosts` in the files of tenants and services. No file is ever removed."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from fabric.errors import InputError
from fabric.intent import hostlist, provider, values
from fabric.intent.cabling import ARRAY_ROLE, GATEWAY_ROLE
from fabric.netbox import yaml_edit
from fabric.netbox.client import problem
from fabric.netbox.dcim import Device
from fabric.netbox.draft import Draft
from fabric.netbox.pull_devices import Devices
from fabric.netbox.sheet_edit import Sheet


def owner_files(draft: Draft) -> list[str]:
    """List the files of the provider, the services and the tenants."""
    found = [provider.FILE]
    for folder in ("services", "tenants"):
        for path in sorted((draft.root / folder).glob("[!.]*")):
            if path.suffix.lower() in (".yaml", ".yml"):
                found.append(f"{folder}/{path.name}")
    return found


def merge(draft: Draft, shown: list[Device], devices: Devices, sheet: Sheet) -> None:
    """Give each host of the sheet to its tenant, whose slug is the name of the file."""
    files = {Path(file).stem.lower(): file for file in owner_files(draft)}
    holders, shared = _holders(draft, list(files.values()))
    rows = sheet.final_rows()
    cabled = {row["host"].lower(): row["host"] for row in rows}
    pruned = {row.cells["host"].lower() for row in sheet.rows if row.removed} - cabled.keys()
    serving = {row["host"].lower() for row in rows if row["role"].lower() in (GATEWAY_ROLE, ARRAY_ROLE)}
    gained: dict[str, set[str]] = defaultdict(set)
    lost: dict[str, set[str]] = defaultdict(set)
    for device in shown:
        key, kind = device.name.lower(), devices.kind(device.name)
        is_host = kind == "server" or (kind is None and key in cabled)
        if key in serving or not (is_host or key in pruned):
            continue
        if key in shared:
            if device.tenant:
                draft.note("Kept servers that tenants share by GPU, though NetBox has one tenant", device.name)
            continue
        if is_host and not device.tenant and provider.FILE in holders.get(key, {}):
            continue
        if key in holders and not device.tenant and not draft.prune:
            draft.note("Kept the tenant of hosts that have none in NetBox; --prune frees them", device.name)
            continue
        target = None
        if device.tenant and is_host:
            target = files.get(device.tenant.lower()) or _new_file(device)
        for file, spelt in holders.get(key, {}).items():
            if file != target:
                lost[file].add(spelt)
        if target and target not in holders.get(key, {}):
            gained[target].add(cabled.get(key) or devices.spelling(device.name))
    for file in sorted({*gained, *lost}):
        draft.after[file] = yaml_edit.with_hosts(draft.read(file), file, gained[file], lost[file])


def _holders(draft: Draft, files: list[str]) -> tuple[dict[str, dict[str, str]], set[str]]:
    """Return the files that list each host, with their spelling of it; and the hosts that are given by GPU."""
    holders: dict[str, dict[str, str]] = {}
    shared: set[str] = set()
    for file in files:
        document = draft.document(file)
        try:
            for host in yaml_edit.hosts_of(document.data.get("hosts")):
                holders.setdefault(host.lower(), {})[file] = host
        except ValueError as error:
            raise InputError(document.problem(("hosts",), str(error), "write hosts like gpu[01-04,07]")) from None
        # The check of the whole inventory reports a wrong `gpus`.
        with suppress(TypeError, ValueError):
            shared.update(hostlist.expand(",".join(document.data.get("gpus") or ()).lower()))
    return holders, shared


def _new_file(device: Device) -> str:
    try:
        return f"tenants/{values.vrf_name(device.tenant)}.yaml"
    except values.Invalid as error:
        cause = f"the tenant of {device.name} cannot be fabctl's: {error.cause}"
        raise InputError(problem(cause, f"change its slug: {error.remedy}")) from None
