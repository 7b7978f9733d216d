"""What keeps a clean result from being a proof on any plane: devices not read, and lines not understood."""

from collections.abc import Iterable, Iterator, Mapping

from fabric.findings.finding import Finding, quote
from fabric.findings.report import Vouched
from fabric.findings.rules import Rule
from fabric.model.device import Device, Source
from fabric.model.patterns import matches
from fabric.model.text import counted

# By words of the cause, the step that settles it. The first that fits counts.
_STEPS = {
    "kernel's state is lacking": "put its /etc/network/interfaces beside its frr.conf, in a folder for the device",
    "platform is not one": "if it is a switch or a router, give its config in a form that fabctl reads; "
    "if it is neither, take the file out of the folder",
    "cut short": "save the device's whole config again, to its last line and with paging off",
    "did not answer": "make the device answer, and read it again",
    "not in the snapshot": "add the device's config to the snapshot",
    "file is not there": "put both its /etc/network/interfaces and its frr.conf in the device's folder",
    "two files": "keep one file for each device, and give each device a hostname of its own",
}


def _step(cause: str) -> str:
    return next((step for words, step in _STEPS.items() if words in cause), "mend the cause and read the device again")


def unreadable(devices: Iterable[Device]) -> Iterator[Finding]:
    """Reports each device that was not read whole."""
    for device in devices:
        if device.gaps:
            causes = "; ".join(dict.fromkeys(gap.cause for gap in device.gaps))
            yield Finding(
                Rule.UNREADABLE,
                f"{device.name}: {causes}. What it does for any tenant is unknown.",
                _step(causes),
                quote(gap.source for gap in device.gaps),
            )


def is_vouched(line: Source, patterns: Iterable[str]) -> bool:
    """Whether one of the operator's `vouch` patterns matches the whole line."""
    return any(matches(pattern, line.for_vouching) for pattern in patterns)


def not_vouched(device: Device, patterns: Iterable[str]) -> list[Source]:
    """The lines of a device that are neither understood nor vouched for."""
    return [line for line in device.unparsed if not is_vouched(line, patterns)]


def vouched(devices: list[Device], vouches: Mapping[str, str], more: Iterable[Source]) -> list[Vouched]:
    """Lists the lines that each `vouch` pattern matches, for the report. `more` are further lines to try."""
    if not vouches:
        return []
    lines: list[Source] = []
    for device in devices:
        lines += device.unparsed
    lines += more
    return [
        Vouched(pattern, reason, quote(line for line in lines if matches(pattern, line.for_vouching)))
        for pattern, reason in vouches.items()
    ]


def unparsed(devices: Iterable[Device], vouches: Mapping[str, str]) -> Iterator[Finding]:
    """Reports each device that has lines which are neither understood nor vouched for."""
    for device in devices:
        if lines := not_vouched(device, vouches):
            yield Finding(
                Rule.UNPARSED,
                f"{device.name} has {counted(len(lines), 'line')} that fabctl does not understand.",
                "remove the line; or, if it cannot join tenants, vouch for it (`vouch:` in fabric.yaml, or --vouch)",
                quote(lines),
            )
