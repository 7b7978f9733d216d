"""Masking the secrets of an EOS config, for a snapshot."""

from contextlib import suppress

from fabric.model.device import Capture
from fabric.platforms.common import masking
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.secrets import REMOVED, UNPARSED
from fabric.platforms.eos import agents, parse, rcf_syntax, tree


def scrub(config: str) -> str:
    """Mask a config. A daemon's arguments go, as any may be a secret, but its VRFs bear on isolation and stay."""
    top = tree.annotated(config)
    # The parser would leave out the last section of a config that has no `end`.
    rows = masking.scrub(config, top, lambda: parse.parse("", "", Capture(f"{config}\nend"))).split("\n")
    for _, command, vrfs in agents.commands(top):
        row = rows[command.number - 1]
        if vrfs and REMOVED in row:
            kept = [row[: row.index(REMOVED) + len(REMOVED)], *(f"-vrf={vrf}" for vrf in vrfs)]
            rows[command.number - 1] = " ".join([*kept, UNPARSED] if row.endswith(UNPARSED) else kept)
    for section in top:
        if section.text == "router general":
            _keep_code(section, rows)
    return "\n".join(rows)


def _keep_code(general: Line, rows: list[str]) -> None:
    """Put back the routing control functions that are understood, without their comments."""
    for line in general.walk():
        if line.reading and line.reading.rule == "code":
            with suppress(ValueError):
                rcf_syntax.functions(line.body, line.number + 1)
                rows[line.number : line.number + len(line.body)] = map(rcf_syntax.without_comment, line.body)
