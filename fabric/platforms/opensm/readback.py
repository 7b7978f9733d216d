"""The subnet as it was read: its links, the tables at both ends of each, and the manager's settings."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path

from fabric.model.device import Device, Gap, Source
from fabric.model.infiniband import Adapter, PkeyTable, Protection, Subnet, guid_text, managed_ports
from fabric.platforms.common import sm_settings
from fabric.platforms.common.grammar import Grammar, LineMatch

TOPOLOGY, TABLES, MANAGER, KEYS = "ibnetdiscover.txt", "pkeys.txt", "manager.txt", "mkeys.txt"
_NEEDED_SETTINGS = (sm_settings.ENFORCE, sm_settings.LEVEL, *sm_settings.KEYS)
_NO_BEARING = re.compile(r"#.*|(?:vendid|devid|sysimgguid|switchguid|caguid|rtguid)=.*|Non-Chassis Nodes|Chassis .*")


@cache
def _grammar() -> Grammar:
    return Grammar(Path(__file__).with_name("readback.ttp"))


def _lines(device: Device, context: str, file: str, text: str) -> Iterator[tuple[LineMatch | None, Source]]:
    rows = [(number, row.strip()) for number, row in enumerate(text.split("\n"), 1) if row.strip()]
    plain = [" ".join(row.split()) for _, row in rows]
    readings, path = _grammar().read(context, plain), f"show/{device.name}/{file}"
    return ((readings[key], Source(device.name, path, *row)) for key, row in zip(plain, rows, strict=True))


def read(device: Device, subnet: Subnet, show: Mapping[str, str]) -> None:
    """Add the live state, which is `show` by file name, to `subnet`."""
    subnet.is_read = any(file in show for file in (TOPOLOGY, TABLES, MANAGER, KEYS))
    for file in (TOPOLOGY, TABLES, MANAGER):
        if subnet.is_read and file not in show:
            subnet.unknown.append(device.absence(f"there is no show/{device.name}/{file}"))
    if MANAGER in show:
        _read_manager(device, subnet, show[MANAGER])
    if TOPOLOGY in show:
        subnet.adapters = _read_topology(device, subnet, show[TOPOLOGY])
    if TABLES in show and subnet.adapters is not None:
        _read_tables(device, subnet.adapters, show[TABLES])
        subnet.has_tables = True
    elif TABLES in show:
        device.gaps.append(Gap(f"{TABLES} means nothing without {TOPOLOGY}", device.absence(f"no {TOPOLOGY}")))
    if KEYS in show:
        _read_keys(device, subnet, show[KEYS])


def _read_manager(device: Device, subnet: Subnet, text: str) -> None:
    summary: dict[str, tuple[str, Source]] = {}
    for reading, source in _lines(device, "manager", MANAGER, text):
        fields = reading.fields if reading else {}
        if reading and reading.rule == "master":
            subnet.master = int(fields["guid"], 16), source
        elif fields == {"key": "master", "value": "none"}:
            subnet.master = 0, source
        elif not fields or fields["key"] in summary:
            device.gaps.append(
                Gap(f"{MANAGER} cannot be read", source._replace(text="this line is not understood, or is a repeat"))
            )
        else:
            value = sm_settings.as_summarised(fields["value"])
            summary[fields["key"]] = value, source._replace(text=f"{fields['key']} {value}")
    if subnet.master is None:
        subnet.unknown.append(device.absence(f"{MANAGER} does not say which manager is the master"))
    sm_settings.enter(device, subnet, summary, _NEEDED_SETTINGS)


def _read_keys(device: Device, subnet: Subnet, text: str) -> None:
    """Each switch and active adapter must have a line. What did not answer has none that we can read."""
    found: dict[int, list[Protection]] = {}
    confirmed, leased, rule = set(), False, ""
    for reading, source in _lines(device, "keys", KEYS, text):
        rule, fields = (reading.rule, reading.fields) if reading else ("", {})
        if rule == "port":
            protection = Protection(fields["key"] == sm_settings.SET, int(fields["level"]), source)
            found.setdefault(int(fields["guid"], 16), []).append(protection)
            leased = leased or int(fields["lease"]) > 0
        elif rule == "running" and fields["value"] == sm_settings.SET:
            confirmed.add(fields["name"])
        elif rule == "running" and fields["value"] == sm_settings.DEFAULT:
            subnet.default_keys.append(source)
        elif rule == "running":
            subnet.unknown.append(source._replace(text=f"the running manager does not confirm its {fields['name']}"))
    if rule != "end":
        device.gaps.append(Gap(f"{KEYS} is cut short", device.absence("it has no last line `end`")))
    for guid in managed_ports(subnet):
        if guid not in found:
            subnet.unknown.append(device.absence(f"{guid_text(guid)} does not say whether it has an M_Key"))
    subnet.protections = list(chain.from_iterable(found.values()))
    subnet.keys_confirmed = confirmed == {"sm_key", "sa_key"}
    subnet.key_may_lapse = subnet.key_may_lapse or leased


def _description(rest: str) -> str:
    return rest[rest.find('"') + 1 : rest.rfind('"')]


def _switch_name(description: str) -> str:
    """A managed switch calls itself `MF0;name:model/U1`."""
    managed = re.fullmatch(r"MF\d+;([^:]+):.*", description)
    return managed[1] if managed else description


def _read_topology(device: Device, subnet: Subnet, text: str) -> dict[int, Adapter]:
    switches: dict[int, tuple[str, int, int]] = {}
    found: list[tuple[str, dict[str, str], Source]] = []
    description, node, hosts = "", 0, 0
    for reading, source in _lines(device, "topology", TOPOLOGY, text):
        rule, fields = (reading.rule, reading.fields) if reading else ("", {})
        if rule == "origin":
            subnet.own = int(fields["guid"], 16)
        elif rule == "node":
            description, node = _description(fields["rest"]), int(fields["guid"], 16)
            if fields["kind"] == "Switch":
                lid = re.search(r" lid (\d+) lmc \d+$", fields["rest"])
                subnet.switches[node] = int(lid[1]) if lid else 0
                switches[node] = _switch_name(description), subnet.switches[node], int(fields["ports"])
        elif rule == "adapter":
            found.append((description, fields, source))
        elif rule == "link" and fields["rest"].startswith("S-"):
            subnet.trunks.append((_switch_name(description), node, int(fields["number"]), source))
        elif rule == "link":
            hosts += 1
        elif not _NO_BEARING.fullmatch(source.text):
            device.unparsed.append(source)
    adapters: dict[int, Adapter] = {}
    for description, fields, source in found:
        guid, peer, port = int(fields["guid"], 16), int(fields["peer"], 16), int(fields["port"])
        name, lid_of_switch, ports = switches.get(peer, ("", 0, 0))
        # A host can give itself any description, but not the switch's last port, which has no cage.
        internal = port == ports and ports % 2 == 1 and description.endswith("Aggregation Node")
        if guid in adapters:
            device.gaps.append(Gap("two ports have one GUID", source))
        adapters[guid] = Adapter(
            guid, description, name, peer, port, source, int(fields["lid"]), lid_of_switch, internal
        )
    # Each link is listed from both ends.
    if not found or hosts != sum(fields["letter"] == "S" for _, fields, _ in found):
        device.gaps.append(Gap(f"{TOPOLOGY} is not whole", device.absence("its switches and its hosts disagree")))
    return adapters


def _is_repeat(stated: set[tuple[int, str]], guid: int, end: str, rule: str) -> bool:
    """Note what a line says of one end of a port's link, and return whether that was said before.

    A table has many rows, and its capacity closes it.
    """
    subject = guid, f"table of {end}" if rule in ("row", "capacity") else rule
    repeated = subject in stated
    if rule != "row":
        stated.add(subject)
    return repeated


def _read_tables(device: Device, adapters: dict[int, Adapter], text: str) -> None:
    """A table counts once its capacity has followed it. What a port did not answer has none."""
    header: tuple[str, int, Source] | None = None
    entries: set[int] = set()
    rule = ""
    stated: set[tuple[int, str]] = set()
    for reading, source in _lines(device, "tables", TABLES, text):
        rule, fields = (reading.rule, reading.fields) if reading else ("", {})
        if rule in ("adapter", "switch") and re.fullmatch(r"0x[0-9a-f]{16}", fields["guid"]):
            header, entries = (rule, int(fields["guid"], 16), source), set()
            if _is_repeat(stated, header[1], rule, rule):
                device.gaps.append(Gap(f"{TABLES} lists a port twice", source))
        elif header is None or header[1] not in adapters or rule in ("", "adapter", "switch", "end"):
            header = None
        elif _is_repeat(stated, header[1], header[0], rule):
            device.gaps.append(Gap(f"{TABLES} lists a port twice", source))
        elif rule == "row":
            entries.update(entry for word in fields["keys"].split() if (entry := int(word, 16)) & 0x7FFF)
        elif rule == "inbound":
            adapters[header[1]] = replace(adapters[header[1]], checks_inbound=fields["bit"] == "1")
        elif rule == "outbound":
            adapters[header[1]] = replace(adapters[header[1]], checks_outbound=fields["bit"] == "1")
        else:
            end, guid, line = header
            said = f"{line.text} holds {' '.join(f'{entry:#06x}' for entry in sorted(entries)) or 'no key'}"
            table = PkeyTable(frozenset(entries), int(fields["count"]), line._replace(line=None, text=said))
            adapter = adapters[guid]
            adapters[guid] = replace(adapter, table=table) if end == "adapter" else replace(adapter, switch_table=table)
    if rule != "end":
        device.gaps.append(Gap(f"{TABLES} is cut short", device.absence("it has no last line `end`")))
