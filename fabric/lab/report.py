"""The probe's result for people."""

from collections.abc import Iterator
from itertools import groupby

from fabric.analysis.parties import UNDERLAY
from fabric.lab.probe import ProbeResult, ProbeRow
from fabric.model.infiniband import INFINIBAND
from fabric.model.text import counted
from fabric.report.style import paint, table

_EXAMPLES = 2


def lines(result: ProbeResult) -> Iterator[str]:
    """Tell whether real packets agree with `verify`, with a table of the paths that matter."""
    rows = result.rows
    disagreeing = sum(row.disagrees for row in rows)
    if disagreeing:
        yield f"{paint('MISMATCH', 'fail')}  Packets contradict verify on {counted(disagreeing, 'path')}."
    elif result.ok:
        yield f"{paint('PASS', 'pass')}  By packets, every tenant is connected and apart, as verify says."
    elif result.report.verdict == "pass" and not all(result.trials.values()):
        yield f"{paint('FAIL', 'fail')}  verify passes, but a host did not get its BGP session or its lease."
    else:
        yield f"{paint('FAIL', 'fail')}  Packets do not contradict verify, whose verdict is {result.report.verdict}."
    cells = [("from", "to", "plane", "delivered", "verify says", "")]
    for _, group in groupby(rows, lambda row: row[:2]):
        cells += (_cells(row, first=not number) for number, row in enumerate(group))
    yield ""
    yield from table(cells)
    yield ""
    yield "Counts are pairs of NICs. On every other path, and to every other tunnel endpoint,"
    yield "nothing was delivered, and verify says `apart`."
    if result.trials:
        outcomes = [(trial.nic, trial.what, "yes" if ok else "NO") for trial, ok in result.trials.items()]
        yield ""
        yield from table([("NIC", "asked for", "got it"), *outcomes])
    if INFINIBAND in result.report.matrices:
        yield "On InfiniBand, a path counts as delivered if OpenSM grants it."


def _cells(row: ProbeRow, first: bool) -> tuple[str, str, str, str, str, str]:
    receiver = "(underlay)" if row.receiver == UNDERLAY else row.receiver
    count = f"{row.wanted - len(row.lost)} of {row.wanted}" if row.wanted else str(len(row.delivered))
    examples = [f"{one} > {other}" for one, other in (row.lost or row.delivered)[:_EXAMPLES]]
    note = ""
    if not row.as_intended:
        note = ("lost: " if row.lost else "") + ", ".join(examples)
    predicted = f"{row.predicted} (WRONG)" if row.disagrees else row.predicted
    ends = (row.sender, receiver) if first else ("", "")
    return *ends, row.plane, count, predicted, note
