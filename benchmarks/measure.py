"""What a whole process costs, and a figure beside its target."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
FABCTL = Path(sys.executable).with_name("fabctl")
# For ten times the fabric.
MOST_GROWTH = 12


class Cost(NamedTuple):
    """`cpu` is user and system time, with that of all children."""

    cpu: float
    wall: float
    mib: float
    output: str

    def __str__(self):
        return f"{self.cpu:.2f} s, {self.mib:,.0f} MiB"


class Figure(NamedTuple):
    name: str
    value: str
    target: str = ""
    reached: bool | None = None

    def __str__(self):
        verdict = f"  [{'reached' if self.reached else 'MISSED'}: {self.target}]" if self.target else ""
        return f"{self.name:38}{self.value}{verdict}"


def at_least(name, ratio, least, costs):
    """A figure that says how many times as fast something is."""
    return Figure(name, f"{ratio:.1f}x as fast ({costs})", f"at least {least}x", ratio >= least)


def require(holds, otherwise):
    """A wrong answer has no speed."""
    if not holds:
        sys.exit(otherwise)


def run(*words, expect=0, says=(), environment=None):
    """Ends the benchmark if the exit status is another, or the output lacks one of `says`."""
    words = [str(word) for word in words]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("FABCTL_")}
    # No run finds what an earlier one parsed, unless it names a cache.
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryDirectory() as empty_cache:
        inherited["XDG_CACHE_HOME"] = empty_cache
        start = time.perf_counter()
        process = subprocess.Popen(words, stdout=output, stderr=output, env=inherited | (environment or {}))
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        said = output.read()
    command, flowing = " ".join(words), " ".join(said.split())
    require(process.returncode == expect, f"{command} exited with {process.returncode}, not {expect}:\n{said[:2000]}")
    for phrase in says:
        require(phrase in flowing, f"{command} did not say {phrase!r}:\n{said[:2000]}")
    return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024, said)


def fabctl(*words, **options):
    """Costs are those of one core and no cache, where the words do not name `--jobs` or the options a cache."""
    if "--jobs" not in words and any(command in words for command in ("render", "audit", "verify", "plan", "push")):
        words += ("--jobs", 1)
    if "environment" not in options and any(command in words for command in ("verify", "plan", "push")):
        words += ("--no-cache",)
    return run(FABCTL, *words, **options)


def passing(tenants, *words, **options):
    return fabctl(*words, says=[f"PASS {tenants:,} tenants are apart"], **options)


def joined(tenants, *words):
    """All of them, in both families."""
    return fabctl(*words, expect=1, says=[f"[ipv{x}] {tenants:,} tenants are joined" for x in (4, 6)])


def median(costs):
    ordered = sorted(costs)
    return ordered[len(ordered) // 2]


def growth(small, large):
    """A figure for each command, from its costs on a fabric and on one ten times the size."""
    for name, cost in large.items():
        cpu, memory = cost.cpu / small[name].cpu, cost.mib / small[name].mib
        value = f"{cpu:4.1f}x the time, {memory:4.1f}x the memory ({cost})"
        yield Figure(name, value, f"at most {MOST_GROWTH}x", max(cpu, memory) <= MOST_GROWTH)
