"""napalm drivers for devices that fabctl only reads. They have no method that changes a device."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from napalm.base import NetworkDriver, models
from napalm.base.exceptions import ConnectionException
from netmiko import BaseConnection

from fabric.platforms.base import Login
from fabric.platforms.common import switch_ssh


class ReadOnlyDriver(NetworkDriver, ABC):
    """This is the base of such drivers. A subclass opens and closes its connection, and fetches the config."""

    @abstractmethod
    def _running(self) -> str:
        """Return the whole running config, or raise."""

    def get_config(
        self, retrieve: str = "all", full: bool = False, sanitized: bool = False, format: str = "text"
    ) -> models.ConfigDict:
        return {"running": self._running(), "startup": "", "candidate": ""}

    def has_pending_commit(self) -> bool:
        """fabctl makes no commit on such a device."""
        return False


class CommandLineDriver(ReadOnlyDriver):
    """This reads a device's command line over SSH, through netmiko."""

    def __init__(self, device_type: str, login: Login, read: Callable[[Callable[[str], str]], str]) -> None:
        """`read` returns the config. It is given a function that sends one command and returns its output."""
        self.hostname = login.host
        self._device_type, self._login, self._read = device_type, login, read
        self._session: BaseConnection | None = None

    def open(self) -> None:
        self._session = switch_ssh.connect(self._device_type, self._login)

    def close(self) -> None:
        session, self._session = self._session, None
        if session:
            session.disconnect()

    def _send(self, command: str) -> str:
        if self._session is None:
            raise ConnectionException("the connection is not open")
        return str(self._session.send_command(command))

    def _running(self) -> str:
        return self._read(self._send)


class FileDriver(ReadOnlyDriver):
    """This is the twin of such a device: a saved config."""

    def __init__(self, name: str, read: Callable[[], str]) -> None:
        self.hostname, self._read = name, read

    def open(self) -> None:
        """A file needs no connection."""

    def close(self) -> None:
        """Nothing was opened."""

    def _running(self) -> str:
        return self._read()
