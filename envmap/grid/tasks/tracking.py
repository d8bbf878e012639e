"""What the networks of a camera's tracker learn from: pictures at false poses, and pairs of successive pictures."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from envmap.grid.data.walk_readings import sense_walks
from envmap.grid.data.walks import Walk
from envmap.grid.model.inputs import Inputs
from envmap.grid.model.locator import NEAR_POSES, SLIPPED_POSES, TriedPoses
from envmap.grid.model.motion_model import LAGS, step_between
from envmap.grid.model.network import MapNetwork
from envmap.grid.model.odometer import Steps

NEAR_ERROR = np.array([0.1, 0.1, 0.05])  # of the poses that a locator learns to reject, in cells and radians
FAR_ERROR = np.array([1.5, 1.5, 0.7])
SLIPS = np.array([(x, y) for x in range(-2, 3) for y in range(-2, 3) if 0 < abs(x) + abs(y) < 3])
STEPS_PER_WALK = 16
USUAL_SURPRISE = 0.05  # cells. A step that the motion model misses by this is drawn twice as often


def try_poses(queries: Sequence[Walk], stages: int, inputs: Inputs, rng: np.random.Generator) -> TriedPoses:
    """Each way's query pictures at their own poses, at some near those and at a far one, against one stage's belief."""
    pictures = sense_walks(inputs.sensor, queries, rng)
    true = np.concatenate([walk.sensor_poses for walk in queries])
    scales = np.exp(rng.uniform(-1, 1, (len(true), NEAR_POSES + 1, 1))) * NEAR_ERROR
    scales[:, 0] = scales[:, -1 - SLIPPED_POSES :] = 0
    scales[:, -1] = FAR_ERROR
    errors = scales * rng.standard_normal(scales.shape)
    errors[:, -1 - SLIPPED_POSES : -1, :2] = rng.choice(SLIPS, (len(true), SLIPPED_POSES))
    poses = (true[:, None] + errors).reshape(-1, 3)
    poses[:, :2] = poses[:, :2].clip(0, np.subtract(inputs.size, 1e-3))
    views = inputs.views(inputs.sensor.to_readings(pictures, poses))
    beliefs = np.arange(len(queries)).repeat(len(true) // len(queries)) * stages + rng.integers(stages, size=len(true))
    return TriedPoses(views, inputs.tensor(beliefs.repeat(NEAR_POSES + 1)))


def draw_steps(walks: Sequence[Walk], network: MapNetwork, rng: np.random.Generator) -> tuple[Steps, Tensor] | None:
    """Random steps of the walks whose actions are known, and what truly came of them [n, 3]."""
    motion = network.manifest.motion
    assert motion
    drawn = []
    for walk in walks:
        if len(walk.actions) and walk.actions.max() < motion.action_count:
            earlier = (np.arange(len(walk.actions))[:, None] - np.arange(LAGS)).clip(min=-1)
            poses = walk.sensor_poses
            expected = motion.expect(walk.actions_before[earlier + 1], poses[earlier, 2]).astype(np.float32)
            true = step_between(poses[:-1], poses[1:]).astype(np.float32)
            weights = USUAL_SURPRISE + np.abs(true - expected).sum(axis=1, dtype=float)
            steps = rng.choice(len(true), STEPS_PER_WALK, p=weights / weights.sum())
            pictures = (np.asarray(walk.readings[each]) for each in (steps, steps + 1))
            drawn.append((*pictures, expected[steps], true[steps]))
    if not drawn:
        return None
    *read, true_steps = (network.inputs.tensor(np.concatenate(column)) for column in zip(*drawn, strict=True))
    return Steps(*read), true_steps
