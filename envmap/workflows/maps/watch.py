"""A live window with the GIF's panels, driven by an agent or by the keyboard."""

import os
import sys

import numpy as np
import pygame
from PIL.Image import Image

from envmap.agents.registry import AgentLike
from envmap.arguments import JsonArgs, checked
from envmap.config import (
    KEYBOARD,
    WATCHED_STEPS_PER_SECOND,
    PoseConfig,
    PoseSource,
    Seed,
    ShownSamples,
    Size,
)
from envmap.core.devices import Device
from envmap.core.seeding import rng_for
from envmap.errors import EnvmapError, require
from envmap.grid.api.loading import ModelLike, Supplied, runner_for
from envmap.grid.data.walks import Recorder
from envmap.grid.localisation.pose_source import Follower, filter_for
from envmap.grid.mapping.lazy_belief import LazyBelief
from envmap.grid.rendering.moments import Moment, align
from envmap.grid.rendering.pictures import format_heading, mapping_frame
from envmap.grid.rl.agents import Agent
from envmap.grid.sensors.readings import reading_rng
from envmap.grid.sensors.registry import SensorLike
from envmap.grid.world.batch import FIRST_ENV, Batch
from envmap.grid.world.boxes import Box
from envmap.grid.world.cells import to_kinds
from envmap.grid.world.intents import NO_INTENT, Intent
from envmap.learners.registry import LearnerName
from envmap.reports.layout import with_footer
from envmap.workflows.common.training import Result
from envmap.workflows.maps.worlds import Scene
from envmap.worlds.registry import EnvLike

AGENT_HELP = "Space: pause    S: one step    N: new maze    Q: quit"
UNSEEN_DRIVERS = ("offscreen", "dummy")  # what SDL falls back to where there is no display


class LiveWalk:
    """What the window shows: a test maze, the walk in it so far, and the belief."""

    def __init__(self, scene: Scene, agent: Agent | None, heading: str, seed: int, samples: int = 0) -> None:
        self.runner = scene.runner
        self.world = scene.world
        self.pose_config = scene.pose_config
        self.agent = agent
        self.heading = heading
        self.samples = samples
        self.rng = rng_for(seed, "watch")
        self.layouts = scene.layouts("test", rng_for(seed, "render"))  # the mazes that `render` draws
        self.paused = False
        self.mazes = 0
        self.steps = 0
        self.new_maze()

    def new_maze(self) -> None:
        """Start again, with a fresh belief, in the next test layout."""
        if self.mazes:
            self.batch.close()
        layout = next(self.layouts)
        self.batch: Batch = self.world.start_batch([layout], needs_envs=True)
        self.batch.intents = self.intents = list[Intent]()
        self.recorder = Recorder(self.batch, self.pose_config.slip, self.rng)
        self.policy = self.agent.start(self.batch, self.rng) if self.agent else None
        self.follower = Follower(self.runner, self.batch.frame, filter_for(self.runner, self.pose_config))
        self.mazes += 1
        self.noise = reading_rng(layout.seed)
        self._look()

    @property
    def ended(self) -> bool:
        return not self.recorder.going[0]

    def step(self, action: int | None = None) -> None:
        """Take `action`, or the agent's."""
        if self.ended:
            return
        self.recorder.step(self.policy(self.batch.readings, self.batch.poses) if self.policy else np.array([action]))
        if self.recorder.lengths[0] > self.moment.step:
            self.steps += 1
            self._look()

    def press(self, key: int) -> None:
        """Act on one of pygame's keys, if it means anything here."""
        if key == pygame.K_n:
            self.new_maze()
        elif not self.agent and self.batch.action_space.contains(action := self.world.keys.get(pygame.key.name(key))):
            self.step(action)
        elif self.agent and key == pygame.K_SPACE:
            self.paused = not self.paused
        elif self.agent and key == pygame.K_s:
            self.paused = True
            self.step()

    @property
    def status(self) -> str:
        return f"step {self.moment.step}" + (", ended" if self.ended else ", paused" if self.paused else "")

    def frame(self) -> Image:
        """What the window shows now."""
        picture = mapping_frame(self.moment, self.samples, self.heading, self.status)
        return with_footer(picture, AGENT_HELP if self.agent else f"{self.world.keys_help}    N: new maze    Q: quit")

    def _look(self) -> None:
        (walk,) = self.recorder.walks()
        walk = walk.padded(self.batch.frame or (0, 0))
        (reading,) = self.batch.sense(self.runner.sensor, FIRST_ENV, self.noise)
        follower = self.follower
        follower.look(walk.actions_before[-1], reading, self.batch.poses[0])
        truth = to_kinds(walk.grid_at(len(walk.actions)))
        trail = walk.sensor_poses
        intent = align(self.intents, len(self.intents) - 1, walk) if self.intents else NO_INTENT
        belief = follower.belief
        if self.batch.grows:  # it is shown on the walk's own map
            corner = (self.batch.poses[0] - trail[-1])[:2].round()
            belief = LazyBelief(self.runner, belief.fuse().on(Box.at(corner, truth.shape)))
        self.moment: Moment = Moment(
            self.runner, belief, follower.tracked, reading, trail, walk.layout, truth, True, intent
        )


@checked
def watch(
    model: ModelLike,
    env: EnvLike | None = None,
    *,
    agent: AgentLike = None,
    seed: Seed = 0,
    until_errors: float | None = None,
    speed: Size = WATCHED_STEPS_PER_SECOND,
    samples: ShownSamples = 0,
    learner: LearnerName | None = None,
    env_args: JsonArgs = None,
    sensor: SensorLike | None = None,
    sensor_args: JsonArgs = None,
    pose: PoseSource = PoseConfig.pose,
    slip: float = PoseConfig.slip,
    particles: int = PoseConfig.particles,
    allow_pickle: bool = False,
    device: Device = "auto",
) -> Result:
    """Show the map growing in a window until it is closed, as `envmap watch` does. `agent` may be "keyboard".

    Space pauses an agent, and S takes one step. With the keyboard, the arrows turn and move, P picks up, D drops, T
    toggles, and Enter is MiniGrid's "done". In a `World`, the digits are its actions.
    N starts a new maze, and Q or Escape quits.
    """
    pose_config = PoseConfig(pose, slip, particles)
    scene = Scene.choose(runner_for(model, device, Supplied(learner, sensor, sensor_args)), env, env_args, pose_config)
    require(agent != KEYBOARD or until_errors is None, "--until-errors stops an agent. Name one, or leave it out.")
    require(agent != KEYBOARD or scene.world.can_be_walked, "Recorded walks take no keys. Leave --agent out.")
    walker = None if agent == KEYBOARD else scene.agent(agent, until_errors, allow_pickle)
    name = walker.name if walker else KEYBOARD
    walk = LiveWalk(scene, walker, format_heading(scene.world, str(model), name), seed, samples)
    try:
        _run_window(walk, _open_window(walk.frame().size, str(model)), speed)
    finally:
        pygame.display.quit()
    return {"model": str(model), "agent": name, "env": scene.world.env_id, "mazes": walk.mazes, "steps": walk.steps}


def _open_window(size: tuple[int, int], model: str) -> pygame.Surface:
    no_display = f"There is no display for a window. Write a GIF instead: envmap render {model} --out map.gif"
    named = any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"))
    require(named or sys.platform != "linux", no_display)  # asking SDL would print its own complaints
    try:
        pygame.display.init()
        require(pygame.display.get_driver() not in UNSEEN_DRIVERS, no_display)
        return pygame.display.set_mode(size)
    except pygame.error as error:
        raise EnvmapError(no_display) from error


def _run_window(walk: LiveWalk, screen: pygame.Surface, speed: int) -> None:
    tick = pygame.event.custom_type()
    while True:
        frame = walk.frame()
        screen.blit(pygame.image.frombytes(frame.tobytes(), frame.size, "RGB"))
        pygame.display.flip()
        pygame.display.set_caption(f"envmap: maze {walk.mazes}, {walk.status}")
        pygame.time.set_timer(tick, 1000 // speed, loops=1)  # also lets Python notice Ctrl-C
        while (event := pygame.event.wait()).type not in (tick, pygame.KEYDOWN, pygame.QUIT):
            pass
        if event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and event.key in (pygame.K_q, pygame.K_ESCAPE)):
            return
        if event.type == pygame.KEYDOWN:
            walk.press(event.key)
        elif walk.agent and not walk.paused:
            walk.step()
