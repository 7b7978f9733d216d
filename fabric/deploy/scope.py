"""Whom a push is for, and what keeps it from being made."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from fabric.compiler.claims import FABRIC
from fabric.errors import InputError, Problem, suggest
from fabric.findings.finding import Evidence
from fabric.intent.design import Design
from fabric.intent.lock import WHOLE, EntryKind, gpu_text
from fabric.model import facts as f
from fabric.model.device import Device, Facts, Port, Source
from fabric.model.text import listed


class Refusal(NamedTuple):
    """Why a change is not made or has failed, what to do about it, and the lines that show it."""

    cause: str
    remedy: str
    evidence: tuple[Evidence, ...] = ()


def device_lines(device: Device, facts: Iterable[f.Fact]) -> list[Source]:
    """Return the config lines that state these facts of a device, for a refusal to quote."""
    lines: list[Source] = []
    for fact in facts:
        lines += device.facts.get(fact, ())
    return lines


def without(facts: Facts, gone: Container[f.Fact]) -> Facts:
    """Return the facts, with their lines and in their order, less those that are gone."""
    return {fact: lines for fact, lines in facts.items() if fact not in gone}


def check_names(design: Design, names: Collection[str]) -> None:
    """Raise InputError for each name that neither the files nor the lock have as a tenant or service."""
    known = design.tenants.keys() | design.departed
    problems = []
    for name in names:
        if name not in known:
            remedy = suggest(name, known, f"write tenants/{name}.yaml")
            problems.append(Problem("--tenant", None, f"there is no tenant {name!r}", remedy))
    if problems:
        raise InputError(*problems)


class Scope:
    """The owners of one push, which are tenants and services, and the hardware that changes hands between owners."""

    def __init__(self, design: Design, names: Collection[str] | None) -> None:
        """With no names, the owners are all that have a file, and the ports of no tenant."""
        check_names(design, names or ())
        self.design = design
        self.everything = names is None
        self.owners = {*design.tenants, FABRIC} if names is None else set(names)

    @cached_property
    def given_up(self) -> dict[tuple[str, EntryKind], set[str]]:
        """The IDs that each owner is giving up, by owner and kind."""
        found: dict[tuple[str, EntryKind], set[str]] = defaultdict(set)
        for key, value in self.design.lock.retiring:
            found[key.owner, key.kind].add(value)
        return found

    @property
    def services_used(self) -> set[str]:
        """The services that the owners use, and that are not among the owners."""
        return {service for tenant, service in self.design.service_users if tenant in self.owners} - self.owners

    @cached_property
    def port_moves(self) -> dict[Port, tuple[str, str]]:
        """The ports and GUIDs that the lock gives to one owner and the intent to another."""
        lock, uplinks = self.design.lock, set(chain.from_iterable(self.design.inventory.cabling.links))
        owners: dict[Port, str] = {}
        moves = {}
        for key, _ in (*lock.retiring, *lock.held.items()):
            if key.kind == "port" and (port := Port(*key.name.split(" ")[:2])) not in uplinks:
                if owners.setdefault(port, key.owner) != key.owner:
                    moves[port] = owners[port], key.owner
                owners[port] = key.owner
        return moves

    @cached_property
    def moves(self) -> list[tuple[str, tuple[str, str]]]:
        """The ports, GPUs and servers that change hands, each with who gives and who takes."""
        lock, found = self.design.lock, [(str(port), pair) for port, pair in self.port_moves.items()]
        taking: dict[str, list[tuple[str, str]]] = {}
        for key in lock.held:
            if key.kind == "gpu" and key not in self.design.stored.held:
                host, gpu = key.name.split(" ")[:2]
                taking.setdefault(host, []).append((gpu, key.owner))
        for key, _ in lock.retiring:
            if key.kind == "gpu" and key not in lock.held:
                host, gpu = key.name.split(" ")
                takers = {taker for other, taker in taking.get(host, ()) if gpu == other or WHOLE in (gpu, other)}
                found += ((gpu_text(key), (key.owner, taker)) for taker in sorted(takers - {key.owner}))
        return found

    @property
    def changing_hands(self) -> dict[Port, str]:
        """The ports that an owner gives up, each with a name that says where it goes."""
        lock, found = self.design.lock, {}
        for key, _ in lock.retiring:
            if key.kind != "port" or key in lock.held:
                continue
            port = Port(*key.name.split(" ")[:2])
            taker = self.port_moves.get(port, ("", "no tenant"))[1]
            found[port] = f"a host that goes from {key.owner} to {taker}"
        return found

    def refusals(self, remove: bool) -> Iterator[Refusal]:
        """Refuse a removal that was not asked for, and a move between two tenants of which only one is named."""
        departed = self.design.departed if self.everything else self.design.departed & self.owners
        if departed and (self.everything or not remove):
            flags = " ".join(f"--tenant {name}" for name in sorted(departed if self.everything else self.owners))
            yield Refusal(
                f"The lock holds {listed(departed)}, and the file is gone. Only --remove removes a tenant.",
                f"restore the file, or remove the tenant on purpose with `fabctl push {flags} --remove`",
            )
            return
        if remove and not departed:
            yield Refusal("--remove is for a tenant whose file is gone, and none is named.", "delete its file first")
        moves: dict[tuple[str, str], list[str]] = {}
        for what, (giver, taker) in self.moves:
            if (giver in self.owners) != (taker in self.owners):
                moves.setdefault((giver, taker), []).append(what)
        for (giver, taker), ports in moves.items():
            yield Refusal(
                f"Moving {listed(ports, 3)} from {giver} to {taker} changes both tenants.",
                f"name both: `fabctl push --tenant {giver} --tenant {taker}`",
            )
