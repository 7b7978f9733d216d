"""The platforms by name. Each is found through an entry point (`discovery.py`), and imported only when it is used."""

from collections.abc import Callable
from functools import cache

from fabric.files import decode, decode_verbatim
from fabric.platforms import discovery
from fabric.platforms.base import (
    Cabled,
    Collectable,
    Commanded,
    Configurable,
    Controller,
    ControlPlane,
    Host,
    Manager,
    Parser,
    Platform,
    ReadOnly,
)

DEFAULT, DEFAULT_MANAGER, DEFAULT_CONTROLLER = "eos", "opensm", "nvos"
# The platform of a device whose config is a folder of files.
OF_BUNDLES = "ifupdown"


def readable() -> tuple[str, ...]:
    """Return the names of all platforms whose configs fabctl can read, the built-in ones first."""
    return tuple(discovery.declared())


def configurable(name: str | None) -> bool:
    """Say whether fabctl can push to devices of this platform, and not only audit them."""
    return name is not None and name in readable() and hasattr(discovery.load(name), "PLATFORM")


def read_only(name: str | None) -> bool:
    """Say whether an inventory can have switches of this platform, which fabctl reads and never changes."""
    if name is None or name not in readable() or configurable(name):
        return False
    return isinstance(parser(name), ReadOnly) and parser(name).kind == "switch"


def listable() -> tuple[str, ...]:
    """Return the platforms that an inventory can have."""
    return tuple(name for name in readable() if configurable(name) or read_only(name))


def names(kind: str | None = None) -> tuple[str, ...]:
    """Return the platforms that fabctl can configure, or only those for one kind of device."""
    return tuple(name for name in readable() if configurable(name) and kind in (None, parser(name).kind))


def parser(name: str) -> Parser:
    """Return what reads a platform's configs and live state."""
    found: Parser = discovery.load(name).PARSER
    return found


@cache
def get(name: str) -> Platform:
    """Return the platform of an Ethernet switch."""
    platform: Platform = discovery.load(name).PLATFORM
    return platform


def manager(name: str) -> Manager:
    """Return the platform of an InfiniBand subnet manager."""
    platform: Manager = discovery.load(name).PLATFORM
    return platform


def controller(name: str) -> Controller:
    """Return the platform of an NVLink domain's controller, or of a storage array."""
    platform: Controller = discovery.load(name).PLATFORM
    return platform


def control_plane(name: str) -> ControlPlane:
    """Return the platform of a Kubernetes cluster."""
    platform: ControlPlane = discovery.load(name).PLATFORM
    return platform


def host(name: str) -> Host:
    """Return the platform of a GPU server."""
    platform: Host = discovery.load(name).PLATFORM
    return platform


def commanded(name: str) -> Commanded:
    """Return a platform that writes its own commands, which all do but the subnet managers."""
    platform: Commanded = discovery.load(name).PLATFORM
    return platform


def any_kind(name: str) -> Configurable:
    """Return a platform for a caller that needs only what all kinds of device have in common."""
    platform: Configurable = discovery.load(name).PLATFORM
    return platform


def collectable(name: str) -> Collectable:
    """Return a platform for a caller that only reads its devices, which may be read-only ones."""
    module = discovery.load(name)
    platform: Collectable = getattr(module, "PLATFORM", module.PARSER)
    return platform


def cabled(name: str) -> Cabled:
    """Return what names the ports of a switch, which may be a read-only one."""
    module = discovery.load(name)
    platform: Cabled = getattr(module, "PLATFORM", module.PARSER)
    return platform


def decoder(name: str | None) -> Callable[[bytes], str]:
    """Return the function that turns the bytes of a platform's config into text."""
    if name and name in readable() and parser(name).verbatim:
        return decode_verbatim
    return decode


def detect(config: str) -> str | None:
    """Name the platform of a config. The built-in ones are asked first, so no other package can take their configs."""
    return next((name for name in readable() if parser(name).recognises(config)), None)
