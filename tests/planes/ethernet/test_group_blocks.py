"""A group's addresses stay in a few blocks, so that the ACLs which name it stay short."""

import netaddr

import fabric
from benchmarks import axes
from fabric.planes.ethernet.intent.group_blocks import beside


def addresses(folder, hosts):
    axes.interleaved_groups(folder, hosts)
    (network,) = fabric.load(folder).tenants["a"].networks
    return {member.nic.host: member.addresses[4].value for member in network.members}


def blocks(values):
    return len(netaddr.cidr_merge(map(netaddr.IPAddress, values)))


def test_odd_and_even_hosts_get_a_range_each(tmp_path):
    found = addresses(tmp_path, 60)

    for first in (0, 1):
        own = [found[f"h{number}"] for number in range(first, 60, 2)]
        assert own == list(range(own[0], own[0] + 30))


def test_hosts_that_join_move_nobody_and_stay_with_their_group(tmp_path):
    before = addresses(tmp_path, 16)
    assert fabric.push(fabric.plan(fabric.load(tmp_path))).status == "pushed"

    after = addresses(tmp_path, 24)

    assert after.items() > before.items()
    assert [after[f"h{number}"] - after["h15"] for number in (17, 19, 21, 23)] == [1, 2, 3, 4]
    assert blocks(after[f"h{number}"] for number in (16, 18, 20, 22)) == 1


def test_groups_that_grow_in_turn_a_host_at_a_time_stay_in_few_blocks():
    usable, taken, groups = range(2, 1023), set(), ([], [])
    for number in range(480):
        own = groups[number % 2]
        value = next(beside(own, [usable], taken), None) or min(set(usable) - taken)
        assert value in usable
        assert value not in taken
        own.append(value)
        taken.add(value)

    assert max(map(blocks, groups)) < 24
