"""A config that fabctl has rendered, in the form of NVUE's `startup.yaml`."""

from typing import Any

import yaml

from fabric.platforms.nvue.config import Setting, load

# NVUE spells a choice of these as the only key of a mapping.
_CHOICES = ("link", "vni", "breakout", "match", "action", "passing")


def tree(config: str) -> dict[str, Any]:
    """Return a config's settings as the nested mappings that NVUE's YAML has under `set`."""
    root: dict[str, Any] = {}
    for setting in load(config).settings():
        *path, last = setting.words
        branch = root
        is_scalar = _is_scalar(setting)
        parents = path[:-1] if is_scalar else path
        for word in parents:
            branch = branch.setdefault(word, {})
        if is_scalar:
            branch[path[-1]] = int(last) if last.isdigit() else last
        else:
            branch.setdefault(last, {})
    return root


def _is_scalar(setting: Setting) -> bool:
    """Of the settings that are only known to be harmless, fabctl renders none but scalars."""
    if setting.shape.end < len(setting.words):
        return True
    step = setting.shape.steps[-1]
    # The action of a list's rule is a scalar, unlike that of a route map or an ACL.
    if step.rule == "action" and setting.shape.steps[0].rule.endswith("_list"):
        return True
    return step.kind == "value" and step.rule not in _CHOICES


def write(config: str) -> str:
    """Return a config as the text of `startup.yaml`."""
    return yaml.safe_dump([{"set": tree(config)}], sort_keys=False)
