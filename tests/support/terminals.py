"""Output as a terminal session leaves it. The marks of `less` and `more` are as those programs wrote them to a pty."""

PAGERS = {
    "less as a switch runs it": "\x1b[7m --More-- \x1b[27m\x1b[K\r\x1b[K",
    "less": ":\x1b[K\r\x1b[K",
    "less with a status": "\x1b[7mbyte 1150\x1b[27m\x1b[K\r\x1b[K",
    "less on a file": "\x1b[7m/etc/frr/frr.conf\x1b[27m\x1b[K\r\x1b[K",
    "more": "\x1b[7m--More--(19%)\x1b[27m\r",
    "reverse video": "\x1b[7m--More--\x1b[m\r",
    "backspaces": " --More-- " + "\b" * 10 + " " * 10 + "\b" * 10,
    "one backspace at a time": "--More--" + "\b \b" * 8,
    "returns": " --More-- \r          \r",
    "spelt out": "^[[7m--More--^[[m^M^[[K",
    "without escapes": "[7m--More--[m[K",
    "pasted": " --More-- ",
    "pasted bare": "--More--",
}
PROMPTS = {
    "eos": ("leaf1#", "show running-config"),
    "nxos": ("leaf1(config)# ", "sh run | no-more"),
    "nvue": ("cumulus@leaf1:mgmt:~$ ", "nv config show -o commands"),
    "linux": ("\x1b]0;root@leaf1: ~\x07\x1b[01;32mroot@leaf1\x1b[00m:~# ", "sudo vtysh -c 'show running-config'"),
}
GREETING = """\
=~=~=~=~=~=~=~=~=~=~=~= PuTTY log 2026.01.05 10:00:00 =~=~=~=~=~=~=~=~=~=~=~=
login as: admin
##########################################
#  Authorised use only, and it's logged  #
##########################################
no access is allowed to others.
Last login: Mon Jan  5 09:12:01 2026 from 192.0.2.7
"""


def paged(text, mark, page=23):
    rows = text.removesuffix("\n").split("\n")
    return "".join(f"{mark * (n % page == 0 and n > 0 and bool(row))}{row}\n" for n, row in enumerate(rows))


def session(text, prompt, command):
    """The text, and how many lines stand before its own."""
    head = f"{GREETING}{prompt}terminal width 200\nWidth set.\n{prompt}{command}\n"
    return f"{head}{text}{prompt}\n{prompt}exit\nBye.\nConnection to leaf1 closed.\n", head.count("\n")
