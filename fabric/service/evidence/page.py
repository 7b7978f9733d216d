"""The evidence as one HTML page, with no script and nothing to fetch."""

from jinja2 import Environment

from fabric.report import page
from fabric.service.evidence import strip, wording
from fabric.service.evidence.document import STATES, Evidence


def parts(*packages: str) -> Environment:
    """Return the templates of the report and of the evidence, with those of these packages beside them."""
    environment = page.parts(*packages, __package__)
    environment.filters |= {"moment": wording.moment, "duration": wording.duration, "plane": wording.plane_title}
    environment.globals |= {"wording": wording, "states": STATES, "evidence_bars": _bars}
    return environment


def _bars(found: Evidence) -> list[strip.Bar]:
    return strip.bars(found.since, found.until, ((each.start, each.end, each.isolation) for each in found.periods))


def render(found: Evidence) -> str:
    """Write the page."""
    return parts().get_template("evidence_file.html").render(evidence=found)
