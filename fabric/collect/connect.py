"""Opening devices, real or twin, and reading them."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING

from fabric import platforms
from fabric.collect.live_files import LiveFiles
from fabric.collect.parallel import Progress, on_each
from fabric.collect.snapshot import Reading, gap, masked_config
from fabric.collect.trace import Trace, without_credentials
from fabric.compiler.configs import day0
from fabric.errors import InputError, Problem
from fabric.files import read_bytes
from fabric.intent.endpoints import Endpoint
from fabric.intent.inventory import FILE, Inventory
from fabric.intent.location import STATE
from fabric.model.device import Capture
from fabric.planes import registry
from fabric.platforms.base import Login
from fabric.platforms.common import passwords, secrets

if TYPE_CHECKING:
    from napalm.base import NetworkDriver

# Start-up configs that twins boot from instead of their day-0 config.
SEEDS = "twins"

_HINTS = {
    "CERTIFICATE_VERIFY_FAILED": "set connection.ca_file to the authority that signed its certificate",
    "known_hosts": "add its host key to known_hosts",
    "does not match": "if its host key was meant to change, correct known_hosts",
    "Authentication to NX-API": "check FABCTL_USERNAME and FABCTL_PASSWORD",
    "Unauthorized": "check FABCTL_USERNAME and FABCTL_PASSWORD",
}


def _variable(name: str, device: str) -> str:
    return f"FABCTL_{name}_{re.sub('[^A-Z0-9]', '_', device.upper())}"


def _setting(name: str, device: str, written: str | None = None) -> str:
    """The device's own variable, else what the inventory says, else the variable for all."""
    return os.environ.get(_variable(name, device), written or os.environ.get(f"FABCTL_{name}", ""))


class Connector:
    """Opens and reads the devices of an inventory. It raises InputError at once if credentials are lacking."""

    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self._boots = day0(inventory)
        # The BGP passwords that were sent, which a device may echo.
        self._sent: list[str] = []
        problems: list[Problem] = []
        self._logins = {
            device.name: self._login(device, problems) for device in inventory.devices.values() if not device.twin
        }
        if problems:
            raise InputError(*problems)

    def _login(self, device: Endpoint, problems: list[Problem]) -> Login:
        settings, accepts = device.connection, registry.installed().by_kind[device.kind].login

        def path(key: str, value: str | None) -> str | None:
            found = self.inventory.root / os.path.expanduser(value) if value else None
            if found and not found.is_file():
                cause = f"{key}: there is no file {found}"
                problems.append(self.inventory.document.problem(("connection", key), cause, "correct the path"))
            return str(found) if found else None

        login = Login(
            host=device.address,
            port=settings.port,
            transport=settings.transport or platforms.collectable(device.platform).transports[0],
            username=_setting("USERNAME", device.name, settings.username),
            timeout=settings.timeout,
            verify=settings.verify,
            ca_file=path("ca_file", settings.ca_file),
            known_hosts=path("known_hosts", settings.known_hosts),
            key_file=_setting("SSH_KEY", device.name, path("key_file", settings.key_file)) or None,
            password=_setting("PASSWORD", device.name),
            enable_password=_setting("ENABLE_PASSWORD", device.name),
            token=_setting("TOKEN", device.name) if accepts == "password or token" else "",
            sudo=settings.sudo,
            config_file=settings.config_file,
            legacy_crypto=settings.legacy_crypto,
            ssh_port=settings.ssh_port,
        )
        if accepts == "own token":
            # A tenant may run this server, so it is never shown a secret that is meant for all devices.
            variable, certificate = _variable("TOKEN", device.name), path("cert_file", settings.cert_file)
            if not (os.environ.get(variable) or certificate):
                remedy = f"set {variable}, or give it a connection.cert_file"
                problems.append(Problem(FILE, None, f"there are no credentials for {device.name}", remedy))
            return replace(login, token=os.environ.get(variable, ""), cert_file=certificate)
        keyed = login.transport == "ssh" and (login.key_file or os.environ.get("SSH_AUTH_SOCK"))
        if not (login.username and (login.password or keyed)) and not (login.token and login.transport != "ssh"):
            remedy = (
                "set FABCTL_USERNAME and FABCTL_PASSWORD; over SSH, an agent or FABCTL_SSH_KEY replaces the password"
            )
            problems.append(Problem(FILE, None, "there are no credentials for the real devices", remedy))
        return login

    def trace(self, name: str) -> Trace:
        """Return the trace through which each call to this device's driver is logged."""
        return Trace(name, self._credentials(name), partial(self.explain, name))

    def _credentials(self, name: str) -> tuple[str, ...]:
        login = self._logins.get(name)
        return (login.password, login.enable_password, login.token, *self._sent) if login else ()

    def with_passwords(self, name: str, commands: list[str], variables: Collection[str]) -> list[str]:
        """Fill in the BGP passwords of these variables, and mask them from now on. A twin keeps the placeholders."""
        if self.inventory.devices[name].twin:
            return commands
        values = {variable: passwords.value_of(variable) for variable in variables}
        self._sent += [value for value in values.values() if value not in self._sent]
        return passwords.filled(commands, values)

    def open(self, name: str) -> "NetworkDriver":
        """Return an open napalm driver for the device, or for its twin."""
        device = self.inventory.devices[name]
        driver: NetworkDriver
        if device.twin and name in self.inventory.read_only:
            from fabric.platforms.common.read_only import FileDriver

            driver = FileDriver(name, partial(self._saved_config, name))
        elif device.twin:
            from fabric.platforms.common.twin import TwinDriver

            boot, seed = self._boots[name], self.inventory.root / SEEDS / f"{name}.cfg"
            path = self.inventory.root / STATE / "twins" / f"{name}.cfg"
            text = platforms.decoder(device.platform)
            platform = platforms.any_kind(device.platform)
            driver = TwinDriver(
                path, platform, boot.underlay, lambda: text(read_bytes(seed)) if seed.exists() else boot.config
            )
        else:
            driver = platforms.collectable(device.platform).driver(self._logins[name])
        with self.trace(name).request("open (twin)" if device.twin else f"open {device.address}"):
            driver.open()
        return driver

    def _saved_config(self, name: str) -> str:
        """fabctl cannot make up the config of a read-only device, so its twin is a file."""
        file = f"{SEEDS}/{name}.cfg"
        if not (self.inventory.root / file).is_file():
            raise FileNotFoundError(f"the twin of a read-only device is its saved config; put that in {file}")
        return platforms.decoder(self.inventory.devices[name].platform)(read_bytes(self.inventory.root / file))

    @contextmanager
    def session(self, name: str) -> Iterator["NetworkDriver"]:
        """Open the device for the length of a `with` block."""
        driver = self.open(name)
        try:
            yield driver
        finally:
            with self.trace(name).request("close"):
                close(driver)

    def read(self, name: str, driver: "NetworkDriver", live: bool = True) -> Reading:
        """Read the running config, and the live state if that is asked for or the platform's facts need it."""
        device, trace = self.inventory.devices[name], self.trace(name)
        with trace.request("get_config"):
            running = driver.get_config(retrieve="running")["running"]
        config = platforms.decoder(device.platform)(running.encode(errors="surrogateescape"))
        trace.answer(partial(masked_config, device.platform, config))
        platform = platforms.collectable(device.platform)
        show: dict[str, str] = {}
        if (live or platform.needs_live) and not device.twin:
            with trace.request("read_live"):
                show = platform.read_live(driver)
            trace.live_state(show)
        return Reading(name, device.platform, Capture(config, LiveFiles(show)), (), device.twin, _now())

    def has_pending_commit(self, name: str, driver: "NetworkDriver") -> bool:
        """Ask the device whether a commit waits for its confirmation."""
        trace = self.trace(name)
        with trace.request("has_pending_commit"):
            waiting = driver.has_pending_commit()
        trace.answer(lambda: "a commit is pending" if waiting else "no commit is pending")
        return waiting

    def visit(self, name: str) -> Reading:
        """Read a device in a session of its own. What a timer may still take back proves nothing."""
        with self.session(name) as driver:
            waiting = self.has_pending_commit(name, driver)
            reading = self.read(name, driver)
        cause = "a commit on it waits for its confirmation", "its timer may still revert what was read"
        return replace(reading, gaps=(gap(name, *cause),)) if waiting else reading

    def collect(self, progress: Progress, names: Collection[str] | None = None) -> list[Reading]:
        """Read these devices, or all, in parallel. One that does not answer gives a reading with a gap."""
        devices = self.inventory.devices if names is None else {name: self.inventory.devices[name] for name in names}
        away = self.inventory.out_of_service & devices.keys()
        asked = [name for name in devices if name not in away]
        readings, errors = on_each(asked, self.visit, "Reading", self.inventory.settings.workers, progress)
        for name, error in errors.items():
            gaps = (gap(name, "it did not answer", self.explain(name, error)),)
            readings[name] = Reading(name, devices[name].platform, None, gaps, devices[name].twin, _now())
        for name in away:
            readings[name] = out_of_service(devices[name])
        return [readings[name] for name in devices]

    def explain(self, name: str, error: BaseException) -> str:
        """Put an error on one line, without any secret that a library or a device put into it."""
        # napalm hides why SSH failed behind "Cannot connect".
        hidden = error.__context__ if str(error).startswith("Cannot connect") else None
        text = " ".join(f"{error} {hidden or ''}".split()) or type(error).__name__
        if name in self._logins:
            text = without_credentials(text, self._credentials(name))
            hint = next((f"; {hint}" for sign, hint in _HINTS.items() if sign in text), "")
            return secrets.in_message(text[:400]) + hint
        return secrets.in_message(text)


def out_of_service(switch: Endpoint) -> Reading:
    """Return the reading that stands for a switch which is declared out of service, and so is not asked."""
    gaps = (gap(switch.name, "it is declared out of service", "out_of_service: true", FILE),)
    return Reading(switch.name, switch.platform, None, gaps, switch.twin, _now())


def close(driver: "NetworkDriver") -> None:
    """Close a driver, and ignore a failure to do so."""
    # A device that is gone cannot be closed, and whatever needed it has already failed.
    with suppress(Exception):
        driver.close()


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
