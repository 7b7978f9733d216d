"""Measure the figures of docs/design/speed.md, and hold each against its target."""

import argparse
import compileall
import importlib
import os
import platform
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measure import ROOT

# Each is a module with a `figures(scratch)`. A child's peak memory is never below what its parent had, so
# `collection`, which serves the devices from this process, is imported late and comes last.
PARTS = (
    "startup",
    "baseline",
    "scaling",
    "growth",
    "largest",
    "platforms",
    "pushing",
    "small_push",
    "tables",
    "service",
    "collection",
)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; by default all")
    chosen = parser.parse_args().parts or PARTS
    if unknown := [name for name in chosen if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}; use {', '.join(PARTS)}")
    # As pip leaves an installed package.
    compileall.compile_dir(ROOT / "fabric", quiet=1)
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    missed, start = 0, time.perf_counter()
    for name in (name for name in PARTS if name in chosen):
        part = importlib.import_module(f"benchmarks.{name}")
        print(f"\n{name}: {part.__doc__.splitlines()[0]}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            for figure in part.figures(Path(scratch)):
                print(f"  {figure}", flush=True)
                missed += figure.reached is False
    print(f"\nThis took {time.perf_counter() - start:.0f} s.")
    sys.exit(f"Targets missed: {missed}" if missed else 0)


if __name__ == "__main__":
    main()
