"""Random routing policy on real FRR: every route that crosses VRFs there must be predicted from the configs alone."""

from collections import Counter

import pytest

from tests.conftest import require
from tests.lab.routing import comparison, generator, recording, runner
from tests.lab.routing.generator import EVPN, UNICAST, Fabric
from tests.lab.routing.state import FAMILIES, SPINE, TENANT_TABLES, UNDERLAY, Line, Setting, Table

RED, BLUE, FAR_BLUE = Table("leaf1", "red"), Table("leaf1", "blue"), Table("leaf2", "blue")
FAR_RED, LEAF1 = Table("leaf2", "red"), Table("leaf1", "default")


@pytest.fixture(scope="module", autouse=True)
def _frr():
    reason = runner.lacking()
    require(not reason, f"running FRR {reason}")


@pytest.fixture(scope="module")
def leak():
    """Blue imports red on one leaf."""
    fabric = Fabric()
    fabric.add(BLUE, UNICAST[4], "import vrf red")
    return runner.run(fabric.state())


def test_a_healthy_fabric_converges_with_all_its_routes_and_passes():
    styles = [("per switch", False), ("per VRF", True), ("one AS", True)]
    for result in runner.run_all(Fabric(*style).state() for style in styles):
        assert (result.trouble, result.refused) == (None, [])
        for table in (*UNDERLAY, *TENANT_TABLES):
            same_vrf = [other for other in result.ribs if other.vrf == table.vrf]
            assert set(result.ribs[table]) == {other.connected(family) for other in same_vrf for family in FAMILIES}
        outcome = comparison.compare(result)
        assert outcome.counts["states whose audit is `pass`, where no route crossed"] == 1


def test_a_leak_is_seen_on_both_leaves(leak):
    crossed = {(crossing.table, crossing.prefix) for crossing in comparison.crossings(leak)}
    assert {(BLUE, RED.connected(4)), (FAR_BLUE, RED.connected(4))} <= crossed
    assert comparison.compare(leak).misses == []


def test_a_leak_whose_line_is_kept_from_the_analysis_is_a_miss(leak):
    configs = {switch: config.replace("  import vrf red\n", "") for switch, config in leak.configs.items()}
    misses = comparison.compare(leak._replace(configs=configs)).misses
    assert f"not predicted: {FAR_BLUE} holds {RED.connected(4)} of {RED}" in misses
    assert misses[-1].startswith("the audit passes")


def test_a_recording_is_read_back_as_it_was_saved(leak, tmp_path):
    leak.save(tmp_path)
    assert recording.load(tmp_path) == leak


def test_a_session_that_is_down_is_not_taken_for_convergence():
    fabric = Fabric()
    fabric.add(LEAF1, None, "neighbor 100.64.1.2 shutdown")
    result = runner.run(fabric.state(), patience=3)
    assert result.ribs
    assert result.trouble


def add_filters(fabric, switch, *paths):
    fabric.settings.append(Setting(tuple(Line(switch, path) for path in paths)))


def back_from_the_spine():
    """FRR leaks no route twice, but the copy that the spine sends back is an ordinary route."""
    fabric = Fabric(allowas_in=True)
    fabric.add(LEAF1, UNICAST[4], "import vrf red")
    fabric.add(BLUE, UNICAST[4], "import vrf default")
    return fabric, BLUE


def back_with_a_community():
    """Red's peer marks red's own route and sends it back, and blue imports what is marked."""
    fabric = Fabric()
    fabric.add_session(RED, FAR_RED, [UNICAST[4]])
    add_filters(fabric, "leaf2", ("route-map MARK permit 10", "set community 65000:1"))
    fabric.add(FAR_RED, UNICAST[4], "neighbor 100.64.3.2 route-map MARK out")
    fabric.add(FAR_RED, UNICAST[4], "neighbor 100.64.3.2 as-override")
    add_filters(fabric, "leaf1", ("bgp community-list standard MARKED seq 5 permit 65000:1",))
    add_filters(fabric, "leaf1", ("route-map TAKE permit 10", "match community MARKED"))
    fabric.add(BLUE, UNICAST[4], "import vrf route-map TAKE")
    fabric.add(BLUE, UNICAST[4], "import vrf red")
    return fabric, BLUE


def past_a_prefix_list_on_an_evpn_session():
    """In FRR 8.4 no EVPN route matches a prefix list, so the deny stops nothing."""
    fabric = Fabric()
    add_filters(fabric, "spine", ("ip prefix-list ALL seq 5 permit any",))
    add_filters(fabric, "spine", ("route-map RETARGET deny 10", "match ip address prefix-list ALL"))
    add_filters(fabric, "spine", ("route-map RETARGET permit 20", f"set extcommunity rt {fabric.target(BLUE)}"))
    fabric.add(SPINE, EVPN, "neighbor 100.64.1.3 route-map RETARGET in")
    return fabric, FAR_BLUE


def by_a_community_that_additive_keeps():
    """Green adds a mark to red's marked route, and on the other leaf blue imports from green by the first mark."""
    fabric, green = Fabric(), Table("leaf1", "green")
    add_filters(fabric, "leaf1", ("route-map FIRST permit 10", "set community 65000:1"))
    add_filters(fabric, "leaf1", ("route-map SECOND permit 10", "set community 65000:2 additive"))
    fabric.add(RED, UNICAST[4], "redistribute connected route-map FIRST")
    fabric.add(green, UNICAST[4], "import vrf route-map SECOND")
    fabric.add(green, UNICAST[4], "import vrf red")
    add_filters(fabric, "leaf2", ("bgp community-list standard MARKED seq 5 permit 65000:1",))
    add_filters(fabric, "leaf2", ("route-map TAKE permit 10", "match community MARKED"))
    fabric.add(FAR_BLUE, UNICAST[4], "import vrf route-map TAKE")
    fabric.add(FAR_BLUE, UNICAST[4], "import vrf green")
    return fabric, FAR_BLUE


def by_a_target_that_a_later_set_keeps():
    """Both ends of a session set a target. FRR adds the second, though the line does not say `additive`."""
    fabric = Fabric(allowas_in=True)
    fabric.add_session(RED, Table("leaf2", "green"), [UNICAST[4]])
    add_filters(fabric, "leaf1", ("route-map FIRST permit 10", f"set extcommunity rt {fabric.target(BLUE)}"))
    add_filters(fabric, "leaf2", ("route-map SECOND permit 10", "set extcommunity rt 65000:999"))
    fabric.add(RED, UNICAST[4], "neighbor 100.64.3.3 route-map FIRST out")
    fabric.add(Table("leaf2", "green"), UNICAST[4], "neighbor 100.64.3.2 route-map SECOND in")
    return fabric, BLUE


SELDOM_DRAWN = [
    back_from_the_spine,
    back_with_a_community,
    past_a_prefix_list_on_an_evpn_session,
    by_a_community_that_additive_keeps,
    by_a_target_that_a_later_set_keeps,
]


@pytest.mark.parametrize("case", SELDOM_DRAWN)
def test_a_way_that_is_seldom_drawn_is_predicted(case):
    fabric, taker = case()
    result = runner.run(fabric.state())
    assert result.trouble is None
    require(RED.connected(4) in result.ribs[taker], "this release of FRR does not let the route cross")
    assert comparison.compare(result).misses == []


def test_every_route_that_crosses_is_predicted(request, tmp_path):
    count, seed = (request.config.getoption(option) for option in ("--routing-states", "--seed"))
    counts, failures = Counter(), []
    for number, result in enumerate(runner.run_all(generator.sample(count, seed))):
        outcome = comparison.compare(result)
        counts += outcome.counts
        if outcome.misses:
            result.save(folder := tmp_path / str(number))
            failures.append(f"{folder}\n{comparison.describe(result)}")
    print(comparison.summary(counts))
    assert not failures, "\n\n".join(failures)
    # A sample that FRR or the parser did not take, or in which nothing happens, would prove nothing.
    assert counts["states that converged"] >= 0.95 * count
    assert 0.4 * count <= counts["states in which a route crossed"] <= 0.95 * count
    assert counts["leaked routes that the analysis counts on"] >= count
