"""The design's rules for beliefs, over random worlds, walks, orders and splits. Every case follows from its seed."""

import copy
from functools import cache

import gymnasium as gym
import numpy as np
import pytest
from helpers import CLUTTER, CROSSING, assert_same, believe, stock_walk
from minigrid.core.world_object import Ball, Door, Lava, Wall

import envmap

mapper_named = cache(lambda name: envmap.load(name, "cpu"))
SEEDS = range(12)


def random_case(seed):
    """A generator, a mapper, and a world that it fits, as arguments for `stock_walk`."""
    rng = np.random.default_rng(seed)
    name = ("crossing", "crossing-protonet", "minigrid")[seed % 3]
    if name != "minigrid":
        return rng, mapper_named(name), {"env_id": CROSSING, "seed": seed}
    width, height, reach = rng.integers((5, 5, 1), (14, 14, 5)).tolist()
    world = {"width": width, "height": height, "agent_view_size": 2 * reach + 1, "see_through_walls": seed % 2 == 0}
    return rng, mapper_named(name), {"env_id": CLUTTER, "seed": seed, **world}


@pytest.mark.parametrize("seed", SEEDS)
def test_only_the_set_of_poses_matters(seed, tmp_path):
    rng, mapper, world = random_case(seed)
    views, poses, grids = stock_walk(steps=rng.integers(1, 70), **world)
    size = grids.shape[1:3]
    whole = believe(mapper, views, poses, size=size)

    order = rng.permutation(np.repeat(np.arange(len(views)), rng.integers(1, 3, len(views))))
    assert_same(believe(mapper, views[order], poses[order], size=size), whole)
    shares = np.split(order, np.sort(rng.integers(len(order) + 1, size=rng.integers(1, 5))))
    parts = [believe(mapper, views[share], poses[share], size=size) for share in shares]
    while len(parts) > 1:
        first, second = parts.pop(rng.integers(len(parts))), parts.pop(rng.integers(len(parts)))
        copies = copy.deepcopy((first, second))
        mapper.merge(first, second).save(tmp_path / "merged")
        parts.append(mapper.load_belief(tmp_path / "merged"))
        assert (first, second) == copies
    assert_same(parts[0], whole)
    assert mapper.merge(whole, whole) == whole == mapper.merge(whole, mapper.prior(size))
    assert [a.shape for a in whole._known.arrays().values()] == [
        a.shape for a in mapper.prior(size)._known.arrays().values()
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_cell_is_as_last_seen_while_the_world_is_rebuilt(seed):
    rng, mapper, world = random_case(seed)
    env = gym.make(world.pop("env_id"), **{key: value for key, value in world.items() if key != "seed"}).unwrapped
    env.reset(seed=seed)
    size, things = (env.width, env.height), [None, Wall()] + [Ball("red"), Door("blue"), Lava()] * (not mapper.size)
    belief, last_seen = mapper.prior(size), {}
    for action in rng.choice(3, 40, p=[0.3, 0.3, 0.4]):
        if (place := tuple(rng.integers(1, np.subtract(size, 1)).tolist())) != tuple(env.agent_pos):
            env.grid.set(*place, things[rng.integers(len(things))])
        view, truth = env.step(action)[0]["image"], env.grid.encode()
        for cell in np.ndindex(size):
            if cell == tuple(env.agent_pos):
                last_seen.pop(cell, None)  # the view shows what is carried there
            elif (at := env.relative_coords(*cell)) and view[at][0]:
                last_seen[cell] = truth[cell].tolist()
        belief = mapper.update(belief, view, envmap.pose_of(env))
    for paste in (True, False):
        grid = mapper.decode(belief, paste).grid
        assert {cell: grid[cell].tolist() for cell in last_seen} == last_seen
