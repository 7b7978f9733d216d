"""`fabctl explain` answers from the devices, and says what the intent wants beside that."""

import json

import pytest

from tests.support.groups import grouped_site
from tests.support.reports import LEAK, insert

PLANES = ("l2", "ipv4", "ipv6", "infiniband", "nvlink")


def ask(site, one, other, *more):
    result = site.run("explain", one, other, "--json", *more)
    found = json.loads(result.stdout)
    assert result.exit_code == {"pass": 0, "fail": 1, "unproven": 3}[found["verdict"]]
    found["there"] = {x["plane"]: x for x in found["directions"] if x["from"] == one}
    found["back"] = {x["plane"]: x for x in found["directions"] if x["from"] == other}
    return found


def answers(directions):
    return {plane: direction["answer"] for plane, direction in directions.items()}


def quoted(direction):
    return [item["text"] for item in direction["ports"][0]["evidence"]]


def test_hosts_of_one_tenant_talk_and_others_do_not(cloud):
    for other, answer in (("gpu02", "can"), ("gpu07", "cannot"), ("gpu10", "cannot")):
        found = ask(cloud, "gpu01", other)

        assert answers(found["there"]) == answers(found["back"]) == dict.fromkeys(PLANES, answer)
        assert found["verdict"] == "pass"
        assert all(x["evidence"] and x["reason"] for each in found["directions"] for x in each["ports"])


def test_the_answer_is_the_devices_and_not_the_intents(demo):
    found = ask(demo, "gpu01", "gpu02")

    assert (found["verdict"], answers(found["there"])) == ("fail", dict.fromkeys(PLANES, "cannot"))
    assert "shutdown" in quoted(found["there"]["ipv4"])


def test_a_leak_in_one_family_and_one_direction(cloud, tmp_path):
    insert(cloud, "leaf1", LEAK)
    cloud.run("collect", "--out", tmp_path / "snapshot")
    cloud.push("acme")

    found = ask(cloud, "gpu01", "gpu07", "--snapshot", tmp_path / "snapshot")

    assert answers(found["there"]) == dict.fromkeys(PLANES, "cannot") | {"ipv6": "can"}
    assert answers(found["back"]) == dict.fromkeys(PLANES, "cannot")
    assert (found["verdict"], LEAK in quoted(found["there"]["ipv6"])) == ("fail", True)
    # The route is on leaf1 alone, and leads to one network. A routed port of leaf2 cannot get to it.
    assert ask(cloud, "gpu02:rdma0", "gpu07", "--snapshot", tmp_path / "snapshot")["verdict"] == "pass"
    assert ask(cloud, "gpu01", "gpu07:rdma0", "--snapshot", tmp_path / "snapshot")["verdict"] == "pass"
    text = cloud.run("explain", "gpu01", "gpu07", "--snapshot", tmp_path / "snapshot").stdout
    assert ["IPv6", "can", "(against", "the", "intent)", "cannot"] in map(str.split, text.splitlines())


def test_a_route_to_another_address_of_the_segment_is_a_way_in(cloud):
    insert(cloud, "leaf1", "ip route vrf acme 10.20.0.99/32 egress-vrf globex 10.20.0.99")

    (answer,) = ask(cloud, "gpu01:eth0", "gpu07:eth0")["there"]["ipv4"]["ports"]

    assert (answer["answer"], "10.20.0.99" in answer["reason"]) == ("can", True)


def test_a_shared_segment_carries_both_families_and_a_shared_key_rdma(cloud):
    cloud.configure("leaf1", "interface Ethernet9", "switchport access vlan 100")
    cloud.edit(".fabctl/twins/sm1.cfg", "globex=0x0101", "globex=0x0100")

    assert answers(ask(cloud, "gpu02", "gpu07")["back"]) == dict.fromkeys(PLANES, "can") | {"nvlink": "cannot"}


@pytest.mark.parametrize(
    ("line", "planes"), [("teleport", PLANES), ("ip route vrf acme 0.0.0.0/0 egress-vrf default 10.9.9.9", PLANES[:3])]
)
def test_never_cannot_where_that_is_not_proved(cloud, line, planes):
    insert(cloud, "leaf3", line)

    found = ask(cloud, "gpu01", "gpu07")

    assert answers(found["there"]) == dict.fromkeys(PLANES, "cannot") | dict.fromkeys(planes, "unproven")
    assert found["verdict"] == "unproven"
    assert line in [item["text"] for finding in found["doubts"] for item in finding["evidence"]]
    assert "\n   cannot  gpu01:eth0" not in cloud.run("explain", "gpu01", "gpu07").stdout


def test_a_switch_that_was_not_read_is_not_taken_for_shut_down(cloud, tmp_path):
    cloud.run("collect", "--out", tmp_path / "snapshot")
    (tmp_path / "snapshot/configs/leaf1.cfg").unlink()

    (answer,) = ask(cloud, "gpu01:eth0", "gpu02:eth0", "--snapshot", tmp_path / "snapshot")["there"]["l2"]["ports"]

    assert (answer["answer"], answer["reason"]) == ("unproven", "The sender's switch was not read whole.")


def test_a_path_that_need_not_work_is_no_pass(cloud):
    cloud.configure("leaf2", "interface Vxlan1", "shutdown")

    assert ask(cloud, "gpu01:eth0", "gpu02:eth0")["verdict"] != "pass"


@pytest.mark.parametrize("platform", ["eos", "nxos"])
@pytest.mark.slow
def test_security_groups(tmp_path, platform):
    site = grouped_site(tmp_path, platform)
    site.push_once()

    ruled, apart = ask(site, "gpu4:eth0", "gpu1:eth0"), ask(site, "gpu5:rdma0", "gpu1:rdma0")

    assert (ruled["verdict"], apart["verdict"], ruled["hosts"]["gpu4:eth0"]) == ("pass", "pass", ["acme/serve"])
    for plane in ("ipv4", "ipv6"):
        assert ruled["there"][plane]["ports"][0]["only"] == ["tcp 8000", "tcp replies from port 9100", "udp 5000-5009"]
        assert "tcp 9100" in ruled["back"][plane]["ports"][0]["intent"]
        assert (apart["there"][plane]["answer"], "filters" in apart["there"][plane]["ports"][0]["reason"]) == (
            "cannot",
            True,
        )
    site.edit("tenants/acme.yaml", "tcp: 8000, ", "")
    stale = ask(site, "gpu4:eth0", "gpu1:eth0")["there"]["ipv4"]["ports"][0]
    assert (stale["verdict"], "tcp 8000" in stale["only"], "8000" in stale["intent"]) == ("fail", True, False)


@pytest.mark.slow
def test_a_host_in_quarantine_is_meant_to_be_cut_off(cloud):
    assert cloud.run("quarantine", "gpu02").exit_code == 0

    found = ask(cloud, "gpu01", "gpu02")

    assert (found["verdict"], answers(found["there"])) == ("pass", dict.fromkeys(PLANES, "cannot"))
    assert found["hosts"] == {"gpu01": ["acme"], "gpu02": ["in quarantine"]}
    assert "1 quarantined" in cloud.run("show").stdout


@pytest.mark.slow
def test_services_and_gateways(enterprise):
    lake, private, gateway = (ask(enterprise, "lake1", x) for x in ("gpu01:rdma0", "gpu01:bmc", "fw1"))

    assert answers(lake["there"]) == answers(lake["back"]) == {"l2": "cannot", "ipv4": "can", "ipv6": "can"}
    assert set(answers(private["there"]).values()) == {"cannot"}
    assert {x["verdict"] for x in (lake, private, gateway, ask(enterprise, "gpu01", "gpu03"))} == {"pass"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["gpu1", "gpu02"], "did you mean 'gpu01'"),
        (["gpu01", "GPU02"], "did you mean 'gpu02'"),
        (["gpu01:rmda0", "gpu02"], "did you mean 'gpu01:rdma0'"),
        (["acme", "gpu02"], "is a tenant"),
        (["gpu01", "leaf1"], "is a device"),
        (["gpu01", "gpu01:eth0"], "both ends"),
    ],
)
def test_a_wrong_name_is_refused_before_any_device_is_read(demo, words, message):
    result = demo.run("explain", *words)

    assert (result.exit_code, message in result.stderr, "Reading" in result.stderr) == (2, True, False)


def test_packets_are_followed_out_to_an_unseen_peer(cloud):
    peer = "neighbor 10.10.0.200 remote-as 64999"
    config = cloud.configs()["leaf1"].replace("\n   vrf acme\n      rd", f"\n   vrf acme\n      {peer}\n      rd")
    cloud.write(".fabctl/twins/leaf1.cfg", config)

    there = ask(cloud, "gpu01:eth0", "gpu07:eth0")["there"]

    assert "sent to a router outside" in there["ipv4"]["ports"][0]["reason"]
    assert peer in quoted(there["ipv4"])
