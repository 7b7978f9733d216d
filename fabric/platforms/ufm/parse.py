"""UFM's config is its answer to `GET /resources/pkeys?guids_data=true`. This is the twin too."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from fabric.files import without_repeats
from fabric.model import subnet as ib
from fabric.model.device import Capture, Device, Gap, Source
from fabric.model.facts import Fact
from fabric.model.ip import FAMILIES
from fabric.model.subnet import Adapter, Ipoib, Member, Subnet, key_text
from fabric.platforms import partitions
from fabric.platforms.base import RejectedCommand
from fabric.platforms.partitions import Partition
from fabric.platforms.reader import MALFORMED, why_malformed

PORTS, SETTINGS = "ports.json", "smconf.json"
_FULL = {"full": True, "limited": False}


def parse(name: str, file: str, capture: Capture) -> Device:
    subnet = Subnet()
    device = Device(name, "ufm", file, kind="manager", subnet=subnet)
    try:
        _read_partitions(device, json.loads(capture.config, object_pairs_hook=without_repeats))
        if PORTS in capture.show:
            file = f"show/{name}/{PORTS}"
            found = (_adapter(Source(name, file, None, ""), row) for row in json.loads(capture.show[PORTS]))
            subnet.adapters = {}
            for adapter in filter(None, found):
                if subnet.adapters.setdefault(adapter.guid, adapter) != adapter:
                    device.gaps.append(Gap("two ports have one GUID", adapter.source))
        if SETTINGS in capture.show:
            file = f"show/{name}/{SETTINGS}"
            weak = (key for key, value in json.loads(capture.show[SETTINGS]).items() if value == "default")
            subnet.default_keys += (Source(name, file, None, f"{key} default") for key in weak)
    except MALFORMED as error:
        device.gaps.append(Gap("UFM's answer cannot be read", Source(name, file, None, why_malformed(error))))
    return device


def _read_partitions(device: Device, answer: dict[str, Any]) -> None:
    cite, keyed = device.absence, {int(key, 0) & ib.DEFAULT_KEY: entry for key, entry in answer.items()}
    if len(keyed) < len(answer):
        raise ValueError("a key is listed twice")
    said = keyed.get(ib.DEFAULT_KEY, {}).get("membership")
    if said is None:
        device.unparsed.append(cite("UFM does not say whether adapters are full members of the default partition"))
    everyone = Member(ib.DEFAULT_KEY, ib.ALL, _FULL[said or "limited"], name="Default")
    device.facts[everyone] = (cite(f"0x7fff: membership {said or 'unknown'}"),)
    device.facts[ib.CLOSED_DEFAULT[1]] = (cite("UFM's own port is a full member"),)
    for key, entry in keyed.items():
        if not isinstance(entry["partition"], str):
            raise ValueError(f"the name of {key_text(key)} is no text")
        label = f"{key_text(key)} ({entry['partition']})"
        for row in entry["guids"]:
            guid, full = int(row["guid"], 16), _FULL[row["membership"]]
            member = Member(key, guid, full, bool(row.get("index0")), entry["partition"])
            device.facts[member] = (cite(f"{label}: {row['guid']} is {row['membership']}"),)
        # The subnet manager makes the groups of IPv6 as hosts join them.
        if entry.get("ip_over_ib"):
            device.facts |= {Ipoib(key, family): (cite(f"{label}: ip_over_ib"),) for family in FAMILIES}


def _adapter(source: Source, row: dict[str, Any]) -> Adapter | None:
    """Where UFM gives no plain number for the switch's port, the port is 0."""
    if str(row["logical_state"]).lower() == "down":
        return None
    switch, _, number = str(row.get("peer") or "").rpartition("_")
    peer = int(switch, 16) if switch and number.isdigit() else 0
    name, description = str(row.get("peer_node_name") or ""), str(row.get("node_description") or "")
    port = int(number) if peer else 0
    source = source._replace(text=f"{row['guid']} ({description}) is in {name or 'a switch'} port {port or '?'}")
    return Adapter(int(row["guid"], 16), description, name, peer, port, source, int(row.get("lid") or 0))


def held(config: str) -> dict[int, Partition]:
    device = parse("", "", Capture(config))
    if device.gaps:
        raise RejectedCommand(f"any change: {device.gaps[0].source.text}")
    return partitions.by_key(device.facts)


def _entry(key: int, partition: Partition) -> dict[str, Any]:
    listed = [member for member in partition.members.values() if isinstance(member.port, int)]
    rows = [
        {"guid": f"{x.port:016x}", "index0": x.first, "membership": "full" if x.full else "limited"} for x in listed
    ]
    return {"partition": f"api_pkey_{key:#x}", "ip_over_ib": bool(partition.families), "guids": rows}


def write(answer: dict[str, Any]) -> str:
    return json.dumps(answer, indent=1, sort_keys=True) + "\n"


def render(facts: Iterable[Fact]) -> str:
    default = {"partition": "management", "ip_over_ib": False, "guids": [], "membership": "limited"}
    keyed = partitions.by_key(facts)
    return write({f"{key:#x}": _entry(key, x) for key, x in keyed.items()} | {f"{ib.DEFAULT_KEY:#x}": default})


def apply(config: str, commands: Sequence[str]) -> str:
    keyed = held(config)
    touched = partitions.run(keyed, commands)
    if ib.DEFAULT_KEY in touched:
        raise RejectedCommand(
            "a change of the default partition: UFM's API cannot make one",
            "set `default_membership = limited` in UFM's gv.cfg, take hosts out of 0x7fff, and restart UFM",
        )
    answer = {int(key, 0) & ib.DEFAULT_KEY: entry for key, entry in json.loads(config).items()}
    for key in touched:
        name = {"partition": answer.pop(key)["partition"]} if key in answer else {}
        if key in keyed:
            answer[key] = _entry(key, keyed[key]) | name
    return write({f"{key:#x}": entry for key, entry in answer.items()})


def restore(config: str, wanted: str) -> list[str]:
    return partitions.change(*(parse("", "", Capture(text)).facts for text in (config, wanted)))
