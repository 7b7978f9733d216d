"""Plans, and how a push ended, for the terminal."""

from collections.abc import Iterator

from fabric.deploy.plan import STAGES, Plan
from fabric.deploy.push import Outcome
from fabric.deploy.scope import Refusal
from fabric.judge.blindspots import not_vouched
from fabric.judge.verdict import vouches_of
from fabric.model.text import counted, listed
from fabric.report.style import paint, plain, quoted, wrapped

MOST_REASONS = 10
MOST_EFFECTS = 20


def _devices(plan: Plan, names: list[str]) -> str:
    twins = sum(plan.devices[name].twin for name in names)
    kind = "twin" if twins == len(names) else "device"
    return counted(len(names), kind) + (f" ({counted(twins, 'twin')})" if 0 < twins < len(names) else "")


def _owners(plan: Plan) -> str:
    return listed(plan.owners - {""}) or "the ports of no tenant"


def reasons(found: list[Refusal]) -> Iterator[str]:
    for cause, remedy, evidence in found[:MOST_REASONS]:
        yield from ("", *wrapped(cause), *quoted(evidence, 30), *wrapped(f"Fix: {remedy}."))
    if len(found) > MOST_REASONS:
        yield from ("", f"And {counted(len(found) - MOST_REASONS, 'more reason')}.")


def plan_lines(plan: Plan, commands: bool) -> Iterator[str]:
    if plan.refusals:
        yield f"{paint('REFUSED', 'fail')}  Nothing was sent to any device."
        yield from reasons(plan.refusals)
        return
    if not plan.changed:
        yield f"Nothing to change for {_owners(plan)} on {_devices(plan, list(plan.devices))}."
        return
    yield f"Plan for {_owners(plan)}: {_devices(plan, plan.changed)} to change."
    for number, (title, steps) in enumerate(zip(STAGES, plan.stages, strict=True), 1):
        total = counted(sum(len(step.commands) for step in steps.values()), "command")
        yield f"  Stage {number}, {title}: " + (f"{total} on {listed(steps)}" if steps else "nothing")
        for name, step in steps.items() if commands else ():
            yield from ("", paint(f"! {name}, stage {number}", "bold"), *map(plain, step.commands), "")
    for title, effects in (("Becomes reachable", plan.gains), ("Becomes unreachable", plan.losses)):
        if effects:
            yield from (f"{title}:", *(f"  {effect}" for effect in effects[:MOST_EFFECTS]))
        if len(effects) > MOST_EFFECTS:
            yield f"  and {len(effects) - MOST_EFFECTS:,} more"
    vouches = vouches_of(plan.design)
    if blind := [name for name, device in plan.devices.items() if device.gaps or not_vouched(device, vouches)]:
        yield "No path opens, and no other tenant loses anything, on the devices that were read."
        yield f"Not read whole, and so not part of that proof: {listed(blind)}."
    else:
        yield "Proved for both stages: no path opens, and no other tenant loses anything."
    if provisional := plan.owners & plan.design.provisional:
        yield f"The IDs of {listed(provisional)} are provisional until a push writes them to allocations.lock."


def outcome_lines(plan: Plan, outcome: Outcome) -> Iterator[str]:
    if outcome.status == "pushed":
        yield f"{paint('PUSHED', 'pass')}  {_devices(plan, plan.changed)} changed, read back and confirmed."
    elif not outcome.ok:
        yield {
            "refused": f"{paint('REFUSED', 'fail')}  No device was changed.",
            "undone": f"{paint('UNDONE', 'fail')}  The push failed, and every device is back as it was.",
            "stuck": f"{paint('STUCK', 'fail')}  The push failed, and not all of it could be undone.",
        }[outcome.status]
        yield from reasons(outcome.reasons)
    if outcome.left:
        yield from ("", *(plain(f"   {name}: {state}") for name, state in sorted(outcome.left.items())))
        yield from ("", "Once these devices answer, run `fabctl verify`, then push again.")
