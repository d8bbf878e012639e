"""What makes a mapper fit for real robots' maps: its floors, its faulty scans, and rooms that have a way in."""

import numpy as np
import pytest
from scipy.ndimage import binary_dilation, label

import envmap
from envmap.core.seeding import rng_for
from envmap.grid.data.walks import jump_along
from envmap.grid.sensors.range import Range
from envmap.grid.tasks.scan_faults import read_with_faults
from envmap.grid.world.cells import CODES, EMPTY, UNSEEN, WALL, to_kinds
from envmap.grid.world.layouts import Layout
from envmap.grid.world.splits import layouts_at
from envmap.worlds.buildings.plans.mixed_floors import mixed_floor
from envmap.worlds.buildings.survey import Survey
from envmap.worlds.registry import resolve_world


def is_walled_in(kinds):
    return not (binary_dilation(np.pad(kinds == EMPTY, 1)) & np.pad(kinds == UNSEEN, 1, constant_values=True)).any()


def two_rooms(door):
    """At 0.1 m, an L whose notch would hold a third room."""
    kinds = np.zeros((200, 200), np.uint8)
    kinds[48:152, 48:102] = kinds[48:102, 48:152] = WALL
    kinds[50:150, 50:100] = kinds[50:100, 50:150] = EMPTY
    kinds[120:130, 100:102] = EMPTY if door else WALL
    return envmap.Plan(CODES[kinds], 0.1)


def test_mixed_floors_are_walled_in_and_range_from_homes_to_halls():
    floors = [mixed_floor(rng_for(seed), 0.2) for seed in range(40)]
    assert all(map(is_walled_in, floors))
    areas = [0.04 * (floor == EMPTY).sum() for floor in floors]
    assert min(areas) < 60
    assert max(areas) > 600
    assert max(max(floor.shape) for floor in floors) <= 320


def test_faulty_scans_miss_floor_and_show_some_beyond_the_walls():
    kinds = np.pad(np.pad(np.full((60, 60), EMPTY, np.uint8), 1, constant_values=WALL), 30)
    walk = jump_along(Layout(0, CODES[kinds], (61, 61, 0)), np.array([(61, 61, 0)]), 7)

    def floor_seen(share):
        readings = read_with_faults(Range(), [walk] * 40, [1] * 40, share, rng_for(0))
        seen = np.zeros((40, kinds.size + 1), bool)
        np.put_along_axis(seen, readings.place(kinds.shape), readings.patches.reshape(40, -1) == EMPTY, axis=1)
        return (seen[:, :-1][:, kinds.ravel() == kind].sum(axis=1) for kind in (EMPTY, UNSEEN))

    inside, outside = floor_seen(0)
    assert (inside == 60 * 60 - 1).all()
    assert not outside.any()
    inside, outside = floor_seen(1)
    assert inside.min() < 0.4 * 60 * 60
    assert 5 < np.count_nonzero(outside) < 40


def test_only_some_surveys_for_training_go_on_to_the_end():
    world = resolve_world("mixed-floors")
    layouts = layouts_at(world, [1] * 30)
    usual, longer = (Survey(may_finish=each).walk(world, layouts, rng_for(0)) for each in (False, True))
    assert max(len(walk.poses) for walk in longer) > 1.5 * max(len(walk.poses) for walk in usual)


@pytest.mark.parametrize("mapper", ["buildings", "robot-maps"])
def test_a_room_is_predicted_only_where_there_is_a_way_in(mapper):
    def new_floor(plan):
        return ((to_kinds(envmap.complete(plan, mapper, sure=0).grid) == EMPTY) & (to_kinds(plan.grid) == UNSEEN)).sum()

    assert new_floor(two_rooms(door=False)) == 0
    assert new_floor(two_rooms(door=True)) > 400


@pytest.mark.slow
def test_a_sampled_floor_has_closed_rooms_and_keeps_what_is_known(cli, tmp_path):
    plan = two_rooms(door=True)
    known = to_kinds(plan.grid)
    first, second = (to_kinds(envmap.complete(plan, sample=seed).grid) for seed in (0, 1))
    assert np.array_equal(first[known != UNSEEN], known[known != UNSEEN])
    assert (first != second).any()
    assert (first == EMPTY).sum() > (known == EMPTY).sum()
    assert label(first == EMPTY, np.ones((3, 3)))[1] == 1
    assert not (binary_dilation(first == EMPTY) & (first == UNSEEN)).any()
    plan.save(tmp_path / "map.yaml")
    cli.json("complete", "map.yaml", "--out", "filled.yaml", "--sample", 0)
    assert np.array_equal(to_kinds(envmap.read_plan(tmp_path / "filled.yaml").grid), first)
