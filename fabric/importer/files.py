"""A draft as the files of an inventory."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import yaml

from fabric.files import read_text, write_text
from fabric.importer import pools
from fabric.importer.draft import CablingRow, Draft, DraftOwner, Keys
from fabric.intent import cabling, inventory, provider, schema
from fabric.model.text import format_numbers, natural

_FIRST = ("hosts", "vrf", "vni", "route_target", "rd")
_ADDRESSES = "# Each device is reached at its name. Where that is not so, give it an `address`.\n"
_TWINS = "# The devices are twins, which boot from twins/. For the real ones, import again without --twins.\n"
_UNMANAGED = "# fabctl neither adds, changes nor removes these. Delete an entry, and the next push brings it in line.\n"


def file_of(owner: DraftOwner) -> str:
    """Return the path of an owner's file in the inventory."""
    if owner.is_provider:
        return provider.FILE
    return f"{'services' if owner.is_service else 'tenants'}/{owner.name}.yaml"


def all_rows(draft: Draft) -> list[CablingRow]:
    """Return every row, in the order of `cabling.csv`, whose header is its first line."""
    rows: list[CablingRow] = []
    for owner in draft.owners.values():
        rows += owner.rows
    return rows + draft.rows


def write(draft: Draft, folder: Path) -> None:
    """Write `fabric.yaml`, the cabling and each owner's file, in the place of an earlier attempt."""
    for old in (*folder.glob("*/*.yaml"), *folder.glob(provider.FILE)):
        old.unlink()
    settings = {"format": schema.FORMAT, **draft.settings}
    if narrowed := pools.of(draft):
        settings["pools"] = narrowed
    if shares(draft):
        settings["posture"] = "enterprise"
    head = _TWINS if "driver" in settings else _ADDRESSES
    write_text(folder / inventory.FILE, head + _yaml(settings, flow=False) + _yaml({"devices": draft.devices}))
    write_text(folder / cabling.FILE, _table(all_rows(draft)))
    for owner in draft.owners.values():
        write_text(folder / file_of(owner), _owner(owner))
    if draft.staging:
        path = folder / provider.FILE
        staging = _yaml(_short({"staging": draft.staging.keys}), flow=False)
        write_text(path, (read_text(path) if path.exists() else "") + staging)


def shares(draft: Draft) -> bool:
    """Whether anyone uses a service, which the gpu-cloud posture refuses until a person has accepted its risk."""
    if draft.staging:
        return True
    return any(owner.services or set(owner.relays_to.values()) - {owner.name} for owner in draft.owners.values())


def ranges(names: Iterable[str]) -> list[str]:
    """Fold names into Slurm-style ranges, such as `gpu[01-04]`, over the last number of each."""
    numbers: dict[tuple[str, int, str], list[int]] = defaultdict(list)
    texts = []
    parts = [(name, re.fullmatch(r"(.*?)([0-9]{1,9})([^0-9]*)", name)) for name in sorted(set(names), key=natural)]
    padded = {(part[1], len(part[2]), part[3]) for _, part in parts if part and len(part[2]) > 1 and part[2][0] == "0"}
    for name, part in parts:
        if part:
            shape = part[1], len(part[2]), part[3]
            numbers[shape if shape in padded else (part[1], 0, part[3])].append(int(part[2]))
        else:
            texts.append(name)
    for (start, width, end), found in numbers.items():
        spans = ",".join(_padded(span, width) for span in format_numbers(found).split(","))
        texts.append(f"{start}[{spans}]{end}" if len(found) > 1 else f"{start}{spans}{end}")
    return texts


def _padded(span: str, width: int) -> str:
    return "-".join(number.zfill(width) for number in span.split("-"))


def _owner(owner: DraftOwner) -> str:
    hosts = [row.host for row in owner.rows]
    keys: Keys = {"hosts": hosts} | owner.keys
    entries = keys.pop("unmanaged", None)
    if not owner.is_service and not keys["hosts"]:
        del keys["hosts"]
    if owner.networks:
        keys["networks"] = owner.networks
    text = _yaml(_short({key: keys[key] for key in _FIRST if key in keys} | keys), flow=False)
    if entries:
        by_place = {",".join(ranges(places)): texts for places, texts in entries.items()}
        text += _UNMANAGED + yaml.safe_dump({"unmanaged": by_place}, sort_keys=False, width=1000)
    return text


class _OnOneLine(list[object]):
    pass


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(
    _OnOneLine, lambda dumper, items: dumper.represent_sequence("tag:yaml.org,2002:seq", items, True)
)


def _short(keys: Keys) -> Keys:
    """A list of one is its value, and a list of switches is a range."""
    short: Keys = {}
    for key, value in keys.items():
        if isinstance(value, dict):
            short[key] = _short(value)
        elif isinstance(value, list) and not any(isinstance(item, dict) for item in value):
            items = ranges(value) if key in ("switches", "hosts") else value
            short[key] = items[0] if len(items) == 1 else _OnOneLine(items)
        else:
            short[key] = value
    return short


def _yaml(keys: Keys, flow: bool | None = None) -> str:
    """With a `flow` of None, the innermost maps are on one line each."""
    return yaml.dump(keys, Dumper=_Dumper, sort_keys=False, default_flow_style=flow, width=120)


def _table(rows: list[CablingRow]) -> str:
    """Every cell starts with a letter or digit, so none is a formula."""
    used = [n for n, name in enumerate(CablingRow._fields) if name in cabling.REQUIRED or any(row[n] for row in rows)]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([row[n] for n in used] for row in (CablingRow._fields, *rows))
    return text.getvalue()
