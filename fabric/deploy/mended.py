"""The faults that a plan mends, for the lines that say what it does."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from fabric.findings.faults import Fault
from fabric.findings.rules import Rule
from fabric.intent.staging import is_staging
from fabric.model.packets import Packet
from fabric.verifier.checks import Judgement

MOST_PAIRS = 64


class MendedFaults:
    """The faults that are there before a push and gone after it, by who lost by each."""

    def __init__(self, before: Judgement, after: Judgement) -> None:
        self.before, self.after = before, after
        self.faults = [fault for fault in before.faults if fault not in after.faults]
        self._by_owner: dict[str, list[Fault]] = defaultdict(list)
        for fault in self.faults:
            self._by_owner[fault.owner].append(fault)

    def of(self, owner: str, *planes: str) -> list[Fault]:
        """List an owner's mended faults: those on some planes, or with no planes all."""
        return [fault for fault in self._by_owner[owner] if not planes or fault.plane in planes]

    def gives(self, tenant: str, plane: str) -> bool:
        """Say whether the tenant gets something on this plane that it lacked."""
        return any(fault.rule == Rule.MISSING for fault in self.of(tenant, plane))

    def policy_lines(self, plane: str) -> Iterator[str]:
        """Yield a line for each breach of policy on this plane that ends."""
        for fault in self.faults:
            if (fault.plane, fault.rule) == (plane, Rule.POLICY):
                yield f"{fault.owner}: no longer so: {fault.what}"

    def packet_lines(self, owner: str, rule: Rule) -> list[str]:
        """Give examples of packets between an owner's groups: `missing` ones begin to pass, and `policy` ones stop."""
        # A port that enters or leaves staging has had another's ACL, which tells nothing.
        if self.before.design and is_staging(self.before.design, owner):
            return []
        examples: dict[str, Packet] = {}
        for fault in self.of(owner):
            if fault.rule == rule and (packet := self.before.faults[fault].packet):
                guard = fault.sender == fault.receiver and rule == Rule.POLICY
                examples.setdefault(
                    f"{owner}: forged packets" if guard else f"{fault.sender} -> {fault.receiver}", packet
                )
        return [f"{what}, such as {packet}" for what, packet in islice(examples.items(), MOST_PAIRS)]
