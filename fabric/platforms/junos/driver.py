"""Fetching the committed config of Junos over SSH."""

from collections.abc import Callable

from napalm.base.exceptions import CommandErrorException

from fabric.platforms.base import Login
from fabric.platforms.common.read_only import CommandLineDriver
from fabric.platforms.junos import text

# In braces, a cut shows, and so does a part that the account may not see.
COMMAND = "show configuration | display omit | no-more"


def driver(login: Login) -> CommandLineDriver:
    """Return a driver that never enters configuration mode."""
    return CommandLineDriver("juniper_junos", login, _committed_config)


def _committed_config(send: Callable[[str], str]) -> str:
    config = send(COMMAND)
    if not text.recognises(config):
        raise CommandErrorException("it refused `show configuration`; give the account `view-configuration`")
    return f"{config.strip()}\n"
