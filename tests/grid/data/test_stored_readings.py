"""Readings are data: a walk may hold them, and a network is built from their shape."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import CROSSING, DOOR_KEY, SIMULATED_MAPPERS

import envmap
from envmap.agents.pairs import AgentPair
from envmap.agents.registry import open_agent
from envmap.bundled import shipped
from envmap.config import TaskConfig
from envmap.core.seeding import rng_for
from envmap.grid.data.walk_readings import sense_walk
from envmap.grid.data.walks import WalkPair
from envmap.grid.evaluation.learners import LearnedMethod
from envmap.grid.evaluation.scoring import score
from envmap.grid.mapping.loading import open_network, read_manifest
from envmap.grid.sensors.registry import SENSORS
from envmap.grid.tasks.eval_tasks import draw_eval_task
from envmap.grid.tasks.sampling import sample_task
from envmap.grid.world.splits import layouts_at
from envmap.worlds.registry import resolve_world


def refuse(*arguments):
    pytest.fail("a reading was simulated")


@pytest.mark.slow
def test_stored_readings_are_scored_and_trained_on_in_place_of_simulated_ones(monkeypatch):
    network = open_network("crossing-pixels", "cpu")
    world = resolve_world(CROSSING)
    simulated = AgentPair.named(world).episodes(layouts_at(world, range(4)), rng_for(0), limit=20)

    def store(walk):
        return replace(walk, readings=sense_walk(network.sensor, walk))

    def results(episodes):
        task, _ = sample_task(episodes, TaskConfig(ways=3), network, rng_for(1))
        scores = score(LearnedMethod(network), [draw_eval_task(episodes, 10, rng_for(2)).walked(0.5, 2)])
        return task.support.views.readings.numpy(), task.queries.readings.numpy(), *scores.arrays.values()

    stored = [WalkPair(store(each.support), store(each.query)) for each in simulated]
    expected = results(simulated)
    monkeypatch.setattr(network.sensor, "sense", refuse)
    for found, wanted in zip(results(stored), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.slow
@pytest.mark.parametrize("name", SIMULATED_MAPPERS)
def test_a_shipped_mapper_opens_without_simulating_and_states_its_readings_truly(name, monkeypatch):
    with monkeypatch.context() as patch:
        for sensor in SENSORS.values():
            patch.setattr(sensor, "sense", refuse)
        mapper = envmap.load(name)
    manifest = read_manifest(shipped("mapper")[name])
    env = resolve_world(None, None, manifest.world).make()
    env.reset(seed=0)
    reading = mapper.sensor.read(env)
    assert (reading.shape, reading.dtype.name) == (manifest.reading.shape, manifest.reading.dtype)


def test_some_views_of_a_walk_keep_the_world_as_it_was_at_each():
    world = resolve_world(DOOR_KEY)
    (walk,) = open_agent("frontier").walk(world, layouts_at(world, [0]), rng_for(0))
    views = np.array([0, 0, walk.changes[0, 0], len(walk.actions)])
    assert np.array_equal(list(walk.take(views).grids()), np.array(list(walk.grids()))[views])
