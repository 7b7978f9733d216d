"""The provider's own networks: the BMCs of all hosts, and where a released host is wiped.

A BMC is a computer of its own, so it counts as a host of its own, such as `gpu01/bmc`. Nothing that is done to the
server, such as a release or a quarantine, then touches it.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from fabric import yamlfile
from fabric.errors import InputError, Problem
from fabric.files import read_text
from fabric.intent import schema
from fabric.intent.cabling import Cabling, Nic
from fabric.intent.checking import check

FILE = "provider.yaml"
# The names of the two owners.
PROVIDER, STAGING = "provider", "staging"


def read(root: Path, problems: list[Problem], texts: dict[str, str]) -> tuple[schema.Provider, yamlfile.Document]:
    """Read `provider.yaml`. Without one, the provider has its defaults. `texts` gets the file's text."""
    document = yamlfile.Document(FILE, {})
    try:
        if (root / FILE).exists():
            texts[FILE] = read_text(root / FILE, FILE)
            document = yamlfile.read(texts[FILE], FILE, problems)
            return check(schema.Provider, document, problems) or schema.Provider(), document
    except InputError as error:
        problems += error.problems
    return schema.Provider(), document


def is_controller(host: str) -> bool:
    """Whether a host is the BMC or the DPU of a server. No name in the cabling has a slash."""
    return "/" in host


def split_off(cabling: Cabling, roles: Collection[str], owners: Iterable[schema.Party]) -> list[str]:
    """Make each NIC with one of the provider's roles a host of its own, and return those hosts.

    An owner keeps the NICs for which its file has a network.
    """
    kept: dict[str, frozenset[str]] = {}
    for owner in owners:
        kept |= dict.fromkeys(owner.hosts, frozenset(_named_roles(owner)))
    controllers: dict[str, list[Nic]] = {}
    for host, nics in cabling.hosts.items():
        for nic in [nic for nic in nics if nic.role in roles and nic.role not in kept.get(host, ())]:
            name = f"{host}/{nic.role}"
            cables = tuple(cable._replace(host=name, gpus=()) for cable in nic.cables)
            controllers.setdefault(name, []).append(replace(nic, host=name, cables=cables))
            nics.remove(nic)
    cabling.hosts |= controllers
    return list(controllers)


def _named_roles(owner: schema.Party) -> Iterator[str]:
    for name, network in owner.networks.items():
        yield from (role.lower() for role in (*(network.nics or (name,)), *network.tagged_on))


def specs(written: schema.Provider, controllers: list[str]) -> dict[str, schema.Tenant]:
    """Return the provider's owners that have anything, each as a tenant's file would describe it."""
    found = {}
    if controllers or written.hosts:
        keys = {key: getattr(written, key) for key in written.model_fields_set & schema.Tenant.model_fields.keys()}
        found[PROVIDER] = schema.Tenant().model_copy(update=keys | {"hosts": (*written.hosts, *controllers)})
    if written.staging:
        found[STAGING] = schema.Tenant().model_copy(update={"uses": (written.staging.service,)})
    return found
