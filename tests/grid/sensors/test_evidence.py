"""Training and live mapping weigh evidence alike. Every case follows from its seed."""

from functools import cache

import numpy as np
import pytest
import torch
from helpers import DOOR_KEY, believe, untrained

import envmap
from envmap.agents.registry import open_agent
from envmap.core.placement import Parts
from envmap.core.seeding import rng_for
from envmap.grid.api.mapper import unwrap_mapper
from envmap.grid.data.walk_readings import sense_walk
from envmap.grid.evaluation.methods import WHOLE_WALK
from envmap.grid.mapping.live_maps import LiveMaps
from envmap.grid.sensors.evidence import EvidenceRule
from envmap.grid.sensors.readings import Readings
from envmap.grid.sensors.record import SeenRecord
from envmap.grid.sensors.registry import sensor_name
from envmap.grid.tasks.sampling import whole_support
from envmap.grid.world.cells import AGENT, EMPTY, WALL
from envmap.grid.world.sight import Window
from envmap.grid.world.splits import layouts_at
from envmap.learners.base import LiveLearner
from envmap.learners.registry import LEARNERS, get_name
from envmap.worlds.minigrid.task_files import replay
from envmap.worlds.registry import resolve_world
from examples.leaky import Leaky
from examples.sonar import Sonar

BALLS = "MiniGrid-Dynamic-Obstacles-8x8-v0"


class OrderFreeLeaky(Leaky):
    """Drops repeated poses, and trains by the default `unroll`."""

    order_free = True


LIVE = [*(name for name, learner in LEARNERS.items() if issubclass(learner, LiveLearner)), Leaky, OrderFreeLeaky]
NETWORKS = [{}, {"form": "conv"}, {"encoder": "appended"}]


@cache
def changing_walks(env_id, seed):
    """Each comes back to a pose from which something then looks different."""
    world = resolve_world(env_id)
    layouts = layouts_at(world, range(3 * seed, 3 * seed + 3))
    rng = rng_for(seed)
    if env_id == BALLS:
        return replay(world, layouts, rng.integers(2, size=(3, 25)).tolist())
    opened = open_agent("frontier").walk(world, layouts, rng)
    return replay(world, layouts, [[*walk.actions, *rng.integers(6, size=20)] for walk in opened])


@pytest.mark.parametrize("seed", range(len(NETWORKS)))
@pytest.mark.parametrize("env_id", [DOOR_KEY, BALLS])
@pytest.mark.parametrize("learner", LIVE, ids=get_name)
def test_training_builds_the_whole_state_of_a_live_belief(learner, env_id, seed):
    assert_training_equals_live(untrained(learner, env_id, **NETWORKS[seed]), changing_walks(env_id, seed))


@pytest.mark.parametrize("sensor", ["pixels", "noisy", "camera", Sonar], ids=sensor_name)
@pytest.mark.parametrize(("learner", "form"), [("poem", "mlp"), ("poem", "conv"), ("protonet", "mlp"), ("gru", "mlp")])
def test_it_does_so_under_every_sensor(learner, form, sensor):
    assert_training_equals_live(untrained(learner, DOOR_KEY, sensor=sensor, form=form), changing_walks(DOOR_KEY, 0))


def assert_training_equals_live(network, walks):
    network.eval()
    support = whole_support(walks, network)
    assert (support.revisits is not None) == (network.learner.order_free and network.sensor.exact)
    with torch.no_grad():
        trained = network.learner.infer(support)

    mapper = envmap.Mapper(network)
    read = network.read_along(walks)
    in_place = LiveMaps(unwrap_mapper(mapper), (8, 8), len(walks))
    for going, readings in read.in_step(0, WHOLE_WALK):
        in_place.observe(going, readings)
    beliefs = [
        believe(mapper, sense_walk(mapper.sensor, w)[:, None], w.poses[:, None], mapper.prior((8, 8), batch=1))
        for w in walks
    ]
    one_by_one = Parts(*map(torch.cat, zip(*(belief._known.state for belief in beliefs), strict=True)))
    torch.testing.assert_close(trained, one_by_one, rtol=1e-3, atol=1e-3)
    torch.testing.assert_close(trained, in_place.known.state, rtol=1e-3, atol=1e-3)


def test_the_rule_on_a_case_worked_by_hand():
    """From one pose: a wall ahead, the same again, then the wall is gone."""
    patches = np.full((3, 3, 3), EMPTY, np.uint8)
    patches[:, 1, 2] = AGENT
    patches[:2, 1, 1] = WALL
    poses = np.tile((2, 2, 3), (3, 1))  # facing north
    evidence = EvidenceRule(drops_repeats=True).weigh(
        SeenRecord.blank(1, (5, 5)), np.zeros(3, int), Readings(patches, Window.ahead(patches.shape[1]), poses)
    )
    assert evidence.counts.tolist() == [True, False, True]
    assert evidence.whole.tolist() == [True, False, False]
    assert np.argwhere(evidence.outdated).tolist() == [[0, 2, 1]]
    assert np.argwhere(~evidence.cells[0]).tolist() == np.argwhere(evidence.cells[2]).tolist() == [[1, 1]]
