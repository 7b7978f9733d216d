"""An inventory as it is written: its files, read and validated against the schema."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TypeVar

from fabric import yamlfile
from fabric.errors import InputError, Problem
from fabric.files import read_text
from fabric.intent import cabling, endpoints, hostlist, provider, schema, shares, spelling, values
from fabric.intent.adapters import Hca
from fabric.intent.cabling import Nic
from fabric.intent.checking import check
from fabric.intent.endpoints import Endpoint, GpuHost, NvlinkDomain, ReadOnlySwitch, SubnetManager, Switch
from fabric.intent.gpus import NvlinkGpu
from fabric.intent.location import FILE as FILE
from fabric.intent.location import locate as locate
from fabric.intent.range_limit import RangeLimit
from fabric.intent.schema import models
from fabric.intent.shares import Share
from fabric.model.text import natural

_Port = TypeVar("_Port", Nic, Hca, NvlinkGpu)


@dataclass(frozen=True, slots=True)
class Owner:
    """A tenant or a shared service."""

    name: str
    spec: schema.Party
    document: yamlfile.Document
    shares: tuple[Share, ...] = ()

    @property
    def hosts(self) -> tuple[str, ...]:
        """The hosts that it has whole, and those of which it has a part."""
        return tuple(dict.fromkeys((*self.spec.hosts, *(share.host for share in self.shares))))

    @property
    def vms(self) -> tuple[str, ...]:
        return self.spec.vms if isinstance(self.spec, schema.Tenant) else ()

    @property
    def confidential(self) -> bool:
        return isinstance(self.spec, schema.Tenant) and self.spec.confidential

    @property
    def regulated(self) -> bool:
        return isinstance(self.spec, schema.Tenant) and self.spec.regulated

    @property
    def is_service(self) -> bool:
        return not isinstance(self.spec, schema.Tenant)

    @property
    def uses(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.spec.uses)) if isinstance(self.spec, schema.Tenant) else ()

    @property
    def storage(self) -> schema.Storage | None:
        return self.spec.storage if isinstance(self.spec, schema.Tenant) else None

    @property
    def services(self) -> tuple[str, ...]:
        """The services that it uses, with all of its networks or with some."""
        of_networks = chain.from_iterable(network.uses for network in self.spec.networks.values())
        return tuple(dict.fromkeys((*self.uses, *of_networks)))

    @property
    def peers(self) -> tuple[str, ...]:
        return tuple(self.spec.peers) if isinstance(self.spec, schema.Tenant) else ()

    @property
    def gateways(self) -> dict[str, schema.Gateway | schema.NamedGateway]:
        """Its gateways by name. That of the key `gateway` has the key for its name."""
        if not isinstance(self.spec, schema.Tenant):
            return {}
        return {**({"gateway": self.spec.gateway} if self.spec.gateway else {}), **self.spec.gateways}


@dataclass(frozen=True)
class Inventory:
    """The devices, cabling, tenants and services of an inventory's files, before any ID is allocated."""

    root: Path
    settings: schema.Fabric
    document: yamlfile.Document
    switches: dict[str, Switch]
    cabling: cabling.Cabling
    owners: dict[str, Owner]
    # Services whose file is there but refused.
    refused: frozenset[str]
    managers: dict[str, SubnetManager]
    domains: dict[str, NvlinkDomain]
    servers: dict[str, GpuHost]
    # The devices of every kind.
    devices: dict[str, Endpoint]
    # Devices whose entry is there but refused.
    refused_devices: frozenset[str]
    # Hosts whose ports count as no one's, or as another party's, whoever has the host.
    set_apart: Mapping[str, str | None] = field(default_factory=dict)
    # The SHA-256 of its files' names and texts, as they were when they were read.
    digest: str = field(default="", compare=False)
    staging: schema.Staging | None = None
    # The NIC that each host in staging boots from.
    staged: tuple[Nic, ...] = ()

    @cached_property
    def out_of_service(self) -> set[str]:
        """The switches that are declared out of service. Nothing connects to them."""
        return {name for name, switch in self.switches.items() if switch.out_of_service}

    @cached_property
    def read_only(self) -> dict[str, ReadOnlySwitch]:
        """The switches that are only read. They are among `devices`, and not among `switches`."""
        return {name: device for name, device in self.devices.items() if isinstance(device, ReadOnlySwitch)}

    @cached_property
    def vouches(self) -> dict[str, str]:
        """The `vouch` patterns, each with its reason."""
        return {vouch.pattern: vouch.reason for vouch in self.settings.vouch}

    @cached_property
    def whole(self) -> dict[str, str]:
        """The owner of each host that is given whole."""
        found: dict[str, str] = {}
        for name, owner in self.owners.items():
            found |= dict.fromkeys(owner.spec.hosts, name)
        return found

    @cached_property
    def shares(self) -> dict[str, list[Share]]:
        """The tenants' parts of each shared server."""
        found: dict[str, list[Share]] = {}
        for owner in self.owners.values():
            for share in owner.shares:
                found.setdefault(share.host, []).append(share)
        return found

    @cached_property
    def guests(self) -> dict[str, str]:
        """The tenant of each VM."""
        found: dict[str, str] = {}
        for name, owner in self.owners.items():
            found |= dict.fromkeys(owner.vms, name)
        return found

    @cached_property
    def holders(self) -> dict[str, str]:
        """The owner of each NIC, InfiniBand port and GPU of the cabling, by its label."""
        found = {}
        for host, name in self.whole.items():
            for port in self.cabling.ports_of(host):
                found[port.label] = name
        for host, parts in self.shares.items():
            grouped: dict[int, str] = {}
            for share in parts:
                if share.grain == "group":
                    grouped |= dict.fromkeys(share.gpus, share.tenant)
            for port in self.cabling.ports_of(host):
                tenants = {grouped.get(gpu) for gpu in port.gpus}
                if len(tenants) == 1 and (tenant := tenants.pop()):
                    found[port.label] = tenant
        for host, party in self.set_apart.items():
            for port in self.cabling.ports_of(host):
                found.pop(port.label, None)
                if party:
                    found[port.label] = party
        for nic in self.staged:
            found[nic.label] = self.set_apart.get(nic.host) or provider.STAGING
        return found

    def _held(self, owner: Owner, ports: Mapping[str, list[_Port]]) -> list[_Port]:
        whole = set(owner.spec.hosts)
        found = chain.from_iterable(ports.get(host, ()) for host in owner.hosts)
        return [port for port in found if port.host in whole or self.holders.get(port.label) == owner.name]

    def nics(self, owner: Owner) -> list[Nic]:
        """List an owner's Ethernet NICs."""
        return self._held(owner, self.cabling.hosts)

    def hcas(self, owner: Owner) -> list[Hca]:
        """List an owner's InfiniBand ports."""
        return self._held(owner, self.cabling.adapters)

    def links(self, owner: Owner) -> list[NvlinkGpu]:
        """List an owner's GPUs that are in an NVLink domain."""
        return self._held(owner, self.cabling.trays)

    @property
    def pkey_capacities(self) -> dict[str, int]:
        """How many P_Keys a port holds in each InfiniBand fabric: the least that its subnet managers say."""
        managers = sorted(self.managers.values(), key=lambda manager: -manager.pkey_capacity)
        return {manager.fabric: manager.pkey_capacity for manager in managers}


def read(root: Path, problems: list[Problem], pending: Mapping[str, str | None] | None = None) -> Inventory:
    """Read an inventory's files. Errors are added to `problems`, and raised only where nothing more can be checked.

    `pending` has the texts that stand in for tenants' files, by path. None leaves a file out.
    """
    budget = RangeLimit()
    texts: dict[str, str] = {}
    owners, refused = _read_owners(root, problems, budget, texts, pending or {})
    try:
        texts[FILE] = read_text(root / FILE, FILE)
        document = budget.spend(yamlfile.read(texts[FILE], FILE, problems))
        _check_format(document)
        settings = check(models.fabric(), document, problems)
        if settings is None:
            raise InputError()
        devices = endpoints.read(settings, document, problems)
        switches = {name: device for name, device in devices.items() if isinstance(device, Switch)}
        managers = {name: device for name, device in devices.items() if isinstance(device, SubnetManager)}
        domains = {name: device for name, device in devices.items() if isinstance(device, NvlinkDomain)}
        unknown = frozenset(_written_devices(document) - devices.keys())
        cabled = {name: device.platform for name, device in devices.items() if device.kind == "switch"}
        known = cabled | dict.fromkeys(unknown)
        fabrics = list(dict.fromkeys(manager.fabric for manager in managers.values()))
        spelt = spelling.of_inventory(root, [owner.spec for owner in owners.values()], devices)
        texts[cabling.FILE] = read_text(root / cabling.FILE, cabling.FILE)
        cables = cabling.read(texts[cabling.FILE], known, problems, fabrics, domains, *spelt)
    except InputError as error:
        raise InputError(*problems, *error.problems) from None
    servers = {
        name: _as_cabled(device, settings, cables) for name, device in devices.items() if isinstance(device, GpuHost)
    }
    cables.hosts |= {name: [] for name in servers if name not in cables.hosts}
    staging = _add_provider(root, owners, cables, problems, texts)
    kinds = managers, domains, servers, devices | servers
    digest = hashlib.sha256(json.dumps(texts, sort_keys=True).encode()).hexdigest()
    return Inventory(
        root, settings, document, switches, cables, owners, frozenset(refused), *kinds, unknown, {}, digest, staging
    )


def _add_provider(
    root: Path, owners: dict[str, Owner], cables: cabling.Cabling, problems: list[Problem], texts: dict[str, str]
) -> schema.Staging | None:
    """Add the provider's own owners to those that have files, and return how released hosts are staged."""
    written, document = provider.read(root, problems, texts)
    roles = {role.lower() for role in written.roles}
    controllers = provider.split_off(cables, roles, (owner.spec for owner in owners.values()))
    for name, spec in provider.specs(written, controllers).items():
        if taken := next((owner for owner in owners.values() if owner.name.lower() == name), None):
            cause = f"the name {name} is kept for the provider's own networks"
            remedy = "rename the file" + (f", or write `roles: []` in {provider.FILE}" if controllers else "")
            problems.append(Problem(taken.document.file, 1, cause, remedy))
            return None
        lines: dict[yamlfile.Location, int] = dict.fromkeys([("uses",), ("networks",)], document.line("staging"))
        owners[name] = Owner(name, spec, document if name == provider.PROVIDER else replace(document, lines=lines))
    return written.staging


def _written_devices(document: yamlfile.Document) -> set[str]:
    names = set()
    for written in document.data["devices"]:
        with suppress(ValueError):
            names.update(hostlist.expand(written))
    return names


def _as_cabled(server: GpuHost, settings: schema.Fabric, cables: cabling.Cabling) -> GpuHost:
    """Complete a server that is a tray: it has the GPUs of its rows, and its NVLink domain partitions them."""
    written, links = settings.devices[server.written], cables.trays.get(server.name)
    if not links:
        return server
    return replace(server, gpus=written.gpus or len(links), cut=written.nvlink or "domain")


def _check_format(document: yamlfile.Document) -> None:
    written = document.data.get("format") if isinstance(document.data, dict) else None
    if written not in (None, str(schema.FORMAT)):
        cause = f"format {written} is not one that this release reads"
        raise InputError(document.problem(("format",), cause, f"upgrade fabctl, or write format: {schema.FORMAT}"))


def _is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def _read_owners(
    root: Path, problems: list[Problem], budget: RangeLimit, texts: dict[str, str], pending: Mapping[str, str | None]
) -> tuple[dict[str, Owner], set[str]]:
    """Return the services and tenants, and the names of those that are refused. `texts` gets each file's text."""
    owners: dict[str, Owner] = {}
    files: dict[str, str] = {}
    refused: set[str] = set()
    for folder, model in (("services", schema.Service), ("tenants", models.tenant())):
        for nested in filter(_is_yaml, (root / folder).glob("*/*")):
            cause, remedy = "files in folders below are not read", f"move it into {folder}/, or out of it"
            problems.append(Problem(nested.relative_to(root).as_posix(), 1, cause, remedy))
        paths = {path for path in (root / folder).glob("*") if _is_yaml(path) and path.name[0] != "."}
        paths |= {root / file for file in pending if file.startswith(f"{folder}/")}
        for path in sorted(paths, key=lambda path: (natural(path.name), path.name)):
            file = f"{folder}/{path.name}"
            if file in pending and pending[file] is None:
                continue
            if (first := files.setdefault(path.stem.lower(), file)) != file:
                problems.append(Problem(file, 1, f"the name {path.stem!r} is taken by {first}", "rename one file"))
                continue
            try:
                values.vrf_name(path.stem)
            except values.Invalid as error:
                problems.append(Problem(file, 1, error.cause, f"rename the file: {error.remedy}"))
            try:
                texts[file] = (pending[file] or "") if file in pending else read_text(path, file)
                document = budget.spend(yamlfile.read(texts[file], file, problems))
                if spec := check(model, document, problems):
                    owners[path.stem] = Owner(path.stem, spec, document, tuple(shares.of(path.stem, spec)))
                    continue
            except InputError as error:
                problems += error.problems
            refused.add(path.stem)
    return owners, refused
