"""The entries of an audit's policy, each with what came of it."""

from enum import StrEnum
from typing import Any, Literal, NamedTuple

# The keys of policy.yaml.
Kind = Literal["tenants", "services", "gateways", "hypervisors", "links", "accepted"]


class State(StrEnum):
    """What came of an entry. Only one that is applied bears on the verdict. The values are in JSON and in metrics."""

    APPLIED = "applied"
    UNMATCHED = "matches nothing"
    EXPIRED = "expired"
    CONTRADICTED = "contradicted"


class Declaration(NamedTuple):
    """One thing that a policy declares, and where."""

    kind: Kind
    text: str
    state: State
    file: str
    line: int | None
    # Whom it concerns. With none, it bears on all.
    tenants: tuple[str, ...] = ()

    @property
    def place(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"

    @property
    def is_routine(self) -> bool:
        """Whether it is an applied port or link, of which a policy may have hundreds."""
        return self.state == State.APPLIED and self.kind in ("hypervisors", "links")

    def to_json(self) -> dict[str, Any]:
        """The entry as the JSON report has it."""
        return self._asdict() | {"state": self.state.value, "tenants": list(self.tenants)}


def applied_if(matches: object) -> State:
    """Return the state of an entry that does or does not match something in the snapshot."""
    return State.APPLIED if matches else State.UNMATCHED
