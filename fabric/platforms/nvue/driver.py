"""A napalm driver for NVUE's command line: a change is one revision, applied under NVUE's own timer."""

import json
import re
import shlex
import time
from contextlib import suppress
from typing import Any

from napalm.base.exceptions import CommandErrorException, ConnectionException

from fabric.platforms.candidate import Commit
from fabric.platforms.nvue import change, dpu, live, names, text, twin
from fabric.platforms.nvue.parse import PORTS
from fabric.platforms.shell import ShellDriver

# Each `nv` is a process of its own that may take a second, and `apply` restarts services.
_COMMANDS_AT_ONCE = 10
_APPLYING_SECONDS = 600
_COMPLAINT = re.compile(r"^(?:Error|Invalid|Usage)\b", re.MULTILINE | re.IGNORECASE)
_WAITS = "confirm"
_CONTAINER = "crictl ps --quiet --name doca-hbn"
# The device file exists only after `mst start`. A DPU sees itself at this PCI address too.
_PRIVILEGE = 'set -- /dev/mst/mt*_pciconf0; [ -e "$1" ] || set -- 03:00.0; mlxprivhost -d "$1" query 2>&1 || true'


class NvueDriver(ShellDriver):
    _apply = staticmethod(twin.apply)
    _restore = staticmethod(change.restore)
    _revision = ""
    _is_dpu = False

    def open(self) -> None:
        super().open()
        self._is_dpu = not self._shell.run("command -v nv || true").strip()
        if self._is_dpu and not self._shell.run(f"{_CONTAINER} 2>/dev/null || true").strip():
            self.close()
            raise ConnectionException("it has neither the command `nv` nor a running container of HBN")

    def _where_nvue_runs(self, script: str) -> str:
        return f'crictl exec "$({_CONTAINER})" sh -c {shlex.quote(script)}' if self._is_dpu else script

    def _nv(self, script: str, seconds: int | None = None) -> str:
        """`nv` may print an error and still exit with 0, so what it prints is part of the answer."""
        guarded = f'said=$({{ set -e\n{script}\n}} 2>&1) || {{ echo "$said" >&2; exit 1; }}; echo "$said"'
        return self._shell.run(self._where_nvue_runs(guarded), seconds)

    def _comments(self) -> str:
        links = json.loads(self._shell.run(self._where_nvue_runs("ip -j link")))
        ports = (
            x["ifname"] for x in links if (names.DPU_PORT if self._is_dpu else names.SWITCH_PORT).fullmatch(x["ifname"])
        )
        return f"{PORTS}{' '.join(ports)}\n" + (dpu.as_comments(self._shell.run(_PRIVILEGE)) if self._is_dpu else "")

    def _running(self) -> str:
        return self._comments() + self._shell.run(self._where_nvue_runs("nv config show -o commands"))

    def read_live(self) -> dict[str, str]:
        return self._shell.gather({file: self._where_nvue_runs(command) for file, command in live.COMMANDS.items()})

    def _states(self) -> dict[str, str]:
        revisions: dict[str, Any] = json.loads(self._shell.run(self._where_nvue_runs("nv config revision -o json")))
        return {name: str(revision.get("state")) for name, revision in revisions.items()}

    def has_pending_commit(self) -> bool:
        return _WAITS in self._states().values()

    def _send(self, commit: Commit, commands: list[str], seconds: int) -> None:
        if self.has_pending_commit():
            raise CommandErrorException("another commit waits for its confirmation")
        # What someone has staged under this account is set aside, and keeps its number.
        self._detach()
        if self._nv("nv config diff").strip():
            raise CommandErrorException("this account has staged changes; apply them, or run `nv config detach`")
        try:
            self._stage(commands)
            said = self._nv(f"nv config apply --confirm {seconds}s --assume-yes", _APPLYING_SECONDS)
            self._revision = next((name for name, state in self._states().items() if state == _WAITS), "")
            if not re.fullmatch(r"[\w/.:-]+", self._revision):
                raise CommandErrorException(said.strip()[-400:] or "NVUE applied nothing")
        except CommandErrorException:
            self._detach()
            raise

    def _stage(self, commands: list[str]) -> None:
        # Read and quoted again, so that the shell finds nothing in them to act on.
        quoted = [text.command(each.verb, each.words) for each in text.read("\n".join(commands)).statements]
        for start in range(0, len(quoted), _COMMANDS_AT_ONCE):
            said = self._nv("\n".join(quoted[start : start + _COMMANDS_AT_ONCE]))
            if _COMPLAINT.search(said):
                raise CommandErrorException(said.strip()[-400:])

    def _detach(self) -> None:
        with suppress(CommandErrorException):
            self._nv("nv config detach")

    def _answer(self, word: str) -> str | None:
        """The revision's state once NVUE has acted on the answer."""
        if self._revision and self._states().get(self._revision) == _WAITS:
            self._nv(f"nv config apply {self._revision} --confirm-{word}", _APPLYING_SECONDS)
        deadline = time.monotonic() + self.timeout
        while (state := self._states().get(self._revision)) == _WAITS and time.monotonic() < deadline:
            time.sleep(0.5)
        return state

    def _keep(self, commit: Commit) -> None:
        if not (state := str(self._answer("yes"))).startswith("applied"):
            raise CommandErrorException(f"revision {self._revision} was not kept: its state is `{state}`")
        self.save()

    def save(self) -> None:
        """Before 5.9, and where auto-save is off, applying saves nothing."""
        self._nv("nv config save")

    def _abort(self, commit: Commit) -> None:
        if self._answer("no") == _WAITS:
            raise CommandErrorException(f"revision {self._revision} still waits for its confirmation")
