"""Platforms by name. Each is a package in this folder, imported only when it is used."""

import importlib
import pkgutil
from functools import cache

from fabric.platforms.base import Parser, Platform

DEFAULT = "eos"


@cache
def readable() -> tuple[str, ...]:
    return tuple(sorted(module.name for module in pkgutil.iter_modules(__path__) if module.ispkg))


def configurable(name: str | None) -> bool:
    return name in readable() and hasattr(importlib.import_module(f"{__name__}.{name}"), "PLATFORM")


def names() -> tuple[str, ...]:
    """The platforms that an inventory can have."""
    return tuple(filter(configurable, readable()))


@cache
def parser(name: str) -> Parser:
    found: Parser = importlib.import_module(f"{__name__}.{name}").PARSER
    return found


@cache
def get(name: str) -> Platform:
    platform: Platform = importlib.import_module(f"{__name__}.{name}").PLATFORM
    return platform


def detect(config: str) -> str | None:
    return next((name for name in readable() if parser(name).recognises(config)), None)
