"""Fabrics with something to report, and a run that writes every format."""

from tests.support import fabrics

LEAK = "ipv6 route vrf acme fd00:20::/64 egress-vrf globex fd00:20::2"
FORMATS = {"html": "report.html", "junit": "report.xml", "prometheus": "report.prom"}


def to_files(folder):
    return [word for kind, name in FORMATS.items() for word in (f"--{kind}", folder / name)]


def texts(folder):
    return {kind: (folder / name).read_text() for kind, name in FORMATS.items()}


def insert(site, device, *lines):
    """Lines that a twin's command line would refuse."""
    config = site.configs()[device].replace("\nrouter bgp", "\n" + "\n".join(lines) + "\nrouter bgp", 1)
    site.write(f".fabctl/twins/{device}.cfg", config)


def crowd(folder, count, target=lambda number: number):
    """One switch with many VRFs. Those that `target` gives one number leak into each other."""
    lines = [
        line
        for n in range(1, count + 1)
        for line in (
            f"interface Vlan{n} > vrf team{n}; ip address 10.{n // 256}.{n % 256}.1/24",
            f"ip routing vrf team{n}",
            f"vrf instance team{n}",
            f"router bgp 1 > vrf team{n} > route-target both evpn 1:{target(n)}; redistribute connected",
        )
    ]
    folder.mkdir(exist_ok=True)
    (folder / "leaf.cfg").write_text(fabrics.indented(lines) + "end\n")
    return folder
