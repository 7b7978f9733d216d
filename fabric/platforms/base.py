"""The Protocols that a platform implements, which are all that the rest of fabctl knows of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol, runtime_checkable

from fabric.model.device import Capture, Device, DeviceKind, Facts
from fabric.model.facts import Fact, Interface
from fabric.model.ip import Ip
from fabric.model.server import Board
from fabric.model.underlay import Underlay

if TYPE_CHECKING:
    from napalm.base import NetworkDriver


class RejectedCommand(Exception):
    """A twin raises this for a command that the real device would refuse."""

    def __init__(self, cause: str, remedy: str = "remove what conflicts with it on the device") -> None:
        super().__init__(cause)
        self.remedy = remedy


@dataclass(frozen=True, slots=True)
class Login:
    """A login holds the address, credentials and trust settings with which a driver reaches one device."""

    host: str
    port: int | None
    transport: str | None
    username: str
    timeout: int
    verify: bool
    ca_file: str | None
    known_hosts: str | None
    key_file: str | None
    password: str = field(repr=False)
    enable_password: str = field(repr=False)
    token: str = field(default="", repr=False)
    sudo: bool = True
    config_file: str | None = None
    cert_file: str | None = None
    legacy_crypto: bool = False
    ssh_port: int | None = None


@dataclass(frozen=True, slots=True)
class LabNode:
    """A lab node is one device of a containerlab topology, with the files that it boots from.

    `settings` are the node's keys in the topology. In them, `{files}` stands for the folder that has its `files`.
    """

    settings: dict[str, str | list[str]]
    files: dict[str, str]
    # The default password of an image that takes no key from us.
    password: str | None = None
    username: str = "admin"
    # How many numbered ports the image has. None if a port may have any name.
    ports: int | None = None


@runtime_checkable
class Resumable(Protocol):
    """A driver with these methods can end a commit that a killed process left. Otherwise its timer must run out."""

    def name_commit(self, token: str) -> None:
        """Give the next candidate and its commit this name, which has only letters and digits."""

    def abandon(self, token: str) -> None:
        """Drop the candidate of that name, or revert its commit, if either still waits."""


@runtime_checkable
class Saving(Protocol):
    """A driver has this method if its device can run a commit without saving it."""

    def save(self) -> None:
        """Copy the running config to the start-up config."""


@runtime_checkable
class ShowsStartup(Protocol):
    """A driver with this method lets fabctl read a save back."""

    def startup_config(self) -> str:
        """Return the start-up config in the form of the running config, so that a save which did nothing shows."""


Feature = Literal["mlag", "multihoming", "service", "vrf", "vlan", "subinterface", "relay6-across-vrfs"]
# How a switch keeps security groups apart. `planes/ethernet/compile/groups.py` describes each.
Segmentation = Literal["addresses", "marks", "contracts"]
# How one VRF gets another's routes. `planes/ethernet/compile/sharing.py` describes each.
Leaking = Literal["route-targets", "local"]


class Parser(Protocol):
    """A parser turns what was read from a device into facts. As a module's `PARSER`, it is all that `audit` needs."""

    @property
    def kind(self) -> DeviceKind: ...

    verbatim: bool
    """Whether the device reads its config byte for byte, so that a BOM or a CR must not be tidied away."""

    def recognises(self, config: str) -> bool:
        """Say whether this text is a config of this platform."""

    def parse(self, name: str, file: str, capture: Capture) -> Device:
        """Read a capture, and account for every line. Bad text gives gaps and unparsed lines, never an error."""


class Collectable(Parser, Protocol):
    """fabctl can log in to such a platform's devices, and read them."""

    transports: tuple[str, ...]
    """The ways to connect; the first is the default."""

    needs_live: bool
    """Whether a real device's facts come from its live state too, so that every read includes that."""

    def scrub(self, config: str) -> str:
        """Return the config with its secrets removed, and its meaning and line numbers kept."""

    def driver(self, login: Login) -> "NetworkDriver":
        """Return a napalm driver, not yet open, that checks its peer unless the login says otherwise."""

    def read_live(self, driver: "NetworkDriver") -> dict[str, str]:
        """Read the device's live state, by file name. What the device does not offer is left out."""


class Cabled(Protocol):
    """The cabling can name such a platform's ports."""

    def port(self, name: str) -> Interface | None:
        """Return the port or bond that `name` means, in any usual spelling."""

    def numbered_port(self, number: int) -> str:
        """Name a front-panel port by its number, for examples and generated inventories."""


@runtime_checkable
class ReadOnly(Collectable, Cabled, Protocol):
    """With such a `PARSER` and no `PLATFORM`, a switch or router can be in an inventory, and is never changed."""


class Configurable(Collectable, Protocol):
    """A module's `PLATFORM` lets fabctl configure its devices too. Each kind of device extends this Protocol."""

    def apply(self, config: str, commands: Sequence[str]) -> str:
        """Act as the twin: return the config that a device has after these commands, or raise RejectedCommand."""

    def restore(self, config: str, wanted: str) -> list[str]:
        """Return the commands that turn one config into another, including the lines that state no fact."""


class Manager(Configurable, Protocol):
    """This is an InfiniBand subnet manager. Its `apply` and its driver take the commands of `common/partitions.py`."""

    def render(self, facts: Iterable[Fact]) -> str:
        """Write a config that states these facts."""


class Commanded(Configurable, Protocol):
    """Such a platform writes changes in its device's own command language."""

    def spell(self, fact: Fact) -> str:
        """Write a compiled fact on one line, for a report of what a config lacks."""

    def change(self, before: Facts, after: Facts, config: str = "") -> list[str]:
        """Return the fewest commands, in a valid order, from one set of facts to another. `config` states the first."""


class Controller(Commanded, Protocol):
    """A controller manages the partitions of an NVLink domain, or a storage array."""

    def render(self, facts: Iterable[Fact]) -> str:
        """Write a config that states these facts."""


class ControlPlane(Controller, Protocol):
    """This is the API server of a Kubernetes cluster."""

    def boot(self, nodes: Iterable[str], leaving: bool) -> str:
        """Write the config of a twin with these nodes. With `leaving`, those that it had before are gone."""


class Host(Commanded, Protocol):
    """This is a GPU server, whose GPUs fabctl gives to tenants."""

    def boot(self, board: Board) -> str:
        """Write the config of a twin that has given nothing to anyone."""

    def files(self, facts: Iterable[Fact], gpus: int, virtual: bool) -> dict[str, str]:
        """Return what `render` writes for these facts, by file name. On a `virtual` server, guests take GPUs away."""


@runtime_checkable
class RunsOnDpus(Protocol):
    """Such a `Platform` may run on a DPU, and its parser reports a DPU that the host can reconfigure."""

    def faces_dpu_host(self, port: str) -> bool:
        """Say whether a port is a DPU's end of one of its host's PCI functions."""


class Platform(Commanded, Cabled, Protocol):
    """This is an Ethernet switch, on which fabctl configures VRFs, VLANs, VNIs and ACLs."""

    @property
    def segmentation(self) -> Segmentation: ...

    @property
    def leaking(self) -> Leaking: ...

    def cannot(self, feature: Feature, name: str) -> str | None:
        """Say why the platform cannot have a feature, or None. `multihoming` is a bond to switches that are no pair."""

    def settle(self, facts: Facts) -> Facts:
        """Return the facts that a device reads back once it is given these.

        They gain what the platform implies, and lose what it has no command for.
        """

    def svi(self, vlan: int) -> Interface:
        """Return the interface that routes for a VLAN."""

    def subinterface(self, port: str, tag: int) -> Interface:
        """Return the interface that routes one 802.1Q tag of a port."""

    def distinguisher(self, router_id: Ip, number: int) -> str:
        """Make a route distinguisher from a switch's router ID and a number."""

    def render(self, facts: Iterable[Fact], underlay: Underlay | None = None) -> str:
        """Write a config that states these facts, on top of a day-0 config if there is an underlay."""

    def lab_node(self, config: str) -> LabNode:
        """Describe the containerlab node that boots with this config."""

    def lab_port(self, port: str) -> str:
        """Return containerlab's name for a port."""
