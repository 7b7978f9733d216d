"""What `explain` found, for the terminal: a table of the answers, then the reason for each."""

from collections.abc import Iterator

from fabric.explain.answers import Answer, Explanation, OneWay
from fabric.model.text import counted, listed
from fabric.report import terminal, words
from fabric.report.style import Painted, paint, plain, quoted, table, wrapped

MOST_LINES = 24
MOST_DOUBTS = 5
HEADLINES = {
    "pass": "The devices do what the intent says.",
    "fail": "The devices do not do what the intent says.",
    "unproven": "No fault shows, but not all of it is proved.",
}
_AGREES = {"pass": "as intended", "fail": "against the intent", "unproven": "not proved"}


def lines(found: Explanation, full: bool) -> Iterator[str]:
    """Tell whether two hosts can talk on each plane, and why. Without `full`, long lists are cut short."""
    hosts = " and ".join(f"{name} ({listed(owners) or 'no tenant'})" for name, owners in found.hosts.items())
    yield f"{paint(found.verdict.upper(), found.verdict)}  {hosts}. {HEADLINES[found.verdict]}"
    yield words.basis(found.report)
    yield ""
    yield from _table(found)
    for there, back in zip(found.directions[::2], found.directions[1::2], strict=True):
        mirrored = not full and _gist(there) == _gist(back) and there.verdict != "fail"
        directions = [there] if mirrored else [there, back]
        for direction in directions:
            yield ""
            title = f"{words.traffic(direction.plane).title}, {direction.sender} -> {direction.receiver}"
            yield paint(title + (", and back for the same reasons" if mirrored else ""), "heading")
            for index, answer in enumerate(direction.answers):
                yield from _answer(answer, full, quote=full or index == 0 or answer.verdict == "fail")
    if found.doubts:
        yield ""
        yield paint("What keeps this from being a proof", "heading")
    for finding in found.doubts[: None if full else MOST_DOUBTS]:
        yield f"   {terminal.title(finding)}"
        yield from wrapped(finding.message, " " * 5)
        yield from quoted(finding.evidence, None if full else 3)
    if not full and found.doubts[MOST_DOUBTS:]:
        yield f"   and {len(found.doubts) - MOST_DOUBTS:,} more, which --full shows"


def _gist(direction: OneWay) -> set[object]:
    """What a direction's answers say, whichever host sends."""
    gist: set[object] = set()
    for answer in direction.answers:
        pairs = frozenset(map(frozenset, answer.pairs))
        gist.add((answer.answer, answer.only, answer.reason, answer.verdict, pairs))
    return gist


def cell(direction: OneWay) -> Painted:
    """Give one direction's answer in a few words."""
    passing = [answer for answer in direction.answers if answer.answer == "can"]
    text = "can, in part" if passing and all(answer.only for answer in passing) else direction.answer
    if direction.verdict != "pass" and text != "unproven":
        text += f" ({_AGREES[direction.verdict]})"
    return Painted(text, direction.verdict)


def _table(found: Explanation) -> Iterator[str]:
    one, other = found.hosts
    margin, gap = max(len(words.traffic(plane).title) for plane in words.planes()), 3
    rows: list[tuple[str | Painted, ...]] = [("".ljust(margin), f"{one} -> {other}", f"{other} -> {one}")]
    for there, back in zip(found.directions[::2], found.directions[1::2], strict=True):
        rows.append((words.traffic(there.plane).title, cell(there), cell(back)))
    if found.directions:
        yield from table(rows, gap)
    for plane, why in found.uncabled.items():
        yield f"{words.traffic(plane).title:{margin + gap}}{paint(why, 'dim')}"


def _answer(answer: Answer, full: bool, quote: bool) -> Iterator[str]:
    pairs = [" -> ".join(pair) for pair in answer.pairs]
    more = f", and {counted(len(pairs) - 1, 'more pair')}" if pairs[1:] and not full else ""
    yield f"   {paint(answer.answer, answer.verdict)}  {plain(pairs[0])}{more}"
    indent = " " * 5
    if full and pairs[1:]:
        yield from wrapped(f"Also {', '.join(pairs[1:])}.", indent)
    yield from wrapped(reason(answer), indent)
    differ = " The devices differ." if answer.verdict == "fail" else ""
    yield from wrapped(f"Intent: {answer.intent}.{differ}", indent)
    if quote:
        yield from quoted(answer.evidence, None if full else MOST_LINES)


def reason(answer: Answer) -> str:
    """Say why packets pass or do not, with what qualifies that."""
    sentences = [answer.reason]
    if answer.answer == "unproven":
        sentences.append("A path may lie in what was not seen.")
    if answer.only:
        sentences.append(f"Only this passes: {', '.join(answer.only)}.")
    if answer.answer == "can" and answer.verdict == "unproven":
        sentences.append("It is not certain to work.")
    return " ".join(sentences)
