"""Minari datasets: writing walks as one, and reading the recordings in one."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import minari
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage, is_image_space

from envmap import storage
from envmap.errors import EnvmapError, require
from envmap.grid.data.shards import EpisodeManifest
from envmap.grid.data.walks import Walk
from envmap.grid.world.spec import WorldSpec
from envmap.worlds.minigrid.envs import changed_arguments

OUR_KEY = "envmap"  # in the metadata of a dataset that we wrote: the episodes' manifest


def write_dataset(
    folder: Path, dataset_id: str, description: str, manifest: EpisodeManifest, walks: Iterable[Walk]
) -> None:
    """One Minari episode per walk. The folder appears whole or not at all."""
    world: Any = manifest.world
    env = world.make()
    observations = spaces.Dict({key: env.observation_space[key] for key in ("image", "direction")})
    about = {"dataset_id": dataset_id, "minari_version": minari.__version__, OUR_KEY: storage.plain(manifest)}
    about["description"] = description
    # On the disk of the old data, and under a name that the next export clears if this one is killed.
    partial = (folder if folder.exists() else folder.absolute().parent) / f".{folder.absolute().name}.partial"
    try:
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        spec = _spec(manifest.world)
        data = MinariStorage.new(partial / "data", observations, env.action_space, spec, jpeg_encoding=False)
        data.update_metadata(about | {"requirements": ["minigrid"]})
        data.update_episodes(map(_buffer, walks))
        folder.mkdir(exist_ok=True)
        shutil.rmtree(folder / "data", ignore_errors=True)
        (partial / "data").rename(folder / "data")
    except OSError as error:
        raise storage.cannot_write(folder, error) from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _spec(world: WorldSpec) -> EnvSpec:
    """The env's spec, by way of `gymnasium.make`, since some ids' own arguments are classes, which JSON cannot hold."""
    package, _, name = world.env_id.rpartition(":")
    return EnvSpec(name, "gymnasium:make", kwargs={"id": f"{package or 'minigrid'}:{name}", **world.env_args})


def _buffer(walk: Walk) -> EpisodeBuffer:
    last = np.arange(len(walk.actions)) == len(walk.actions) - 1
    columns: dict[str, Any] = {
        "observations": {"image": walk.views, "direction": walk.poses[:, 2].astype(np.int64)},
        "actions": walk.actions.astype(np.int64),
        "rewards": walk.rewards,
        "terminations": last & walk.terminated,
        "truncations": last & (walk.truncated or not walk.terminated),  # in Minari every episode ends
    }
    return EpisodeBuffer(seed=walk.layout.seed, infos={"pose": walk.poses}, **columns)


@dataclass(frozen=True)
class Recording:
    """One Minari episode."""

    number: int
    seed: int
    actions: list[int]
    images: np.ndarray  # [steps + 1, ...], in whatever form they were recorded


class Dataset:
    """A dataset by its folder or its local Minari id. Opening one imports nothing that it names."""

    def __init__(self, name: str) -> None:
        self.name = name
        folder = Path(name) if Path(name).is_dir() else _local_root() / name
        path = next((path for path in (folder / "data", folder) if (path / "metadata.json").is_file()), None)
        if path is None:
            raise EnvmapError(f"There is no Minari dataset {name}. Give its folder, or run `minari download {name}`.")
        with self._reading():
            self.metadata = MinariStorage.read_raw_metadata(path)
            if missing := {"observation_space", "action_space"} - self.metadata.keys():
                raise KeyError(min(missing))  # Minari would make the env to find it
            self.data = MinariStorage.read(path)
            self.count = int(self.data.total_episodes)
            space = self.data.observation_space
        require(self.count > 0, f"{name} holds no episodes. Record some first.")
        self.space = space.spaces.get("image", space) if isinstance(space, spaces.Dict) else space
        require(
            not (self.data.jpeg_encoding and is_image_space(self.space)),
            f"{name} stores its pictures as JPEG, which is lossy, so a replay cannot be checked against them. "
            "Record it again with DataCollector(env, jpeg_encoding=False).",
        )
        ours = self.metadata.get(OUR_KEY)
        self.manifest = storage.parse(EpisodeManifest, ours, name) if ours else None

    def env(self) -> tuple[str, dict[str, Any]] | None:
        """The id of the env that it was recorded in, and the arguments that are not that id's own."""
        if self.manifest:
            return self.manifest.world.env_id, self.manifest.world.env_args
        if not self.metadata.get("env_spec"):
            return None
        with self._reading():
            spec = json.loads(self.metadata["env_spec"])
            return spec["id"], changed_arguments(spec["id"], spec["kwargs"])

    def recordings(self, numbers: range) -> list[Recording]:
        """These episodes, each checked to be one that MiniGrid could replay."""
        with self._reading():
            rows = list(zip(self.data.get_episodes(numbers), self.data.get_episode_metadata(numbers), strict=True))
        return [self._recording(number, *row) for number, row in zip(numbers, rows, strict=True)]

    def _recording(self, number: int, episode: dict[str, Any], about: dict[str, Any]) -> Recording:
        actions = np.asarray(episode["actions"])
        images = episode["observations"]
        seed = about.get("seed")
        images = np.asarray(images.get("image", ()) if isinstance(images, dict) else images)
        where = f"Episode {number} of {self.name}"
        require(
            seed is not None and 0 <= seed < 2**64,
            f"{where} has no seed, so it cannot be replayed to find its poses. {self._why_no_seed()}",
        )
        require(
            actions.ndim == 1 and np.isin(actions, range(7)).all() and len(images) == len(actions) + 1,
            f"{where} does not hold MiniGrid's actions 0 to 6 with an image before and after each. Record it so.",
        )
        return Recording(number, int(seed or 0), actions.astype(int).tolist(), images)

    def _why_no_seed(self) -> str:
        if parts := self.metadata.get("combined_datasets"):
            return (
                f"Minari drops seeds when datasets are combined. Import these one by one: {', '.join(map(str, parts))}."
            )
        return "Record it again with reset(seed=...)."

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, KeyError, TypeError, AttributeError, AssertionError, NotImplementedError) as error:
            raise storage.damaged(self.name, f"{type(error).__name__}: {error}") from error


def _local_root() -> Path:
    return Path(os.environ.get("MINARI_DATASETS_PATH", Path.home() / ".minari" / "datasets"))
