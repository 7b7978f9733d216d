"""Fetching the files of a Cumulus Linux or Debian switch over SSH."""

from napalm.base.exceptions import ConnectionException

from fabric.platforms.base import Login
from fabric.platforms.common.read_only import ReadOnlyDriver
from fabric.platforms.common.shell import RootShell
from fabric.platforms.common.ssh import netmiko_arguments

FILES = (
    "/etc/os-release",
    "/etc/network/interfaces",
    "/etc/network/interfaces.d/*",
    "/etc/frr/frr.conf",
    "/etc/sysctl.conf",
    "/etc/sysctl.d/*.conf",
    "/etc/cumulus/acl/policy.d/*.rules",
    # These are not modelled, and keep a verdict from being `pass` if they do anything.
    "/etc/frr/zebra.conf",
    "/etc/frr/*d.conf",
    "/etc/rc.local",
)
# The parser takes a heading with no file for a folder that was looked at, and may be empty.
_SOURCED = "/etc/network/interfaces.d/"


def script() -> str:
    """Return the script that prints the bundle. It fails at a file that is there and cannot be read."""
    return (
        f"printf '==> %s <==\\n\\n' {_SOURCED}\n"
        f"for file in {' '.join(FILES)}; do\n"
        '  if [ -f "$file" ]; then tail -v -n +1 "$file"; echo; fi\n'
        "done"
    )


class FilesDriver(ReadOnlyDriver):
    """This reads the files that the switch boots from, and not its kernel."""

    def __init__(self, login: Login) -> None:
        self.hostname, self._login = login.host, login
        self._shell: RootShell | None = None

    def open(self) -> None:
        login = self._login
        account = {"host": login.host, "port": login.port or 22, "username": login.username, "password": login.password}
        self._shell = RootShell(account | netmiko_arguments(login), login.sudo)

    def close(self) -> None:
        shell, self._shell = self._shell, None
        if shell:
            shell.close()

    def _running(self) -> str:
        if self._shell is None:
            raise ConnectionException("the connection is not open")
        return self._shell.run(script())
