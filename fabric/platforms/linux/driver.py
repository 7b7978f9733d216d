"""A napalm driver for a Linux switch with FRR, ifupdown2 and nftables, over netmiko.

The running config is what runs: the kernel's state, written as ifupdown2 stanzas, and then FRR's. A merge
candidate is a list of `ip`, `bridge`, `sysctl`, `nft` and `vtysh` commands, and only those that the twin knows
are sent. Confirming a commit saves it in ifupdown2's files and in `frr.conf`.
"""

import base64

from napalm.base import models
from napalm.base.exceptions import CommandErrorException

from fabric.model.device import Device
from fabric.platforms.common import timer
from fabric.platforms.common.candidate import Commit
from fabric.platforms.common.reader import MALFORMED, why_malformed
from fabric.platforms.common.timer import TimedShellDriver
from fabric.platforms.linux import change, hooks, kernel, parse, relays, save, stanzas, transaction, twin

_FRR = "vtysh -c 'show running-config'"
_FILES = f"""show() (
  if [ -f "$1" ] && [ "$2" -lt 8 ]; then
    path=$(readlink -f "$1"); echo "$path"; base64 -w0 "$1"; echo; cd "$(dirname "$1")"
    for file in $(awk '$1 == "source" {{print $2}} $1 == "source-directory" {{print $2 "/*"}}' "$path"); do
      show "$file" $(($2 + 1))
    done
  fi
)
show {save.MAIN_FILE} 0"""
# `write memory` would drop the saved config of a daemon that is down.
_DAEMONS = r"""running=" $(vtysh -c 'show daemons') "
for daemon in zebra $also $(sed -n 's/^\([a-z0-9]*d\)=yes.*/\1/p' /etc/frr/daemons 2>/dev/null) \
    $(grep -Eq '^ *ip(v6)? route ' /etc/frr/frr.conf && echo staticd); do
  case $running in *" $daemon "*) ;; *) echo $daemon ;; esac
done"""
_READS = 3


class LinuxDriver(TimedShellDriver):
    """The driver runs a change as a shell script, under a timer on the switch that undoes it if unconfirmed."""

    _apply = staticmethod(twin.apply)
    _restore = staticmethod(change.restore)
    # The kernel's state by file name, from the same moment as the running config that was read last.
    show: dict[str, str]

    @property
    def _folder(self) -> str:
        """Where a commit's scripts are kept. A reboot loses them, and all that was not confirmed and so saved."""
        return "/run/fabctl"

    def _running(self) -> str:
        # iproute2 warns of a dump that was interrupted. The warning spoils the JSON, and we read again.
        commands = {file: f"{command} 2>&1" for file, command in kernel.COMMANDS.items()} | hooks.COMMANDS
        commands[relays.FILE] = relays.LISTING
        for _ in range(_READS):
            self.show = self._shell.gather({"frr": _FRR, **commands})
            frr, files = self.show.pop("frr"), kernel.ShowFiles(Device(self.hostname, "linux", ""), self.show)
            try:
                state = kernel.read_links(files)
                kernel.read_routing(files, state)
                state.filtered = hooks.is_filtered(files)
                hooks.read_port_tables(files, state)
                hooks.read_relays(files, state)
                return stanzas.write(state) + frr
            except MALFORMED as error:
                cause = f"{files.file} cannot be read: {why_malformed(error)}"
        raise CommandErrorException(cause)

    def _interface_files(self) -> dict[str, str]:
        rows = self._shell.run(_FILES).splitlines()
        return {
            path: base64.b64decode(text).decode(errors="surrogateescape")
            for path, text in zip(rows[::2], rows[1::2], strict=True)
        }

    def get_config(
        self, retrieve: str = "all", full: bool = False, sanitized: bool = False, format: str = "text"
    ) -> models.ConfigDict:
        shown = parse.scrub if sanitized else str
        configs: models.ConfigDict = {"running": "", "startup": "", "candidate": ""}
        if retrieve in ("all", "running"):
            configs["running"] = shown(self._running())
        if retrieve in ("all", "startup"):
            frr = self._shell.run("cat /etc/frr/frr.conf").removesuffix("end\n")
            configs["startup"] = shown("\n".join((*self._interface_files().values(), f"{frr}end\n")))
        if retrieve in ("all", "candidate"):
            configs["candidate"] = shown(self._candidate or "")
        return configs

    def _load(self, running: str, commands: list[str]) -> None:
        save.check(self._interface_files())
        needs_bfd = any(command.split()[::2] == ["neighbor", "bfd"] for command in commands)
        if down := self._shell.run(f"also={'bfdd' if needs_bfd else ''}\n{_DAEMONS}").split():
            raise ValueError(f"FRR's {down[0]} is not running")
        for family, program in relays.PROGRAMS.items():
            started = any(f" -a /usr/sbin/{program} " in command for command in commands)
            if started and self._shell.run(f"test -x /usr/sbin/{program} || echo missing"):
                raise ValueError(f"a DHCP relay needs the package {relays.PACKAGES[family]} on the switch")
        super()._load(running, commands)

    def _send(self, commit: Commit, commands: list[str], seconds: int) -> None:
        undoing = transaction.script(change.restore(commit.after, commit.before), strict=False)
        applying = transaction.script(commands, strict=True)
        self._shell.run(timer.commit(self._folder, commit.token, applying, undoing, seconds))

    def _keep(self, commit: Commit) -> None:
        files = save.edited(self._interface_files(), twin.boot(commit.before).kernel, twin.boot(commit.after).kernel)
        self._shell.run(timer.confirm(self._folder, commit.token, transaction.saving(files)))
