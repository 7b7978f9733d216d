"""UFM's live state: its ports, its subnet manager's settings, and the partitions that it adds from a file."""

import json
from collections.abc import Mapping
from typing import Any

from fabric.model.device import Device, Gap, Source
from fabric.model.infiniband import DEFAULT_KEY, Adapter, Member, Subnet
from fabric.platforms.common import partitions_conf, sm_settings
from fabric.platforms.common.reader import MALFORMED, why_malformed

PORTS, SETTINGS, EXTENSION = "ports.json", "smconf.json", "partitions.conf.user_ext"
# These are in the answer that NVIDIA's own client reads. Releases differ in which others they add.
_NEEDED_SETTINGS = (*sm_settings.KEYS, sm_settings.PER_PORT)
# No table is read by a LID here, so all that counts is whether a port has one.
_SOME_LID = 0xFFFF
_MOST_QUOTED = 200


def read(device: Device, subnet: Subnet, show: Mapping[str, str]) -> None:
    """Add the live state, which is `show` by file name, to `subnet`."""
    subnet.is_read = PORTS in show or SETTINGS in show
    # The extension comes before the settings, as it shows that `opensm.conf` was read too.
    for name, reader in ((PORTS, _read_ports), (EXTENSION, _read_extension), (SETTINGS, _read_settings)):
        file = Source(device.name, f"show/{device.name}/{name}", None, "")
        if name not in show:
            if subnet.is_read and name != EXTENSION:
                subnet.unknown.append(device.absence(f"there is no {file.file}"))
            continue
        try:
            reader(device, subnet, file, show[name])
        except MALFORMED as error:
            device.gaps.append(Gap("UFM's answer cannot be read", file._replace(text=why_malformed(error))))


def _read_ports(device: Device, subnet: Subnet, file: Source, text: str) -> None:
    rows = json.loads(text)
    if not isinstance(rows, list) or not rows:
        raise ValueError("it lists no port, not even its own")
    subnet.adapters = {}
    for row in rows:
        if not isinstance(row["logical_state"], str):
            raise ValueError("a port has no logical_state")
        if row["logical_state"].lower() != "down":
            adapter = _adapter(file, row)
            if subnet.adapters.setdefault(adapter.guid, adapter) != adapter:
                device.gaps.append(Gap("two ports have one GUID", adapter.source))


def _adapter(file: Source, row: dict[str, Any]) -> Adapter:
    switch_guid, port = peer_of(row)
    label = str(row.get("peer_port_dname") or "")
    if not port and label.isdecimal():
        port = int(label)
    switch_guid = switch_guid or _guid(row.get("peer_guid")) or _guid(row.get("peer_node_guid"))
    name, description = str(row.get("peer_node_name") or ""), str(row.get("node_description") or "")
    source = file._replace(text=f"{row['guid']} ({description}) is in {name or 'a switch'} port {port or '?'}")
    lid = int(row.get("lid") or _SOME_LID) if row["logical_state"].lower() == "active" else 0
    return Adapter(int(row["guid"], 16), description, name, switch_guid, port, source, lid)


def peer_of(row: dict[str, Any]) -> tuple[int, int]:
    """Return the GUID and the port number of the switch at the far end. Both are 0 where UFM does not give them."""
    switch, _, number = str(row.get("peer") or "").rpartition("_")
    return (_guid(switch), int(number)) if _guid(switch) and number.isdecimal() else (0, 0)


def _guid(written: object) -> int:
    try:
        return int(str(written), 16)
    except ValueError:
        return 0


def _read_settings(device: Device, subnet: Subnet, file: Source, text: str) -> None:
    summary = {}
    for name, written in json.loads(text).items():
        value = sm_settings.as_summarised(written)
        summary[name] = value, file._replace(text=f"{name} {value}")
    of_the_file = (sm_settings.ENFORCE, sm_settings.LEVEL) if subnet.extension_is_read else ()
    sm_settings.enter(device, subnet, summary, (*_NEEDED_SETTINGS, *of_the_file))


def _read_extension(device: Device, subnet: Subnet, file: Source, text: str) -> None:
    """UFM appends this file to the `partitions.conf` that it generates."""
    conf, rows = partitions_conf.read(text), text.split("\n")

    def source(line: int) -> Source:
        return file._replace(line=line, text=rows[line - 1].partition("#")[0].strip()[:_MOST_QUOTED])

    # An error with no line is a file that defines nothing, as it is on a new UFM.
    if conf.error and conf.error[1]:
        device.gaps.append(
            Gap(f"its subnet manager may discard all partitions: {conf.error[0]}", source(conf.error[1]))
        )
        return
    device.gaps += (Gap(f"a line of {EXTENSION} may be read in two ways", source(line)) for line in conf.doubts)
    for definition in conf.definitions:
        if definition.keyless and definition.key != DEFAULT_KEY:
            cause = f"a partition of {EXTENSION} needs a P_Key, or its name may join it to one of UFM's"
            device.gaps.append(Gap(cause, source(definition.line)))
            continue
        for port, full, line in definition.members:
            member = Member(definition.key, port, full, name=definition.name)
            # The last mention wins, so one that is repeated moves to the end.
            subnet.extension.pop(member, None)
            subnet.extension[member] = (source(line),)
    subnet.extension_is_read = True
