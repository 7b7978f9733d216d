"""An error that fabctl did not expect: one line on stderr, and the traceback in a file that only the user can read."""

import os
import re
import sys
import tempfile
import traceback

import click

from fabric.cli.publish import retract_reports

_CREDENTIAL = re.compile(r"FABCTL_(?:PASSWORD|ENABLE_PASSWORD|TOKEN|NETBOX_TOKEN)(?:_.*)?")
# Python words these itself, and names code in them. Any other message may quote a config.
_ABOUT_CODE = (AttributeError, ImportError, IndexError, ModuleNotFoundError, NameError, UnboundLocalError)


def report(error: Exception, command: str | None, words: list[str]) -> None:
    """Take the verdict out of the report files that the command line `words` names, and say what happened."""
    retract_reports(words)
    try:
        details = f"the details are in {_write_log(error, command)}"
    except OSError as failure:
        details = f"no log file could be written: {failure.strerror}"
    click.echo(f"fabctl: unexpected error ({type(error).__name__}); {details}", err=True)


def _write_log(error: Exception, command: str | None) -> str:
    from importlib import metadata

    try:
        release = metadata.version("fabctl")
    except metadata.PackageNotFoundError:
        release = "(not installed)"
    text = f"fabctl {release}, command {command}, Python {sys.version.split()[0]} on {sys.platform}\n\n"
    text += "\nThat led to:\n\n".join(_describe(link) for link in _chain(error))
    # This makes a new file, with mode 0600.
    descriptor, path = tempfile.mkstemp(prefix="fabctl-", suffix=".log")
    with os.fdopen(descriptor, "w", encoding="utf-8", errors="replace") as stream:
        stream.write(text)
    return path


def _chain(error: BaseException) -> list[BaseException]:
    """Return the error and those that led to it, the earliest first."""
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in chain:
        chain.insert(0, link)
        link = link.__cause__ if link.__suppress_context__ else link.__context__
    return chain


def _describe(error: BaseException) -> str:
    """Return a traceback, which has lines of source and no value of a variable."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    try:
        message = _masked_message(error)
    # What is broken may be the masking itself.
    except Exception:
        message = "(not shown, as it could not be masked)"
    return f"Traceback (most recent call last):\n{frames}{type(error).__name__}: {message}\n"


def _masked_message(error: BaseException) -> str:
    from fabric.collect import trace
    from fabric.platforms.common import secrets

    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    credentials = [value for name, value in os.environ.items() if _CREDENTIAL.fullmatch(name)]
    message = " ".join(trace.without_credentials(str(error), credentials).split())
    return secrets.in_message(message) if type(error) in _ABOUT_CODE else trace.public_start(message)
