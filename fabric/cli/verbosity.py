"""`-v` and `--debug`, which send fabctl's own log to stderr. The logs of libraries hold secrets, and are left out."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import click

_OWN_LOG = logging.getLogger("fabric")


class _Stderr(logging.Handler):
    """Writes each line of a record with its time and level."""

    def emit(self, record: logging.LogRecord) -> None:
        from fabric.report.style import plain

        lead = f"{logging.Formatter().formatTime(record)} {record.levelname:5}"
        # A device's answer must not be able to drive the terminal.
        click.echo("\n".join(f"{lead} {plain(line)}" for line in record.getMessage().split("\n")), err=True)


_HANDLER = _Stderr()


def is_on() -> bool:
    """Return whether the log goes to stderr."""
    return _HANDLER in _OWN_LOG.handlers


def _turn_on(context: click.Context, option: click.Parameter, given: bool) -> None:
    if not given or context.resilient_parsing:
        return
    level = logging.DEBUG if option.name == "debug" else logging.INFO
    _OWN_LOG.setLevel(min(level, _OWN_LOG.level) if is_on() else level)
    _OWN_LOG.addHandler(_HANDLER)
    _OWN_LOG.propagate = False


def log_at_least(logger: logging.Logger, level: int) -> None:
    """Send one part's log to stderr without being asked, with the warnings of all others. A server does so."""
    logger.setLevel(min(level, logger.getEffectiveLevel()))
    _OWN_LOG.addHandler(_HANDLER)
    _OWN_LOG.propagate = False


def add_options(command: click.Command, hidden: bool = False) -> None:
    """Let a command and all below it take the two options. Only the topmost lists them in its help."""
    for names, text in (
        (["--verbose", "-v"], "Log each step to stderr. Every command takes this."),
        (["--debug"], "Also log what each device is sent and what it answers, with secrets masked."),
    ):
        option = click.Option(names, is_flag=True, expose_value=False, callback=_turn_on, hidden=hidden, help=text)
        command.params.append(option)
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            add_options(subcommand, hidden=True)


@contextmanager
def for_one_command() -> Iterator[None]:
    """Undo the options afterwards, for a program that runs several commands."""
    level, propagate = _OWN_LOG.level, _OWN_LOG.propagate
    try:
        yield
    finally:
        _OWN_LOG.removeHandler(_HANDLER)
        _OWN_LOG.setLevel(level)
        _OWN_LOG.propagate = propagate
