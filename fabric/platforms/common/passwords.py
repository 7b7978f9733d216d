"""BGP passwords, which come from the environment and are in no fact, plan or file.

A command has the placeholder `${NAME}`, which is filled in just before the command goes to a real device. The session's
description names the variable, so that a read-back can tell where the password came from.
"""

import os
import re
from collections.abc import Iterable, Mapping

from fabric.model import facts as f
from fabric.platforms.common.secrets import REMOVED

_DESCRIPTION = "fabctl.password."
_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
# Only a password command is filled in. Free text may look like one, and may come back in a rollback.
_PASSWORD_COMMAND = re.compile(
    rf"""(?!.*(?<!\S)(?:description|remark) )(?:\s*|.*\b(?:neighbor|peer-group) \S+ )password (?:0 )?['"]?"""
    rf"(\$\{{({_NAME})\}})"
)
_DESCRIBED = re.compile(rf"""(.*?)(?<!\S)description ['"]?{re.escape(_DESCRIPTION)}({_NAME})['"]?\s*""")
_MASKED = re.compile(rf"(.*?)(?<!\S)password {REMOVED}\s*")
# These mean nothing to any switch's CLI or to a shell. TCP MD5 takes at most 80 bytes.
_SAFE_SIGNS = "_.,:+=@%^/-"
_SAFE = re.compile(rf"[A-Za-z0-9][A-Za-z0-9{_SAFE_SIGNS}]{{0,79}}")
_LOGINS = ("FABCTL_PASSWORD", "FABCTL_ENABLE_PASSWORD", "FABCTL_TOKEN")


class UnusablePassword(Exception):
    """A variable has no value that can be sent. The message names the variable, and never has its value."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause)
        self.remedy = remedy


def placeholder(variable: str) -> str:
    """Return what stands for the password in a command."""
    return f"${{{variable}}}"


def description(variable: str) -> str:
    """Return the description of a session whose password comes from this variable."""
    return _DESCRIPTION + variable


def variable_in(text: str) -> str:
    """Return the variable that a session's description names, or "" for any other description."""
    variable = text.removeprefix(_DESCRIPTION)
    return variable if variable != text and re.fullmatch(_NAME, variable) else ""


def variables_of(facts: Iterable[f.Fact]) -> set[str]:
    """Return the variables that the BGP sessions among these facts take their passwords from."""
    return {fact.password_env for fact in facts if isinstance(fact, f.Neighbor) and fact.password_env}


def value_of(variable: str) -> str:
    """Return a password from the environment. Raises UnusablePassword if it is missing or not safe to send."""
    if variable.startswith(_LOGINS):
        raise UnusablePassword(f"{variable} is a login, and cannot be a BGP password", "use another variable")
    value = os.environ.get(variable, "")
    if not value:
        raise UnusablePassword(f"the BGP password {variable} is not set", f"set {variable} in the environment")
    if not _SAFE.fullmatch(value):
        remedy = f"use up to 80 letters, digits and signs out of {_SAFE_SIGNS} and begin with a letter or a digit"
        raise UnusablePassword(f"the BGP password in {variable} cannot be sent safely", remedy)
    return value


def asked_for(commands: Iterable[str], facts: Iterable[f.Fact]) -> set[str]:
    """Return the variables that these commands have a placeholder for, as far as a session of the facts names them."""
    found = (_PASSWORD_COMMAND.match(command) for command in commands if "${" in command)
    variables = {command[2] for command in found if command}
    return variables & variables_of(facts) if variables else variables


def filled(commands: Iterable[str], values: Mapping[str, str]) -> list[str]:
    """Return the commands with these passwords in the place of their placeholders."""
    sent = []
    for command in commands:
        if values and (found := _PASSWORD_COMMAND.match(command)) and found[2] in values:
            command = command[: found.start(1)] + values[found[2]] + command[found.end(1) :]
        sent.append(command)
    return sent


def with_placeholders(masked_config: str) -> str:
    """Put the placeholder back for each masked password whose session names a variable, so that it can be restored."""
    if _DESCRIPTION not in masked_config:
        return masked_config
    rows = masked_config.split("\n")
    variables: dict[tuple[int, str], str] = {}
    masked: dict[int, tuple[int, str]] = {}
    # The indent and the number of each row that a later one may be under.
    headers = [(-1, -1)]
    for number, row in enumerate(rows):
        indent = len(row) - len(row.lstrip())
        while headers[-1][0] >= indent:
            headers.pop()
        if found := _DESCRIBED.fullmatch(row):
            variables[headers[-1][1], found[1]] = found[2]
        elif found := _MASKED.fullmatch(row):
            masked[number] = headers[-1][1], found[1]
        headers.append((indent, number))
    for number, session in masked.items():
        if session in variables:
            word = placeholder(variables[session])
            # NVUE's commands are a shell's, so one with a bare `$` is not read as a setting.
            rows[number] = rows[number].replace(REMOVED, f"'{word}'" if session[1].startswith("nv set ") else word)
    return "\n".join(rows)
