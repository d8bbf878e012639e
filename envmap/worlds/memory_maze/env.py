"""Memory Maze's own physics and pictures, with Gymnasium's interface."""

import atexit
import importlib
import io
import math
import os
import sys
from contextlib import redirect_stderr
from ctypes.util import find_library
from importlib.util import find_spec
from typing import Any

import gymnasium as gym
import numpy as np

from envmap.errors import require, require_extra
from envmap.worlds.memory_maze.layouts import plan_maze, target_rng, to_layout, to_poses

NOTHING, FORWARD, LEFT, RIGHT, FORWARD_LEFT, FORWARD_RIGHT = range(6)
CONTROLS = np.array([(0, 0), (-1, 0), (0, -1), (0, 1), (-1, -1), (-1, 1)], float)  # roll and steer, by action
BORDER_SHADE = 0.7  # of the wanted target's colour
CAMERA = "walker/egocentric"
HIDDEN_GROUP = 5  # of MuJoCo's shapes
TOUCHABLE = 0.8  # cells from a target, beyond which no step can touch it


def import_benchmark() -> Any:
    """Import Memory Maze. With no display it renders on the CPU, unless `MUJOCO_GL` says otherwise."""
    require_extra("memory-maze", "memory_maze", "gym")
    has_a_display = sys.platform != "linux" or os.environ.get("DISPLAY")
    backend = os.environ.setdefault("MUJOCO_GL", "glfw" if has_a_display else "osmesa")
    os.environ.setdefault("LP_NUM_THREADS", "0")  # one core
    os.environ.setdefault("DISABLE_RENDER_THREAD_OFFLOADING", "1")  # at exit that thread is gone before its context
    require(
        backend != "osmesa" or find_library("OSMesa"),
        "With no display, Memory Maze renders by OSMesa, which is missing. Run: sudo apt install libosmesa6 libgl1",
    )
    if find_spec("triton"):  # any torch optimiser loads it, and after OSMesa's own LLVM that kills the process
        importlib.import_module("triton")
    with redirect_stderr(io.StringIO()):  # the old Gym that it imports prints a notice
        import memory_maze
    return memory_maze


class MemoryMazeEnv(gym.Env):
    """Gives the pictures and rewards of the benchmark's own step.

    That looks for touched targets after each of 50 physics steps, which is most of its cost. This does so only
    near the wanted target.
    """

    def __init__(self, size: int, has_targets: bool = False) -> None:
        self.benchmark = import_benchmark()
        self.size = size
        self.has_targets = has_targets  # on its `layout`
        self.stock: Any = getattr(self.benchmark.tasks, f"memory_maze_{size}x{size}")(global_observables=True, seed=1)
        self.observation_space = gym.spaces.Box(0, 255, (64, 64, 3), np.uint8)
        self.action_space = gym.spaces.Discrete(len(CONTROLS))
        atexit.register(self.close)  # later, its OpenGL context could only be freed with a traceback

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        seed = int(self.np_random.integers(2**31)) if seed is None else seed
        self.stock.random_state.seed(seed)
        self.stock.task._maze_arena._maze = plan_maze(self.size, seed, self.benchmark.maze.TextMazeVaryingWalls)
        if self.has_targets:
            task = self.stock.task
            task._place_targets = lambda rng: type(task)._place_targets(task, target_rng(seed))
        first = self.stock.reset().observation
        self.layout = to_layout(first["maze_layout"], first["targets_pos"] if self.has_targets else None)
        self.camera = importlib.import_module("dm_control.mujoco").Camera(self.stock.physics, 64, 64, CAMERA)
        self.targets = first["targets_pos"] * (1, -1) + (0, self.size)
        return first["image"], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        task = self.stock.task
        physics = self.stock.physics
        random_state = self.stock.random_state
        task.before_step(physics, CONTROLS[action], random_state)
        is_near = math.dist(self.pose[:2], self.targets[task._current_target_ix]) < TOUCHABLE
        looks = task.physics_steps_per_control_step if is_near else 1
        for _ in range(looks):
            physics.step(task.physics_steps_per_control_step // looks)
            task._targets[task._current_target_ix].after_substep(physics, random_state)
        task.after_step(physics, random_state)
        picture = self._render()
        border = task._target_colors[task._current_target_ix] * 255 * BORDER_SHADE
        picture[:2] = picture[-2:] = picture[:, :2] = picture[:, -2:] = border
        return picture, task.get_reward(physics), False, physics.time() >= self.stock._time_limit, {}

    def _render(self) -> np.ndarray:
        """The picture, drawn without the parts of the maze that lie wholly to the left or the right of the view."""
        model, data = self.stock.physics.model, self.stock.physics.data
        number = model.name2id(CAMERA, "camera")
        right, _, back = ((data.geom_xpos - data.cam_xpos[number]) @ data.cam_xmat[number].reshape(3, 3)).T
        half = np.radians(model.cam_fovy[number]) / 2
        is_aside = np.abs(right) * np.cos(half) + back * np.sin(half) > model.geom_size.sum(axis=1)
        groups = model.geom_group.copy()
        model.geom_group[is_aside] = HIDDEN_GROUP
        picture = self.camera.render().copy()
        model.geom_group[:] = groups
        return picture

    @property
    def pose(self) -> np.ndarray:
        body = self.stock.physics.bind(self.stock.task._walker.root_body)
        cell = self.stock.task._maze_arena.xy_scale
        return to_poses(np.array(body.xpos[:2]) / cell + self.size / 2, np.array(body.xmat)[[1, 4]], self.size)

    def close(self) -> None:
        atexit.unregister(self.close)
        self.stock.physics.free()
