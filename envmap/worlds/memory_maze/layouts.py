"""Memory Maze's layouts and files. Its y runs up, and 1 is free. Here y runs down, and class 1 is a wall."""

import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from envmap import storage
from envmap.errors import EnvmapError, first_line, require

CLASSES = {"floor": "#e8e4d8", "wall": "#4a6fa5"}
TARGETS = {  # in the benchmark's order and colours
    "red": "#c52c23",
    "green": "#73c566",
    "blue": "#2da2fc",
    "purple": "#6c7ae7",
    "yellow": "#ffe044",
    "salmon": "#ff947c",
}
FILE_ARRAYS = ("image", "action", "agent_pos", "agent_dir", "maze_layout")


class Design(NamedTuple):
    """How the benchmark lays out the mazes of one size, and how long it plays them."""

    targets: int
    rooms: int
    widest_room: int
    steps: int


DESIGNS = {9: Design(3, 6, 5, 1000), 11: Design(4, 6, 5, 2000), 13: Design(5, 6, 5, 3000), 15: Design(6, 9, 3, 4000)}


def to_layout(maze_layout: np.ndarray, targets_pos: np.ndarray | None = None) -> np.ndarray:
    """The benchmark's [y, x], and its targets' places [targets, 2] -> classes [x, y]."""
    layout = (maze_layout[::-1].T == 0).astype(np.uint8)
    if targets_pos is not None:
        x, y = targets_pos.astype(int).T
        layout[x, len(layout) - 1 - y] = len(CLASSES) + np.arange(len(x))
    return layout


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
            targets = file["targets_pos"][0] if "targets_pos" in file else None
        layout = to_layout(maze[0] if maze.ndim == 3 else maze, targets)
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


def draw_layout(size: int, seed: int, has_targets: bool = False) -> np.ndarray:
    """The classes [x, y] after a reset with this seed, with no rendering."""
    import labmaze

    count = DESIGNS[size].targets
    maze = plan_maze(size, seed, labmaze.RandomMaze)
    maze.regenerate()
    while (maze.entity_layer == "G").sum() < count:
        maze.regenerate()
    letters = np.array(maze.entity_layer)[1:-1, 1:-1]
    layout = (letters.T == "*").astype(np.uint8)
    if has_targets:
        y, x = target_rng(seed).permutation(np.argwhere(letters == "G"))[:count].T
        layout[x, y] = len(CLASSES) + np.arange(count)
    return layout


def target_rng(seed: int) -> np.random.RandomState:
    """What shuffles the targets among the rooms. It has no other use, so their places follow from the seed alone."""
    return np.random.RandomState(seed)
