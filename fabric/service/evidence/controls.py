"""The ids of two published checklists, and how much of each the evidence can speak to.

The ids are those of docs/test-plan.yaml in NVIDIA/ai-cloud-validation at 1207cb75, and of
cmax/scripts/1-audit/criteria-checks.json in SemiAnalysisAI/ClusterMAX at 242be3b5. fabctl runs neither suite.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from fabric.intent.lock import CHORES, Chore
from fabric.model.text import counted, listed
from fabric.service.evidence.document import Control, Sanitising, State, Stretch
from fabric.service.evidence.timeline import state_on, totals

_ETHERNET = ("l2", "ipv4", "ipv6")
# The state of a control in a stretch, or None if it was not checked then.
_Judge = Callable[[Stretch], State | None]


def _on(*planes: str) -> _Judge:
    return lambda stretch: state_on(stretch, planes)


def _management_keys(stretch: Stretch) -> State | None:
    """A twin or a simulator has no keys to check."""
    return None if stretch.simulated else state_on(stretch, ["infiniband"])


def _bmcs(stretch: Stretch) -> State | None:
    return state_on(stretch, _ETHERNET) if stretch.bmcs or stretch.basis is None else None


class _Proof(NamedTuple):
    judge: _Judge
    checked: str
    # Why it may not have been checked.
    otherwise: str
    partial: bool = False


_FRONT = _Proof(
    _on(*_ETHERNET),
    "Layer 2, IPv4 and IPv6 on all of the tenant's Ethernet networks.",
    "No check found the tenant on Ethernet.",
)
_BACK = _Proof(
    _on(*_ETHERNET, "infiniband"),
    "All of the tenant's Ethernet networks and InfiniBand ports, whichever of them carry east-west traffic.",
    "No check found the tenant on Ethernet or InfiniBand.",
)
_INFINIBAND = _Proof(
    _on("infiniband"), "The P_Key partitions of all ports.", "No check found the tenant on InfiniBand."
)
_KEYS = _Proof(
    _management_keys,
    "P_Key and M_Key. Not the other five keys.",
    "No check found the tenant on InfiniBand hardware.",
    partial=True,
)
_EVERY_PLANE = _Proof(
    lambda stretch: stretch.isolation,
    "The planes that this evidence lists. Not data at rest, nor servers and arrays that the inventory lacks.",
    "No check found the tenant.",
    partial=True,
)
_BMCS = _Proof(
    _bmcs,
    "No path over the network to the BMCs. Not the way from a host to its own BMC, nor the BMCs' settings.",
    "No check found a BMC of each of its hosts in a provider's network that it does not share with.",
    partial=True,
)
_NVLINK = _Proof(
    _on("nvlink"),
    "The partitions of NVLink domains. Not NVLink inside one server.",
    "No check found the tenant in an NVLink domain.",
    partial=True,
)

# How each id is answered: by a proof, by the records of some steps of sanitising, or not at all, and why.
_Answer = _Proof | tuple[Chore, ...] | str
_CONTROLS: dict[str, list[tuple[str, str, _Answer]]] = {
    "ai-cloud-validation": [
        ("SDN04-01", "Each VPC's subnet is exclusive", "Tenants may use the same prefixes, each in its own VRF."),
        ("SDN04-02", "VPCs are apart on the north-south network", _FRONT),
        ("SDN04-03", "VPCs are apart on the east-west network", _BACK),
        ("SDN04-04", "InfiniBand tenants are apart", _INFINIBAND),
        ("SDN04-05", "The P_Key and six management keys are set", _KEYS),
        ("SEC11-01", "Network, data, compute and storage are isolated", _EVERY_PLANE),
        ("SEC12-02", "Tenants cannot reach BMCs", _BMCS),
        ("SEC21-02", "Hosts are sanitised on release", CHORES),
        ("SEC21-04", "Memory is sanitised between tenants", ("memory",)),
        ("SEC21-05", "GPU memory is sanitised between tenants", ("memory",)),
        ("SEC21-06", "TPM and BIOS are reset between tenants", "A record of firmware does not say that of the TPM."),
    ],
    "ClusterMAX": [
        ("ib-tenant-isolation", "InfiniBand tenant isolation", _INFINIBAND),
        ("security-nvlink-boundary", "NVLink tenant boundary", _NVLINK),
        ("security-bmc-ipmi", "BMC and IPMI tenant isolation", _BMCS),
        ("ufm-secured-bare-metal-cloud", "UFM's secured profile", "The profile as a whole is not checked."),
        ("security-pcie-passthrough", "PCIe passthrough isolation", "The history has no verdict on this alone."),
        ("security-dpu-host-isolation", "BlueField host isolation", "The history has no verdict on this alone."),
        ("security-observability-isolation", "Observability tenant isolation", "No monitoring system is read."),
    ],
}


def of(stretches: list[Stretch], records: list[Sanitising]) -> list[Control]:
    """Say of each id what was checked, and with what result."""
    found = []
    for source, controls in _CONTROLS.items():
        for name, asks, answer in controls:
            if isinstance(answer, _Proof):
                result = _proved(answer, stretches)
            elif isinstance(answer, str):
                result = {"result": "not checked", "checked": answer}
            else:
                result = _recorded(answer, records)
            found.append(Control.model_validate({"source": source, "id": name, "asks": asks, **result}))
    return found


def _proved(proof: _Proof, stretches: list[Stretch]) -> dict[str, Any]:
    states = [(proof.judge(stretch), stretch) for stretch in stretches]
    judged = [stretch for state, stretch in states if state and stretch.basis]
    if not judged:
        return {"result": "not checked", "checked": proof.otherwise}
    seen = {state for state, _ in states}
    result = "proved" if seen == {"pass"} else "proved when checked"
    return {
        "result": "not proved" if seen & {"fail", "unproven"} else result,
        "checked": proof.checked,
        "partial": proof.partial,
        "simulated": any(stretch.simulated for stretch in judged),
        "seconds": totals(states),
    }


def _recorded(chores: tuple[Chore, ...], records: list[Sanitising]) -> dict[str, Any]:
    done: dict[tuple[str, str], set[Chore]] = {}
    for record in records:
        done.setdefault((record.host, record.when), set()).update(record.done)
    hosts = {host for (host, _), steps in done.items() if steps.issuperset(chores)}
    if not hosts:
        return {"result": "no record", "checked": f"No host has a record of {listed(chores)}."}
    checked = f"The operator has recorded {listed(chores)} for {counted(len(hosts), 'host')}. Nothing was checked."
    return {"result": "recorded", "checked": checked, "partial": True}
