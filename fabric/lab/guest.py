"""The QEMU guest's kernel and initrd. Its other programs are this machine's own, shared read-only.

Debian's kernel, ifupdown2, DHCP relay and DHCP client are downloaded and unpacked, not installed: they would change
how this machine boots, brings its network up and answers on it.
"""

import hashlib
import os
import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from fabric.lab.runner import LabError, Say, call, find, require

NEEDS = {
    "qemu-system-x86": "qemu-system-x86_64",
    "frr": "/usr/lib/frr/bgpd",
    "openssh-server": "/usr/sbin/sshd",
    "openssh-client": "ssh-keygen",
    "nftables": "/usr/sbin/nft",
    "iproute2": "tc",
    "busybox-static": "/usr/share/doc/busybox-static",
    "cpio": "cpio",
    "kmod": "depmod",
    "procps": "sysctl",
    "python3": "/usr/bin/python3",
    "sudo": "/usr/bin/sudo",
    "dnsmasq-base": "/usr/sbin/dnsmasq",
}
_UNPACKED = ("ifupdown2", "isc-dhcp-relay", "isc-dhcp-client")
_MODULES = (
    *("virtio_pci", "virtio_net", "9pnet_virtio", "9p", "overlay"),
    *("vrf", "vxlan", "bridge", "8021q", "veth", "dummy", "macvlan", "bonding"),
    *("nf_tables", "nft_meta_bridge", "nft_fwd_netdev", "sch_ingress", "sch_prio", "cls_matchall", "act_mirred"),
)
_OPTIONS = {"bonding": "max_bonds=0", "dummy": "numdummies=0"}
_INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin
while read -r module options; do insmod "/modules/$module" $options 2>/dev/null; done </modules/order
mkdir /host /labfiles
options=ro,trans=virtio,version=9p2000.L,msize=512000,cache=loose
mount -t 9p -o $options root /host
mount -t 9p -o $options lab /labfiles
exec sh /labfiles/qemu/init.sh
"""
# What a push and a read-back start again and again.
_OFTEN_RUN = (
    *("sh", "bash", "ip", "bridge", "tc", "nft", "vtysh", "sysctl", "nsenter", "sshd", "sudo", "base64", "gzip"),
    *("awk", "sed", "grep", "sort", "cat", "ls", "rm", "mv", "cp", "mkdir", "chmod", "readlink", "dirname"),
    *("sleep", "date", "flock", "pgrep"),
)
_APT = "run `apt-get update`, and check that this machine reaches Debian's packages"


def check() -> None:
    """Raise LabError unless this machine has all that the guest needs."""
    if platform.machine() != "x86_64" or not find("apt-get"):
        raise LabError("the QEMU runner needs Debian on x86-64", "use containerlab")
    require(NEEDS, "the QEMU runner")


def prepare(say: Say) -> Path:
    """Return the cache's folder with `vmlinuz` and `initrd`, and build it first if it is not there."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fabctl"
    recipe = hashlib.sha256(repr((_INIT, _MODULES, _OPTIONS, _UNPACKED)).encode()).hexdigest()[:12]
    ready = cache / f"guest-{recipe}"
    if not ready.is_dir():
        say(f"Downloading Debian's kernel and network tools, about 70 MB, into {ready}. Nothing is installed.")
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            built = _build(Path(scratch))
            # Another lab may have been faster.
            if not ready.is_dir():
                built.rename(ready)
    return ready


def files_to_keep_in_memory() -> list[Path]:
    """List the programs that the guest runs most, with their libraries.

    Each opening of a shared file is several requests to QEMU, which take longer than most of these programs do.
    """
    found = [shutil.which(name, path="/usr/sbin:/usr/bin:/sbin:/bin") for name in _OFTEN_RUN]
    programs = [program for program in found if program]
    # ldd fails if one of them is a script or is linked statically, but still lists the others' libraries.
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False).stdout
    libraries = re.findall(r"(/\S+) \(0x", listing)
    paths = [Path(name) for name in (*programs, *libraries, "/etc/ld.so.cache")]
    return sorted({path.parent.resolve() / path.name for path in paths})


def _build(work: Path) -> Path:
    depends = call(["apt-cache", "depends", "linux-image-amd64"], _APT)
    package = re.search(r"Depends: (linux-image-(\S+))", depends)
    if package is None:
        raise LabError("apt knows of no linux-image-amd64", _APT)
    call(["apt-get", "download", package[1], *_UNPACKED], _APT, str(work))
    unpacked, tree, built = work / "unpacked", work / "tree", work / "built"
    for archive in work.glob("*.deb"):
        call(["dpkg", "-x", archive, unpacked], _APT)
    for folder in (built, tree / "bin", tree / "modules", tree / "base/usr/sbin"):
        folder.mkdir(parents=True)
    shutil.copy(unpacked / f"boot/vmlinuz-{package[2]}", built / "vmlinuz")
    shutil.copy(find("busybox") or "busybox", tree / "bin/busybox")
    (tree / "init").write_text(_INIT)
    (tree / "init").chmod(0o755)
    _add_modules(unpacked if (unpacked / "lib/modules").is_dir() else unpacked / "usr", package[2], tree / "modules")
    _add_ifupdown2(unpacked, tree / "base")
    for program in ("usr/sbin/dhcrelay", "sbin/dhclient"):
        shutil.copy(unpacked / program, tree / "base/usr/sbin")
    listing = "".join(f"{path.relative_to(tree)}\n" for path in sorted(tree.rglob("*")))
    call(["cpio", "-o", "-H", "newc", "-R", "0:0", "-O", built / "initrd"], "check the free space", str(tree), listing)
    return built


def _add_modules(root: Path, release: str, folder: Path) -> None:
    call(["depmod", "-b", root, release], _APT)
    listed = call(["modprobe", "-d", root, "-S", release, "--show-depends", "-a", *_MODULES], _APT)
    paths = [Path(path) for path in dict.fromkeys(re.findall(r"^insmod (.*\.ko\S*)", listed, re.MULTILINE))]
    for path in paths:
        shutil.copy(path, folder)
    rows = [f"{path.name} {_OPTIONS.get(path.name.split('.')[0], '')}\n" for path in paths]
    (folder / "order").write_text("".join(rows))


def _add_ifupdown2(unpacked: Path, base: Path) -> None:
    code = shutil.copytree(unpacked / "usr/share/ifupdown2", base / "usr/share/ifupdown2", symlinks=True)
    shutil.copytree(unpacked / "etc/network/ifupdown2", base / "usr/share/ifupdown2-settings")
    (code / "__main__.py").chmod(0o755)
    for name in ("ifup", "ifdown", "ifquery", "ifreload"):
        (base / "usr/sbin" / name).symlink_to("/usr/share/ifupdown2/ifupdown2")
    # Under emulation, compiling it would take longer than the rest of a switch's boot.
    call(["/usr/bin/python3", "-m", "compileall", "-qq", "--invalidation-mode", "unchecked-hash", code], _APT)
