"""Slurm-style host ranges: `gpu[01-04,07],login1`."""

import re
from itertools import product
from math import prod

MAX_HOSTS = 200_000

_ITEM = re.compile(r"(?:[^\s,\[\]]|\[[^\[\]]*\])+")
_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")


def expand(text: str) -> list[str]:
    if _ITEM.sub("", text).strip(", \t\n"):
        raise ValueError(f"the brackets in {text!r} do not pair up")
    hosts: list[str] = []
    for item in _ITEM.findall(text):
        parts = re.split(r"\[(.*?)\]", item, flags=re.DOTALL)
        choices = [_numbers(part) if index % 2 else [part] for index, part in enumerate(parts)]
        if len(hosts) + prod(map(len, choices)) > MAX_HOSTS:
            raise ValueError(f"{text!r} names more than {MAX_HOSTS:,} hosts")
        hosts += map("".join, product(*choices))
    return hosts


def _numbers(ranges: str) -> list[str]:
    numbers: list[str] = []
    for part in map(str.strip, ranges.split(",")):
        match = _RANGE.fullmatch(part)
        if match is None:
            raise ValueError(f"{part!r} is not a number or a range such as 01-04")
        first, last = int(match[1]), int(match[2] or match[1])
        if last < first:
            raise ValueError(f"the range {part!r} runs backwards")
        if len(numbers) + last - first >= MAX_HOSTS:
            raise ValueError(f"the range {part!r} names more than {MAX_HOSTS:,} hosts")
        numbers += (str(number).zfill(len(match[1])) for number in range(first, last + 1))
    return numbers
