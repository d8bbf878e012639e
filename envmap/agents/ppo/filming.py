"""Short films of an agent and its map, taken from its training episodes as they run."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image
from stable_baselines3.common.callbacks import BaseCallback

from envmap.agents.ppo.vec_env import PolicyVecEnv
from envmap.reports.films import FAST_FRAME_MS, gif_pieces

FILMS = 10  # in a run, at most
FRAMES = 32
SIDE = 132  # pixels of a panel
TIME_SHARE = 0.02  # of the run, that filming may take


class Filming(BaseCallback):
    """Follows an episode from its start, whenever a film is due and there is time for one. `show` takes each GIF."""

    def __init__(self, envs: PolicyVecEnv, show: Callable[[bytes], None]) -> None:
        super().__init__()
        self.envs = envs
        self.show = show
        self.began = time.perf_counter()
        self.spent = 0.0
        self.films = 0
        self.due = 0.0  # the share of the run from which the next is
        self.followed: int | None = None
        self.frames: list[Any] = []

    def _on_step(self) -> bool:
        now = time.perf_counter()
        has_time = self.spent * (self.films + 1) <= TIME_SHARE * (now - self.began) * self.films
        dones = self.locals["dones"]
        if self.followed is None:
            if not (self.envs.progress >= self.due and has_time and dones.any()):
                return True
            self.followed = int(np.argmax(dones))
        if self.frames and (dones[self.followed] or len(self.frames) == FRAMES):
            self._finish()
        else:
            self.frames.append(Image.fromarray(self.envs.draw(self.followed, SIDE)))
        self.spent += time.perf_counter() - now
        return True

    def _on_training_end(self) -> None:
        if self.frames:
            self._finish()

    def _finish(self) -> None:
        self.show(b"".join(gif_pieces((frame, FAST_FRAME_MS * 2) for frame in self.frames)))
        self.films += 1
        self.due = self.envs.progress + 1 / FILMS
        self.followed = None
        self.frames = []
