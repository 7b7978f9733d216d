"""Fetching the running config of IOS over SSH."""

from collections.abc import Callable

from napalm.base.exceptions import CommandErrorException

from fabric.platforms.base import Login
from fabric.platforms.common.read_only import CommandLineDriver


def driver(login: Login) -> CommandLineDriver:
    """Returns a driver that sends only `show` commands."""
    return CommandLineDriver("cisco_ios", login, _running_config)


def _running_config(send: Callable[[str], str]) -> str:
    # At a lower level, or in a parser view, IOS leaves out the lines that the account may not enter, and says nothing.
    if "privilege level is 15" not in send("show privilege"):
        raise CommandErrorException("the account is shown only a part of the config; give it privilege level 15")
    config = send("show running-config")
    if "\nhostname " not in config:
        raise CommandErrorException("it refused `show running-config`; allow the account that command")
    return f"{config.rstrip()}\n"
