"""An NX-OS config as a snapshot has it."""

from fabric.model.device import Capture
from fabric.platforms.common import masking, outline
from fabric.platforms.common.secrets import UNPARSED
from fabric.platforms.nxos import parse, parse_qos, tree


def scrub(config: str) -> str:
    """Masks the secrets of a config. A banner leaves only its empty lines."""
    text, top = tree.without_banners(config), tree.read(config)
    rows, masked = text.split("\n"), masking.scrub(text, top, lambda: parse.parse("", "", Capture(config))).split("\n")
    for line in parse_qos.lines_read(top):
        if not masked[line.number - 1].endswith(UNPARSED):
            masked[line.number - 1] = outline.without_pager(rows[line.number - 1])
    return "\n".join(masked)
