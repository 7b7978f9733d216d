"""Platforms by name. Each is a package in this folder, imported only when it is used."""

import importlib
import pkgutil
from functools import cache

from fabric.platforms.base import Platform

DEFAULT = "eos"


@cache
def names() -> tuple[str, ...]:
    return tuple(sorted(module.name for module in pkgutil.iter_modules(__path__) if module.ispkg))


@cache
def get(name: str) -> Platform:
    platform: Platform = importlib.import_module(f"{__name__}.{name}").PLATFORM
    return platform


def detect(config: str) -> str | None:
    return next((name for name in names() if get(name).recognises(config)), None)
