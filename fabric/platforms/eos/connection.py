"""napalm's own `eos` driver, told to check its peer: by default it checks neither TLS nor host keys."""

import json
import ssl
import threading
from pathlib import Path
from typing import Any, cast

from napalm.base import NetworkDriver
from napalm.base.exceptions import CommandErrorException
from napalm.eos import EOSDriver
from pyeapi.eapilib import CommandError  # type: ignore[import-untyped]

from fabric.platforms.base import Login
from fabric.platforms.eos import eapi
from fabric.platforms.eos.live import COMMANDS
from fabric.platforms.ssh import netmiko_arguments

_CONTEXTS: dict[object, ssl.SSLContext] = {}
_LOADING = threading.Lock()


class Driver(EOSDriver):
    """Adds what recovery needs, and overrides nothing."""

    def name_commit(self, token: str) -> None:
        self.config_session = f"fabctl_{token}"

    def abandon(self, token: str) -> None:
        session = self._ask("show configuration sessions", "json")["sessions"].get(f"fabctl_{token}")
        if session and session["state"].startswith("pending"):
            self._ask(f"configure session fabctl_{token} abort", "text")

    def save(self) -> None:
        self._ask("write memory", "text")

    def startup_config(self) -> str:
        return str(self._ask("show startup-config", "text")["output"])

    def show_all(self, commands: list[str]) -> list[Any]:
        """In one request. Raises CommandError if one is refused."""
        return list(self._run_commands(commands, encoding="json"))  # type: ignore[no-untyped-call]

    def _ask(self, command: str, encoding: str) -> Any:
        return self._run_commands([command], encoding=encoding)[0]  # type: ignore[no-untyped-call]


def _context(ca_file: str | None) -> ssl.SSLContext:
    """One for all devices that trust alike, as loading the authorities can cost more than reading a device."""
    trusted = Path(ca_file).read_bytes() if ca_file else ssl.get_default_verify_paths()
    with _LOADING:
        if trusted not in _CONTEXTS:
            _CONTEXTS[trusted] = ssl.create_default_context(cafile=ca_file)
        return _CONTEXTS[trusted]


def driver(login: Login) -> NetworkDriver:
    arguments: dict[str, Any] = {"transport": login.transport if login.transport in ("ssh", "http") else eapi.Https}
    if login.port:
        arguments["port"] = login.port
    if login.transport == "ssh":
        arguments |= netmiko_arguments(login)
    else:
        arguments["enable_password"] = login.enable_password
        if login.verify:
            arguments["context"] = _context(login.ca_file)
    opened: NetworkDriver = Driver(  # type: ignore[no-untyped-call]
        login.host, login.username, login.password, login.timeout, arguments
    )
    return opened


def read_live(driver: NetworkDriver) -> dict[str, str]:
    try:
        outputs = cast(Driver, driver).show_all(list(COMMANDS.values()))
    except CommandError:
        return _read_each(driver)
    return {name: json.dumps(output) for name, output in zip(COMMANDS, outputs, strict=True) if output}


def _read_each(driver: NetworkDriver) -> dict[str, str]:
    files = {}
    for name, command in COMMANDS.items():
        try:
            output = driver.cli([command], encoding="json")[command]
        except CommandErrorException as error:
            # napalm raises the same class for a refusal and for a lost connection.
            if "Invalid command" not in str(error):
                raise
            continue
        if output:
            files[name] = json.dumps(output)
    return files
