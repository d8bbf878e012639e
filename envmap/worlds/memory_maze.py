"""Memory Maze (Pasukonis, Lillicrap and Hafner, 2023): its envs, its files, and a walker like that of its data.

Its y runs up, and 1 is free. Here y runs down, and the classes are `floor` and `wall`.
"""

import atexit
import importlib
import io
import math
import os
import sys
import zipfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from ctypes.util import find_library
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from envmap import storage
from envmap.errors import EnvmapError, first_line, require, require_extra
from envmap.grid.data.walks import Policy
from envmap.grid.rl.agents import Agent, env_by_env
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.first_person import CameraSensor
from envmap.grid.world.batch import Batch, real_batch
from envmap.grid.world.description import World
from envmap.grid.world.spec import WorldSpec
from envmap.worlds.gym import GymAdapter

NOTHING, FORWARD, LEFT, RIGHT, FORWARD_LEFT, FORWARD_RIGHT = range(6)
CONTROLS = np.array([(0, 0), (-1, 0), (0, -1), (0, 1), (-1, -1), (-1, 1)], float)  # roll and steer, by action
RANDOM_ACTIONS = 0.15  # the walker's share
ON_COURSE = 0.25  # radians from its waypoint, within which it goes straight
OFF_COURSE = 0.9  # and beyond which it turns on the spot
SCORED_STEPS = 1000
STEPS_TO_NEIGHBOURS = ((1, 0), (0, 1), (-1, 0), (0, -1))
FILE_ARRAYS = ("image", "action", "agent_pos", "agent_dir", "maze_layout")


class Design(NamedTuple):
    """How the benchmark lays out the mazes of one size."""

    targets: int
    rooms: int
    widest_room: int


DESIGNS = {9: Design(3, 6, 5), 11: Design(4, 6, 5), 13: Design(5, 6, 5), 15: Design(6, 9, 3)}


def to_layout(maze_layout: np.ndarray) -> np.ndarray:
    """The benchmark's [y, x] -> classes [x, y]."""
    return (maze_layout[::-1].T == 0).astype(np.uint8)


def to_poses(positions: np.ndarray, directions: np.ndarray, size: int) -> np.ndarray:
    """The benchmark's `agent_pos` and `agent_dir`, each [..., 2] -> (x, y, heading) [..., 3]."""
    heading = np.arctan2(-directions[..., 1], directions[..., 0])
    return np.stack([positions[..., 0], size - positions[..., 1], heading], axis=-1)


def read_episode(path: Path) -> dict[str, Any]:
    """One of the benchmark's NPZ files, as `write_episodes` takes an episode."""
    try:
        with np.load(path) as file:
            missing = [name for name in FILE_ARRAYS if name not in file]
            require(not missing, f"{path} has no {', '.join(missing)}, so it is not Memory Maze's. Move it away.")
            images, actions, positions, directions, maze = (file[name] for name in FILE_ARRAYS)
            rewards = file["reward"][1:] if "reward" in file else None
        layout = to_layout(maze[0] if maze.ndim == 3 else maze)
        poses = to_poses(positions, directions, len(layout))
        taken = (actions.argmax(axis=1) if actions.ndim == 2 else actions)[1:]  # each comes before its picture
    except EnvmapError:
        raise
    except (ValueError, TypeError, IndexError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise storage.damaged(path, first_line(error)) from error
    return {"readings": images, "poses": poses, "layout": layout, "actions": taken, "rewards": rewards}


def plan_maze(size: int, seed: int, kind: Any) -> Any:
    """A `labmaze.RandomMaze` of this `kind`, as the benchmark makes it."""
    design = DESIGNS[size]
    return kind(
        height=size + 2,
        width=size + 2,
        max_rooms=design.rooms,
        room_min_size=3,
        room_max_size=design.widest_room,
        max_variations=26,
        spawns_per_room=1,
        objects_per_room=1,
        simplify=True,
        random_seed=1 + seed % (2**31 - 1),  # zero would mean any
    )


def draw_layout(size: int, seed: int) -> np.ndarray:
    """That of a reset with this seed, with no rendering."""
    import labmaze

    maze = plan_maze(size, seed, labmaze.RandomMaze)
    maze.regenerate()
    while (maze.entity_layer == "G").sum() < DESIGNS[size].targets:
        maze.regenerate()
    return (np.array(maze.entity_layer)[1:-1, 1:-1].T == "*").astype(np.uint8)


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
    """The benchmark's own physics and pictures, with Gymnasium's interface.

    Its own step looks for touched targets after each of 50 physics steps, and that is three quarters of its cost. This
    looks after the last.
    """

    def __init__(self, size: int) -> None:
        self.benchmark = import_benchmark()
        self.size = size
        self.stock: Any = getattr(self.benchmark.tasks, f"memory_maze_{size}x{size}")(global_observables=True, seed=1)
        self.observation_space = gym.spaces.Box(0, 255, (64, 64, 3), np.uint8)
        self.action_space = gym.spaces.Discrete(len(CONTROLS))
        atexit.register(self.close)  # later, its OpenGL context could only be freed with a traceback

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        seed = int(self.np_random.integers(2**31)) if seed is None else seed
        self.stock.random_state.seed(seed)
        self.stock.task._maze_arena._maze = plan_maze(self.size, seed, self.benchmark.maze.TextMazeVaryingWalls)
        first = self.stock.reset().observation
        self.layout = to_layout(first["maze_layout"])
        return first["image"], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        task = self.stock.task
        physics = self.stock.physics
        random_state = self.stock.random_state
        task.before_step(physics, CONTROLS[action], random_state)
        physics.step(task.physics_steps_per_control_step)
        for target in task._targets:
            target.after_substep(physics, random_state)
        task.after_step(physics, random_state)
        picture = physics.render(64, 64, camera_id="walker/egocentric").copy()
        border = task._target_colors[task._current_target_ix] * 255 * 0.7
        picture[:2] = picture[-2:] = picture[:, :2] = picture[:, -2:] = border
        return picture, task.get_reward(physics), False, physics.time() >= self.stock._time_limit, {}

    @property
    def pose(self) -> np.ndarray:
        body = self.stock.physics.bind(self.stock.task._walker.root_body)
        cell = self.stock.task._maze_arena.xy_scale
        return to_poses(np.array(body.xpos[:2]) / cell + self.size / 2, np.array(body.xmat)[[1, 4]], self.size)

    def close(self) -> None:
        atexit.unregister(self.close)
        self.stock.physics.free()


def distances_to(goal: tuple[int, int], walls: np.ndarray) -> dict[tuple[int, int], int]:
    """The steps between neighbours to a cell, from each that can reach it."""
    free = set(map(tuple, np.argwhere(walls == 0).tolist()))
    distances = {goal: 0}
    queue = [goal]
    for x, y in queue:
        for cell in [(x + dx, y + dy) for dx, dy in STEPS_TO_NEIGHBOURS]:
            if cell in free and cell not in distances:
                distances[cell] = distances[x, y] + 1
                queue.append(cell)
    return distances


class Tour:
    """Leads by shortest ways from one random free cell to the next."""

    def __init__(self, walls: np.ndarray, rng: np.random.Generator) -> None:
        self.walls = walls
        self.rng = rng
        self.distances: dict[tuple[int, int], int] = {}

    def next_cell(self, x: int, y: int) -> tuple[int, int]:
        while not self.distances.get((x, y)):
            reachable = list(distances_to((x, y), self.walls))
            self.distances = distances_to(reachable[self.rng.integers(len(reachable))], self.walls)
        return min(((x + dx, y + dy) for dx, dy in STEPS_TO_NEIGHBOURS), key=lambda c: self.distances.get(c, math.inf))


class TouringWalker(Agent):
    """As the walker of the benchmark's data, it reads the true maze, and sometimes acts at random."""

    name = "walker"
    reads_poses = False  # but for the true ones

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        return env_by_env([self._policy(env.unwrapped, rng) for env in real_batch(batch).envs.values()])

    def _policy(self, env: MemoryMazeEnv, rng: np.random.Generator) -> Callable[[np.ndarray], int]:
        tour = Tour(env.layout, rng)

        def act(pose: np.ndarray) -> int:
            if rng.random() < RANDOM_ACTIONS:
                return int(rng.integers(len(CONTROLS)))
            x, y, heading = env.pose
            ahead_x, ahead_y = tour.next_cell(int(x), int(y))
            error = math.remainder(math.atan2(ahead_y + 0.5 - y, ahead_x + 0.5 - x) - heading, math.tau)
            if abs(error) < ON_COURSE:
                return FORWARD
            if abs(error) < OFF_COURSE:
                return FORWARD_RIGHT if error > 0 else FORWARD_LEFT
            return RIGHT if error > 0 else LEFT

        return act


class MazeAdapter(GymAdapter):
    """Memory Maze, whose layouts need no reset, with the walker of the benchmark's data."""

    most_envs = 1  # each takes seconds to make
    roamer = TouringWalker.name
    world: "MemoryMaze"

    def __init__(self, spec: WorldSpec, world: World, idle_envs: Sequence[gym.Env] = ()) -> None:
        super().__init__(spec, world, idle_envs)
        self.agents = {TouringWalker.name: TouringWalker(), **self.agents}

    def walker(self, sensor: Sensor | None = None, is_scored: bool = False) -> str:
        return TouringWalker.name

    def classes_at(self, seed: int) -> Any:
        return draw_layout(self.world.side, seed)


class MemoryMaze(World):
    envmap_adapter = MazeAdapter
    classes = {"floor": "#e8e4d8", "wall": "#4a6fa5"}  # noqa: RUF012
    sensor = CameraSensor(80, 9)
    steps = SCORED_STEPS
    side: int

    def make_env(self) -> gym.Env:
        return MemoryMazeEnv(self.side)

    def pose(self, env: Any) -> Any:
        return env.unwrapped.pose

    def layout(self, env: Any) -> Any:
        return env.unwrapped.layout


class MemoryMaze9(MemoryMaze):
    side = 9


class MemoryMaze15(MemoryMaze):
    side = 15
