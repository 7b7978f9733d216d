"""The NVUE driver over a real sshd, with stand-ins for `nv`, `vtysh`, `crictl` and `mlxprivhost`."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from napalm.base.exceptions import CommitError

import fabric
from fabric.compiler.configs import day0
from fabric.deploy.connect import Connector
from fabric.lab import keys
from fabric.lab.runner import find
from tests.conftest import require
from tests.lab import sshd
from tests.support.site import ROOT, rules

TWIN = f"""#!{sys.executable}
import sys; sys.path.insert(0, {str(ROOT)!r})
from fabric.platforms.nvue.twin import apply
sys.stdout.write(apply(open("applied").read(), open("pending").read().splitlines()))
"""
OWN_ROUTE = {"protocol": "connected", "selected": True, "nexthops": [{"interfaceName": "lo", "active": True}]}
SWITCH_PORTS = [f"swp1s{n}" for n in range(4)] + ["swp2", "swp64"]


class Box:
    """One device of the inventory becomes a real one. A DPU has its tools only inside `crictl exec`."""

    def __init__(self, site, name, ports, request):
        require(os.geteuid() == 0 and find("sshd"), "an NVUE device needs root and sshd")
        self.site, self.name = site, name
        # Each command is a process here, and groups would add hundreds.
        site.write("tenants/globex.yaml", site.read("tenants/globex.yaml").partition("groups:")[0])
        boot = day0(site.load().inventory)[name].config
        is_dpu = "mlxprivhost" in boot
        files = {"applied": boot[boot.index("nv set") :], "pending": "", "number": "1", "state": "applied"}
        for file, text in (files | {"refuses": "nothing"}).items():
            self.put(file, text)
        links = json.dumps([{"ifname": port, "flags": []} for port in ("eth0", *ports)])
        table = json.dumps({"default": {"10.1.0.3/32": [OWN_ROUTE]}})
        tools = {
            "nvue/twin": TWIN,
            "inside/nv": Path(__file__).with_name("nv.sh").read_text(),
            "inside/ip": f"#!/bin/sh\necho '{links}'",
            "inside/bridge": "#!/bin/sh\necho []",
            "inside/vtysh": f"#!/bin/sh\ncase $2 in 'show ip r'*) echo '{table}' ;; *) echo {{}} ;; esac",
            "arm/crictl": f'#!/bin/sh\n[ $1 = ps ] && exec echo c0ffee\n[ "$2" = c0ffee ] && shift 2 &&\n'
            f'PATH={site.root}/box/inside:$PATH exec "$@"',
            "arm/mlxprivhost": f"#!/bin/sh\ncat {site.root}/box/nvue/privilege",
        }
        for path, text in tools.items():
            site.write(f"box/{path}", text + "\n")
            (site.root / "box" / path).chmod(0o755)
        login = self._serve(site.root / "box" / ("arm" if is_dpu else "inside"), request)
        site.edit("fabric.yaml", f"  {name}: {{", f"  {name}: {{driver: napalm, address: 127.0.0.1, {login}, ")

    def _serve(self, tools, request):
        root = self.site.root
        port, connection = sshd.configure(self.site, "box/sshd_config", tools)
        Path("/run/sshd").mkdir(exist_ok=True)
        server = subprocess.Popen([find("sshd"), "-D", "-f", root / "box/sshd_config", "-E", root / "box/sshd.log"])
        request.addfinalizer(lambda: (server.kill(), server.wait()))
        deadline = time.monotonic() + 60
        while not keys.answers(port):
            assert server.poll() is None and time.monotonic() < deadline
            time.sleep(0.02)
        return f"connection: {connection}"

    def put(self, file, text=""):
        self.site.write(f"box/nvue/{file}", text)

    def get(self, file):
        return self.site.read(f"box/nvue/{file}")

    def session(self):
        return Connector(self.site.load().inventory).session(self.name)


@pytest.fixture
def switch(spectrum, request):
    return Box(spectrum, "rail1", SWITCH_PORTS, request)


def test_a_push_is_one_confirmed_and_saved_revision(spectrum, switch):
    switch.put("pending", "nv set system hostname staged-by-someone\n")
    switch.put("applied", "".join(x for x in switch.get("applied").splitlines(True) if "swp1s0" not in x))

    spectrum.push()

    assert "nv set interface swp1s0 vrf acme\n" in switch.get("startup")
    assert "staged-by-someone" in switch.get("detached")
    assert "staged-by-someone" not in switch.get("applied")
    assert switch.get("number") == "2\n"
    report = spectrum.verify()
    assert report.findings == []
    assert next(device for device in report.devices if device.name == "rail1").live == {4, 6}


@pytest.mark.parametrize(("file", "text"), [("refuses", "vrf acme evpn"), ("invalid", ""), ("deaf", "")])
def test_a_refusal_or_a_silent_no_op_is_undone_everywhere(spectrum, switch, file, text):
    before = spectrum.configs()
    switch.put(file, text)

    outcome = fabric.push(spectrum.plan("acme"))

    assert outcome.status == "undone"
    assert spectrum.configs() == before
    assert switch.get("pending") == ""


def test_the_timer_is_nvues_and_text_stays_text(switch):
    hostile = f"$(touch {switch.site.root}/ran); `id`"
    with switch.session() as driver:
        driver.load_merge_candidate(config=f'nv set interface swp2 description "{hostile}"')
        driver.commit_config(revert_in=600)
        assert hostile in switch.get("applied")
        assert driver.has_pending_commit()

        switch.put("due", "0")

        with pytest.raises(CommitError, match="was not kept"):
            driver.confirm_commit()
    assert hostile not in switch.get("applied")
    assert not (switch.site.root / "ran").exists()


def test_a_dpu_is_changed_in_its_container_and_asked_about_its_host(spectrum, request):
    dpu = Box(spectrum, "gpu04-dpu", ["p0_if", "p1_if", "pf0hpf_if", "pf0vf0_if"], request)
    dpu.put("privilege", "Host configurations\n---\nlevel      : RESTRICTED\n\ndisable_rshim      : TRUE\n")

    spectrum.push()

    assert "nv set interface pf0hpf_if bridge domain br_default access" in dpu.get("startup")
    assert spectrum.verify().findings == []
    dpu.put("privilege", "level : PRIVILEGED\ndisable_rshim : FALSE\n")
    assert rules(spectrum.verify()) == {"underlay"}
    dpu.put("privilege")
    assert rules(spectrum.verify()) == {"external"}
