"""What a plane's analysis hands to the core: who gets to whom, and the words for a path that is a leak."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fabric.analysis.flows import Flows
from fabric.analysis.parties import Parties
from fabric.analysis.search import Path

# How a message names the party of the unassigned hosts.
NO_TENANTS_HOST = "a host with no tenant"


class Wording(NamedTuple):
    """How a finding tells of a path on one plane."""

    # Makes the message from the sender, the receiver and the path.
    leak: Callable[[str, str, Path], str]
    remedy: Callable[[Path], str]
    packets: str = "traffic"
    routes: str = "routes"


def remedy_by_step(remedies: Mapping[str, str], path: Path) -> str:
    """Returns the first remedy whose key is part of the note of a step. The empty key fits any path."""
    for sign, remedy in remedies.items():
        if any(sign in hop.note for hop in path):
            return remedy
    return "take away one of the steps that are quoted"


@dataclass(frozen=True, slots=True)
class Paths:
    """Who can deliver to whom on one plane."""

    delivers: Flows
    wording: Wording
    # The deliveries that end in a network which is not shared with the sender, though another is.
    intrudes: Flows = field(default_factory=Flows)
    # Who holds whose routes.
    holds: Flows = field(default_factory=Flows)
    # The pairs of parties that share on purpose on this plane alone.
    sharing: Sequence[tuple[str, str]] = ()


class Reach(NamedTuple):
    """The paths of each plane, between the same parties."""

    parties: Parties
    planes: dict[str, Paths]
