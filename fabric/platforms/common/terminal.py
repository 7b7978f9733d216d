"""A capture as a terminal session: prompts, the commands typed at them, and what surrounds their output.

What is not output is emptied, so every line keeps its number. What might be output stays, for the parser to
account for.
"""

import re
from typing import Literal, NamedTuple

from fabric.platforms.common import screen

_PROMPT = re.compile(
    r"(?:(?:\([\w.-]{1,64}\) )?(?:\[[\w.-]{1,64}@[^\]]{1,200}\]|[\w.-]{1,64}@[^\s#$]{1,200} ?)[#$]"
    r"|\w[\w.:/-]{0,127}+(?:\([\w./: -]{1,80}\)){0,3}[#>$]|\$(?= |$)|#(?= (?:sudo )?(?:ip -|bridge -|sysctl |vtysh )))"
    r" *+(?P<command>.{0,1000})"
)
_SESSION_LINES = (
    r"Last login: |=~=~=~=|Script (?:started|done) on |(?:Shared c|C)onnection to \S{1,255} closed|logout$|```[a-z]*$"
    r"|Warning: Permanently added |Pagination disabled\.$|\[sudo\] password for "
)
_SESSION_LINE = re.compile(_SESSION_LINES)
# These two start with a literal, which makes them quick on a clean file.
_ANY_SESSION_LINE = re.compile(rf"\n(?=[L=SCWP\[l`])(?:{_SESSION_LINES})", re.MULTILINE)
_ANY_PROMPT = re.compile(r"\n(?:[\w.:/@~-]*+(?:[>$(]| \$)|[\w.:/@~-]++ ?#|\[[\w.-]++@|# (?:sudo|ip|bridge|sysctl|vty))")
# A terminal that logs from the middle of a line, or a person who copies, leaves the prompt out.
_BARE_COMMAND = re.compile(r"\s*+sh(?:ow?)? (?:ru|start)[a-z-]*+(?: [^\n]{0,200})?$", re.MULTILINE)
# EVE-NG has the device add a last line, by which it knows that the config is whole.
_END_MARK = re.compile(r"sed \$a ?(![\w-]+)")
_HEAD = re.compile(r"! ?Command: show |Building configuration\.\.\.")

_WRAPPER = re.compile(r"(?:(?:sudo|do|ssh \S+|docker exec(?: -\w+)? \S+|vtysh -c) )*+")
_CONFIG = re.compile(
    r"(?:sh(?:ow?)? (?:ru|start)[a-z-]*+|wr[ite]* t[erminal]*+)(?: (?:all|san[a-z]*|expand-port-profile))*+"
    r"(?P<part> .+)?|nv config show(?: (?:-o|--output|-r|--rev|--color)[ =]\w+| --all| --expand)*+"
)
_FILE = re.compile(r"(?:cat|less|more|tail(?: -v)? -n ?\+1) [\w./* -]+(?: 2>/dev/null)?")
_STATE = re.compile(
    r"(?:sh(?:ow?)?|ip|bridge|sysctl|nft|tc|nv|net|curl|ibnetdiscover|smpquery|saquery|nvidia-smi|mlxprivhost)(?: .*)?"
)
_LOSSLESS = re.compile(r"no-?more|json(?:[ -]\w+)?|cat|more|less(?: -\w+)*|tee \S+|jq(?: \.)?|python3? -m json\.tool")
_SHELL = re.compile(r"\[?[\w.-]+@")
_BARE_CAT = re.compile(r"(?:sudo )?(?:cat|less|more) [\w./-]+")
_LEAVING = ("exit", "logout", "quit")
_ASIDE = re.compile(
    r"en(?:able)?|term[inal]* .*|vtysh|sudo -[is]|su(?: -)?|ssh \S+|bash|clear|date|hostname|uname.*|export \w+=\S*"
    r"|sh(?:ow?)? (?:ver[sion]*|clock|host[name]*|inv[entory]*)|nv show system|\^C|" + "|".join(_LEAVING)
)
# The first words of what bears on isolation, and the looks of JSON, a route and a sysctl.
_MEANINGFUL = re.compile(
    r"\s*+(?:(?:no )?(?:hostname|interface|vlan|vrf|vxlan|vni|evpn|router|route-map|route-target|neighbor|ip|ipv6"
    r"|switchport|monitor|feature|nv|iface|auto|frr|banner|address-family|security-group) |end$"
    r"|(?:- )?set:|\{|\[\s*+(?:[{\]]|$)|net\.\S+ = |(?:Switch|Ca)\s++[0-9]"
    r"|(?:[A-Z][A-Za-z0-9*]{0,3} ++){0,4}[0-9a-f]{0,4}[.:][0-9a-f.:]{1,45}/[0-9]|\*?via )"
)
_BANNER = re.compile(r"banner \S++(?: (?!file |line |default$)(?P<mark>\S)(?P<rest>.*))?")
# A file that IOS saved has the control character that its terminal shows as `^C`.
_RAW_BANNER = re.compile(r"^(banner [a-z-]+ )\x03([^\x03]*+)\x03", re.MULTILINE)
_STOPPED = ("^C", "q")
_BROKEN_OFF = re.compile(r"(?:Shared c|C)onnection to \S+ closed by ")
# A device says these once.
_ONCE = ("\nhostname ", "\nswitchname ", "\nnv set system hostname ")
_SECOND_CONFIG = "the file holds a second config"


class CaptureFlaw(NamedTuple):
    """A flaw says why a capture cannot be taken for the whole output of its command."""

    cause: str
    line: int
    # Empty where the line has nothing to quote.
    text: str


class Cleaned(NamedTuple):
    """This is a capture with only the device's output left in it, and the reasons to doubt that it is whole."""

    text: str
    flaws: tuple[CaptureFlaw, ...] = ()


class _Turn(NamedTuple):
    """A turn is one prompt, by the index of its row, and the kind of output that its command prints."""

    row: int
    kind: Literal["config", "output", "part", "aside", "last", "nothing", "unknown"]
    # The line that the command adds to the end of its output.
    end_mark: str | None = None


def clean(text: str, is_config: bool = True) -> Cleaned:
    """Blank the prompts, pager marks and login lines of a capture, and report signs that output is missing.

    `text` still has its own line ends. A file that is no config may be the output of any command that reads.
    """
    if "\r" in text and text.count("\r") == text.count("\r\n"):
        text = text.replace("\r", "")
    if "\x03" in text:
        text = _RAW_BANNER.sub(r"\1^C\2^C", text)
    if _is_clean(text):
        return Cleaned(text, _second_config(text) if is_config else ())
    shown = screen.read(text)
    rows, turns = shown.rows, _turns(shown.rows, is_config)
    flaws = []
    for turn in turns:
        if turn.kind == "part":
            flaws.append(CaptureFlaw("the command shows only a part", turn.row + 1, _quotable(rows[turn.row])))
    asked = any(turn.kind in ("config", "output", "part") for turn in turns)
    configs = []
    ends = [*(turn.row for turn in turns), len(rows)]
    for turn, end in zip([_Turn(-1, "aside"), *turns], ends, strict=True):
        body = range(turn.row + 1, end)
        closed = end < len(rows) or turn.kind == "last"
        is_aside = turn.kind in ("aside", "last") and asked and closed
        if is_aside and not any(_MEANINGFUL.match(rows[index]) for index in body):
            rows[body.start : end] = [""] * len(body)
        else:
            flaws += _read_output(shown, body)
        if turn.end_mark and turn.end_mark not in (rows[index].strip().lower() for index in body):
            flaws.append(CaptureFlaw("it is cut short before the export's last line", end, ""))
        if turn.kind == "config" and any(rows[body.start : end]):
            configs.append(CaptureFlaw(_SECOND_CONFIG, turn.row + 1, _quotable(rows[turn.row])))
        if turn.kind != "unknown" and turn.row >= 0:
            rows[turn.row] = ""
    _drop_greeting(rows)
    for number, row in enumerate(rows, 1):
        if screen.has_control(row):
            flaws.append(CaptureFlaw("a line holds control characters, which may hide text", number, ""))
            break
    if is_config and shown.doubtful is not None:
        cause = "the blanks after a pager mark leave the indentation in doubt"
        flaws.append(CaptureFlaw(cause, shown.doubtful + 1, ""))
    text = "\n".join(rows)
    if len(configs) > 1:
        flaws += configs[1:]
    elif is_config:
        flaws += _second_config(text)
    return Cleaned(text, tuple(flaws))


def first_prompt(text: str) -> int | None:
    """Return the number of the first line that shows the text to be a terminal's log, if there is one."""
    shown = screen.read(text)
    lines = [
        turn.row for turn in _turns(shown.rows, True) if turn.kind != "unknown" or _SHELL.match(shown.rows[turn.row])
    ]
    lines += (index for index, row in enumerate(shown.rows) if _SESSION_LINE.match(row) or _BARE_CAT.fullmatch(row))
    lines += shown.pauses
    return min(lines) + 1 if lines else None


def _second_config(text: str) -> tuple[CaptureFlaw, ...]:
    """Find a second config with no prompt before it. It would overwrite the settings of the first."""
    lines = "\n" + text
    for start in _ONCE:
        if (first := lines.find(start)) >= 0 and (second := lines.find(start, first + 1)) >= 0:
            return (CaptureFlaw(_SECOND_CONFIG, lines.count("\n", 0, second + 1), start.strip()),)
    return ()


def _is_clean(text: str) -> bool:
    if not screen.is_plain(text) or " \n" in text or ("\t" in text and "\t\n" in text):
        return False
    headed = "Command: show " in text or "Building configuration" in text
    head, lines = _HEAD.search(text) if headed else None, "\n" + text
    if (head and head.start()) or _ANY_SESSION_LINE.search(lines) or _BARE_COMMAND.match(text):
        return False
    return not (("#" in text or ">" in text or "$" in text) and _ANY_PROMPT.search(lines))


def _quotable(row: str) -> str:
    """Return only the first words of a prompt's row, as an argument could be a secret."""
    return "" if screen.has_control(row) else " ".join(row.split(" ")[:2]).partition("|")[0].strip()


def _turns(rows: list[str], is_config: bool) -> list[_Turn]:
    """Find the prompts. Banners are skipped, as their text may look like a prompt and their closing mark must stay."""
    turns: list[_Turn] = []
    closing = None
    first = next((index for index, row in enumerate(rows) if row and not _SESSION_LINE.match(row)), None)
    for index, row in enumerate(rows):
        if index == first and _BARE_COMMAND.match(row):
            turns.append(_turn(index, row, is_config))
        elif closing:
            if closing in row:
                closing = None
        elif banner := _BANNER.fullmatch(row):
            if not banner["mark"]:
                closing = "EOF"
            elif banner["mark"] not in banner["rest"]:
                closing = banner["mark"]
        elif prompt := _PROMPT.fullmatch(screen.as_typed(row) if screen.has_control(row) else row):
            turns.append(_turn(index, prompt["command"], is_config))
    return turns


def _turn(row: int, typed: str, is_config: bool) -> _Turn:
    command, *filters = (" ".join(part.split()) for part in re.sub("['\"]", "", typed).lower().split("|"))
    if not command and not filters:
        return _Turn(row, "nothing")
    bare = command[wrapper.end() :] if (wrapper := _WRAPPER.match(command)) else command
    if _ASIDE.fullmatch(command) or _ASIDE.fullmatch(bare):
        return _Turn(row, "last" if bare in _LEAVING else "aside")
    config = _CONFIG.fullmatch(bare)
    if not (config or _FILE.fullmatch(bare) or (not is_config and _STATE.fullmatch(bare))):
        return _Turn(row, "unknown")
    end_mark = _END_MARK.fullmatch(filters[-1]) if filters else None
    if end_mark:
        filters.pop()
    if (config and config["part"]) or not all(map(_LOSSLESS.fullmatch, filters)):
        return _Turn(row, "part")
    return _Turn(row, "config" if config else "output", end_mark[1] if end_mark else None)


def _read_output(shown: screen.Screen, body: range) -> list[CaptureFlaw]:
    """Blank the session's own lines, and find a pager mark or a lost connection that no output follows."""
    rows, last, lost = shown.rows, body.start - 1, -1
    for index in body:
        if _SESSION_LINE.match(rows[index]):
            if _BROKEN_OFF.match(rows[index]):
                lost = index
            rows[index] = ""
        elif rows[index] and rows[index] not in _STOPPED:
            last = index
    stop = next((index for index in range(last + 1, body.stop + 1) if index in shown.pauses), None)
    if last < body.start:
        return []
    if stop is not None:
        return [CaptureFlaw("it is cut short at a pager mark", min(stop + 1, len(rows)), "")]
    # Some switches hang up this way after `ssh switch show run`, so a config that reached `end` is whole.
    if lost > last and rows[last] != "end":
        return [CaptureFlaw("the connection was lost during the output", lost + 1, "")]
    return []


def _drop_greeting(rows: list[str]) -> None:
    """Blank a login banner above the device's own heading. A line that could be a command stays."""
    head = next((index for index, row in enumerate(rows) if _HEAD.match(row)), 0)
    if not any(_MEANINGFUL.match(row.lower()) for row in rows[:head]):
        rows[:head] = (row if re.match(r"\s*+[a-z%!]", row) else "" for row in rows[:head])
