"""The shell scripts that make a change on a switch, and that save it."""

import shlex
from collections.abc import Sequence

from fabric.platforms.common.shell import write_file
from fabric.platforms.linux import vtysh

# FRR refuses to delete a VRF until zebra has heard from the kernel, and bgpd from zebra.
_PATIENTLY = 'patiently() { for try in 1 2 3 4 5 6 7 8 9; do "$@" >/dev/null 2>&1 && return; sleep 0.3; done; "$@"; }\n'
# A relay that we start would keep the session's output open for as long as it runs.
_DETACHED = "exec 3>&-\n"


def script(commands: Sequence[str], strict: bool) -> str:
    """Return a shell script that runs the commands, and if `strict` stops at the first error.

    One that is not strict goes on after an error: it undoes a change that may have stopped anywhere.
    """
    rows = []
    for command in vtysh.split(commands):
        if isinstance(command, str):
            words, shown = shlex.split(command), command
        else:
            words = ["vtysh"]
            for line in ("configure", *command):
                words += ("-c", line)
            shown = f"vtysh: {command[0]}"
            if len(command) == 1 and command[0].startswith("no "):
                words.insert(0, "patiently")
            elif not strict:
                words.insert(1, "--noerror")
        row = shlex.join(words)
        if strict:
            row += f" >&2 || {{ echo in {shlex.quote(shown)} >&2; exit 1; }}"
        rows.append(row)
    return _PATIENTLY + _DETACHED + "".join(f"{row}\n" for row in rows)


def saving(files: dict[str, str]) -> str:
    """Return a shell script that writes ifupdown2's files and FRR's config.

    All is saved or nothing, since a commit that was not saved is undone. On a full disk vtysh still exits with 0.
    """
    staging = moves = moves_back = ""
    copies: list[str] = []
    for path, text in files.items():
        aside = "{}/.{}.fabctl".format(*path.rsplit("/", 1))
        target, new, old = map(shlex.quote, (path, aside, f"{aside}-old"))
        staging += f"{write_file(aside, text)}rm -f {old}; if [ -e {target} ]; then cp -p {target} {old}; fi\n"
        moves += f"chmod --reference={target} {new} 2>/dev/null || true; mv {new} {target} || give_up {target}\n"
        back = f"if [ -e {old} ]; then mv {old} {target}; else rm -f {target}; fi"
        moves_back += f"  [ -e {new} ] || {back}\n"
        copies += new, old
    return f"""rm -f /etc/frr/frr.conf.sav
{staging}give_up() {{
  mv /etc/frr/frr.conf.sav /etc/frr/frr.conf || true
{moves_back}  rm -f {" ".join(copies)}
  echo "$1 could not be saved" >&2; exit 1
}}
vtysh -c 'write memory' | grep -F '[OK]' >/dev/null || give_up "FRR's config"
{moves}rm -f {" ".join(copies)}
sync {" ".join(map(shlex.quote, files))} /etc/frr
"""
