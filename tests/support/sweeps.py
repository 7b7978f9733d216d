"""A large sweep runs as a seeded sample. `--whole-sweeps`, which `make sweeps` gives, runs all of it."""

import math
import random
from collections import defaultdict

import pytest

whole = False


def sample(items, count, seed):
    """`count` of the items in their order, for a sweep inside one test."""
    items = list(items)
    if whole or len(items) <= count:
        return items
    chosen = random.Random(seed).sample(range(len(items)), count)
    return [items[index] for index in sorted(chosen)]


def left_out(items, one_in, seed):
    """The cases that a sample of one in so many leaves out. Every test keeps two, so that none goes untried."""
    cases = defaultdict(list)
    for item in items:
        cases[item.nodeid.partition("[")[0]].append(item)
    found = set()
    for name, own in cases.items():
        kept = min(len(own), max(2, math.ceil(len(own) / one_in)))
        found.update(random.Random(name + seed).sample(own, len(own) - kept))
    return found


def beyond_the_sample(*values):
    """A case of a parametrised test that runs only in the whole sweep."""
    return pytest.param(*values, marks=pytest.mark.whole_sweep)


def seeds(sampled, total, *values):
    """A case for each of `total` seeds, with `values` before the seed. The first few are the sample."""
    return [(pytest.param if seed < sampled else beyond_the_sample)(*values, seed) for seed in range(total)]
