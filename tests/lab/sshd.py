"""A real sshd on loopback, whose shell finds stand-ins for a device's tools first."""

from fabric.lab import keys


def configure(site, file, tools):
    """Write its config. Returns its port, and the `connection` of an inventory that reaches it."""
    root = site.root
    keys.make(root)
    (port,) = keys.free_ports(1)
    keys.trust(root, [port])
    options = {"ListenAddress": f"127.0.0.1:{port}", "HostKey": root / "keys/host_key", "PidFile": "none"}
    options |= {"AuthorizedKeysFile": root / "keys/authorized_keys", "StrictModes": "no"}
    options["ForceCommand"] = f"exec env PATH={tools}:/usr/bin:/bin PS1='lab$ ' /bin/sh -i"
    site.write(file, "".join(f"{key} {value}\n" for key, value in options.items()))
    files = f"key_file: {keys.KEY_FILE}, known_hosts: {keys.KNOWN_HOSTS}"
    return port, f"{{port: {port}, username: root, timeout: 120, {files}}}"
