"""Damages the files that fabctl reads, and checks that it neither crashes, hangs nor passes them.

tests/verifier/test_fuzz.py runs a few seeds. For a longer run: python -m tests.support.fuzzing --seconds 480
"""

import argparse
import json
import random
import re
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import fabric
from fabric import platforms
from fabric.collect import manifest, snapshot
from fabric.compiler import configs
from fabric.errors import InputError
from fabric.platforms.common import bundle
from fabric.report import terminal
from fabric.verifier import verdict
from tests.platforms.ios import routers
from tests.platforms.junos import switches as junos
from tests.support import ifupdown, kubernetes, storage, terminals
from tests.support.site import ROOT, Site

INVENTORIES = ("demo", "enterprise", "hgx", "nexus", "spectrum")
NUMBERS = ("0", "-1", "4095", "65536", "4294967296", "9" * 30, "9" * 5000, "1e9", "0x", "\u00b2", "\u0663", "1.5", "00")
RANGES = ("1-999999999", "1-4094", "9-1", "1-", "1,,2", "1-9999," * 2000 + "1", "[1-99999][1-99999]", "[1-9]" * 40)
WORDS = (
    *("", "::", "::/0", "0.0.0.0/0", "10.0.0.0/33", "1.1.1.1.1", "fe80::1%x", "1:1:1", "*:*", "auto", "all", "none"),
    *(
        "default",
        "vrf",
        "no",
        "end",
        "{{",
        "}}",
        "{",
        "[",
        "]",
        '"',
        "'",
        "\\",
        "#",
        "%s",
        "*a",
        "&a",
        "<<:",
        "? ",
        "|",
    ),
    *(
        "\0",
        "\x1b[",
        "\b",
        "\r",
        "\x0c",
        "\x85",
        "\u2028",
        "\xa0",
        "\ufeff",
        "\U0001f4a5",
        "\\ud800",
        '"\\ud800"',
        "\u0130",
    ),
    *("--More--", "leaf1#", "banner motd ^", "2.5E+15", "1-Jan", "null", "true", "[]", "{}", "[" * 3000, "a" * 30_000),
)
REPEATED = (
    " ",
    "1",
    "1,",
    "1-",
    "a ",
    "1 ",
    "1.",
    ":",
    "/",
    "a:",
    "key",
    "(",
    "[",
    "'",
    "\b",
    "\x1b[",
    "-",
    "1/1,",
    "A ",
)
VALUES = (
    None,
    True,
    -1,
    0,
    10**12,
    -(10**12),
    1e400,
    0.5,
    "",
    "x",
    "\ud800",
    "1-999999999",
    [],
    {},
    [[]],
    [{}],
    [None],
)


class Sample(NamedTuple):
    """One device of a snapshot, with the others as they are when parsed."""

    name: str
    platform: str
    twin: bool
    files: dict[str, bytes]
    others: list


class Hang(BaseException):
    pass


@contextmanager
def patience(seconds):
    """A guard against a hang, in CPU time and far above what any case takes."""

    def ring(*_):
        raise Hang

    before = signal.signal(signal.SIGVTALRM, ring)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def samples(folder):
    readings = [x for x in snapshot.read(folder) if x.capture]
    devices = [x.parse() for x in readings] if len(readings) <= 8 else []
    for x in readings:
        paths = [folder / x.file, *folder.glob(f"show/{x.name}/*")]
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        yield Sample(x.name, x.platform, x.twin, files, [each for each in devices if each.name != x.name])


def own_samples(scratch):
    """Every platform: the golden configs, and twins of a GPU server, of UFM, of an array and of a cluster."""
    site = Site(shutil.copytree(ROOT / "inventories/hgx", scratch / "hgx", ignore=shutil.ignore_patterns(".fabctl")))
    site.edit("fabric.yaml", "opensm", "ufm")
    site.push()
    site.run("collect", "--out", scratch / "twins")
    array = storage.filer(scratch / "filer")
    array.push()
    array.run("collect", "--out", scratch / "array")
    found = [x for name in ("demo", "nexus", "spectrum", "evpn") for x in samples(ROOT / "golden" / name)]
    arrays = (x for x in samples(scratch / "array") if x.platform == "ontap")
    campus = kubernetes.campus(scratch / "campus")
    campus.push()
    campus.run("collect", "--out", scratch / "cluster")
    clusters = (x for x in samples(scratch / "cluster") if x.platform == "kubernetes")
    audited = [Sample("edge", "ios", False, {"configs/edge.cfg": routers.router().encode()}, [])]
    leaf = bundle.join(ifupdown.files().items())
    audited.append(Sample("leaf1", "ifupdown", False, {"configs/leaf1.cfg": leaf.encode()}, []))
    audited.append(Sample("leaf1", "junos", False, {"configs/leaf1.cfg": junos.in_braces(junos.leaf()).encode()}, []))
    return [*(x._replace(twin=True) for x in found), *samples(scratch / "twins"), *arrays, *clusters, *audited]


def shared_samples(shared):
    return [x for path in sorted(shared.glob("c*/*/*/configs")) for x in samples(path.parent)]


def pick(chance, among):
    platform = chance.choice(sorted({x.platform for x in among}))
    return chance.choice([x for x in among if x.platform == platform])


def damaged(chance, data):
    text = data.decode(errors="replace")
    if text.lstrip()[:1] in ("{", "[") and chance.random() < 0.7:
        with suppress(ValueError):
            return json.dumps(_damaged_json(chance, json.loads(text))).encode()
    rows = text.split("\n")
    for _ in range(chance.choice((1, 1, 2, 4, 12))):
        at = chance.randrange(len(rows))
        rows[at : at + 1] = _damaged_row(chance, rows[at], chance.choice(rows)) or [""]
    data = "\n".join(rows).encode()
    at, kind = chance.randrange(len(data) + 1), chance.random()
    return data[:at] if kind < 0.08 else data[:at] + chance.randbytes(3) + data[at:] if kind < 0.14 else data


def _damaged_row(chance, row, other):
    def swap(pattern, new):
        found = list(re.finditer(pattern, row[:500]))
        spot = chance.choice(found) if found else None
        return [row[: spot.start()] + new + row[spot.end() :] if spot else row + new]

    word = r"[^\s,]+"
    match chance.randrange(12):
        case 0:
            return []
        case 1:
            return [row, other]
        case 2:
            return [chance.choice((row.lstrip(), " " + row, row.upper(), f"no {row}", row[: len(row) // 2]))]
        case 3 | 4:
            return swap(r"[0-9]+", chance.choice(NUMBERS))
        case 5:
            return swap(r"[0-9]+", chance.choice(RANGES))
        case 6:
            return swap(r"\b", chance.choice(REPEATED) * chance.choice((40, 4000)) + chance.choice(("", "!")))
        case 7 | 8:
            return swap(word, chance.choice(re.findall(word, other[:500]) or [""]))
    return swap(chance.choice((word, word, r"\b")), chance.choice(WORDS))


def _damaged_json(chance, value):
    if not (value and isinstance(value, dict | list)) or chance.random() < 0.05:
        return chance.choice((*VALUES, *NUMBERS))
    key, kind = chance.choice(list(value) if isinstance(value, dict) else range(len(value))), chance.random()
    if kind < 0.07:
        del value[key]
    elif kind < 0.14 and isinstance(value, dict):
        value[chance.choice((*WORDS, *NUMBERS, "\ud800"))] = value.pop(key)
    else:
        value[key] = _damaged_json(chance, value[key])
    return value


def read(folder, sample, files, listed=False):
    """The device that these files give. With `listed`, a manifest has the sample as it was."""
    shutil.rmtree(folder, ignore_errors=True)
    for file, data in files.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_bytes(data)
    if listed:
        (folder / manifest.FILE).write_bytes(listed if isinstance(listed, bytes) else _manifest(sample))
    return snapshot.read(folder, {sample.name: sample.platform} if listed is False else None)


def _manifest(sample):
    sums = {file: manifest.checksum(data) for file, data in sample.files.items()}
    entry = manifest.Listed(platform=sample.platform, time="2026-01-01", status="ok", twin=sample.twin, sha256=sums)
    return manifest.Manifest(format=1, devices={sample.name: entry}).model_dump_json(indent=1).encode()


def _audit(readings, others=()):
    report = verdict.audit([*others, *(x.parse() for x in readings)], {})
    json.dumps(report.to_json())
    terminal.render(report, False).encode()
    return report.verdict


def changed(chance, folder, among):
    """Whatever is done to a file, there is a verdict. Against a manifest it is never `pass`."""
    sample = pick(chance, among)
    file = chance.choice((next(iter(sample.files)), *sample.files))
    files, listed = sample.files | {file: damaged(chance, sample.files[file])}, chance.choice((True, False, None))
    readings = read(folder, sample, files, listed)
    if listed and files != sample.files:
        assert any("changed since" in gap.cause for gap in readings[0].gaps), "a change does not show"
    said = _audit(readings, sample.others if chance.random() < 0.25 else ())
    assert said != "pass" or not listed or files == sample.files, "a changed file passes"
    if readings[0].capture and chance.random() < 0.25:
        platforms.parser(readings[0].platform).scrub(readings[0].capture.config)


# With no manifest, a cut before the last of these shows.
_ENDS = {
    "eos": rb"\nend\b",
    "ios": rb"\nend\b",
    "linux": rb"\nend\b",
    "nxos": rb"(?s)(?<=\nfeature bgp\n).*\nrouter bgp ",
    "nvos": rb"\}",
    "ufm": rb"\}",
    "ontap": rb"\}",
    "gpu-host": rb"### end",
}


def cut(chance, folder, among):
    sample = pick(chance, [x for x in among if x.platform in _ENDS])
    file, data = next(iter(sample.files.items()))
    for end in list(re.finditer(_ENDS[sample.platform], data))[-1:]:
        length = chance.randrange(end.start() if sample.platform == "nxos" else 0, end.end())
        (reading,) = read(folder, sample, sample.files | {file: data[:length]})
        assert reading.parse().gaps, "a cut does not show"


def pasted(chance, folder, among):
    """A terminal session means what its output does, and one that ends at a pager mark is cut short."""
    sample = pick(chance, [x for x in among if x.platform in terminals.PROMPTS])
    file, data = next(iter(sample.files.items()))
    mark, (prompt, command) = chance.choice(list(terminals.PAGERS.values())), terminals.PROMPTS[sample.platform]
    text, stops = terminals.paged(data.decode(), mark, chance.randrange(2, 60)), chance.random() < 0.3
    if stops:
        text = text[: text.index("\n", chance.randrange(len(text) // 2, len(text))) + 1] + mark + "\n"
    if chance.random() < 0.7:
        text = terminals.session(text, prompt, command)[0]
    text = text.replace("\n", chance.choice(("\n", "\r\n", "  \r\n", "\r\r\n")))
    encoded = text.encode(chance.choice(("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")))
    device = read(folder, sample, sample.files | {file: encoded}, False if stops else None)[0].parse()
    if stops:
        assert any("pager" in gap.cause for gap in device.gaps), "a cut at a pager mark does not show"
    elif not (mark.strip() == "--More--" and any("in doubt" in gap.cause for gap in device.gaps)):
        assert _meaning(device) == _meaning(read(folder / "clean", sample, sample.files)[0].parse()), "misread"


def _meaning(device):
    return set(device.facts), [x.text for x in device.unparsed], [gap.cause for gap in device.gaps]


def manifests(chance, folder, among):
    sample = pick(chance, among)
    with suppress(InputError):
        _audit(read(folder, sample, sample.files, damaged(chance, _manifest(sample)) or b" "))
        snapshot.join(folder / "joined", [folder])


def inventory(chance, folder, among):
    """Its YAML, its cabling or its lock: it is refused with a message, or it can be rendered."""
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(
        ROOT / "inventories" / chance.choice(INVENTORIES), folder, ignore=shutil.ignore_patterns(".*", "twins")
    )
    kind = chance.choice(("fabric.yaml", "cabling.csv", "*/*.yaml", "*.lock"))
    path = chance.choice(sorted(folder.glob(kind)) or sorted(folder.glob("*/*.yaml")))
    path.write_bytes(damaged(chance, path.read_bytes()))
    try:
        design = fabric.load(folder)
    except InputError as error:
        assert error.problems, "an error has no message"
    else:
        configs.render(design)


TARGETS = (changed, changed, changed, changed, inventory, inventory, cut, pasted, manifests)


def attempt(seed, folder, among, seconds=20):
    chance = random.Random(seed)
    with patience(seconds):
        TARGETS[seed % len(TARGETS)](chance, folder, among)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="of CPU time")
    parser.add_argument("--seed", type=int, default=1000, help="the first")
    parser.add_argument("--patience", type=float, default=2, help="the CPU seconds after which a case has hung")
    options, scratch, faults = parser.parse_args(), Path(tempfile.mkdtemp(prefix="fuzz-")), Counter()
    among, seed = [*own_samples(scratch), *shared_samples(ROOT.parent / "shared")], options.seed
    end = time.process_time() + options.seconds
    while seed == options.seed or time.process_time() < end:
        try:
            attempt(seed, scratch / "case", among, options.patience)
        except (Exception, Hang) as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [x for x in frames if Path(x.filename).is_relative_to(ROOT / "fabric")] or frames
            kind = f"{type(error).__name__} at " + ", ".join(f"{Path(x.filename).name}:{x.lineno}" for x in ours[-2:])
            faults[kind] += 1
            if faults[kind] == 1:
                kept = shutil.copytree(scratch / "case", scratch / str(seed))
                print(f"{kind}: {str(error)[:100]!a}, in {kept}", flush=True)
        seed += 1
    print(f"{seed - options.seed:,} cases, {faults.total():,} faults of {len(faults)} kinds")
    if not faults:
        shutil.rmtree(scratch)
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
