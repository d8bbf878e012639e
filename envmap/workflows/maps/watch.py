"""A live window with the GIF's panels, driven by an agent or by the keyboard."""

import os
import sys
from typing import Any

import numpy as np
import pygame
from minigrid.core.actions import Actions
from PIL.Image import Image

from envmap.agents.base import Agent
from envmap.agents.registry import AgentLike
from envmap.arguments import JsonArgs, checked
from envmap.config import (
    KEYBOARD,
    NO_ACTION,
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
from envmap.grid.data.walks import STOP
from envmap.grid.localisation.pose_source import Follower, filter_for
from envmap.grid.rendering.moments import Moment, moments_along
from envmap.grid.rendering.pictures import format_heading, mapping_frame
from envmap.grid.sensors.readings import reading_rng
from envmap.grid.sensors.registry import SensorLike
from envmap.grid.sensors.truth import truth_in_batch
from envmap.grid.world.layouts import Bank
from envmap.grid.world.simulator import start_batch
from envmap.grid.world.user_envs import EnvLike
from envmap.learners.registry import LearnerName
from envmap.reports.layout import with_footer
from envmap.workflows.common.training import Result
from envmap.workflows.maps.worlds import Scene

ACTION_KEYS = {
    pygame.K_LEFT: Actions.left,
    pygame.K_RIGHT: Actions.right,
    pygame.K_UP: Actions.forward,
    pygame.K_p: Actions.pickup,
    pygame.K_d: Actions.drop,
    pygame.K_t: Actions.toggle,
    pygame.K_RETURN: Actions.done,
}
KEYBOARD_HELP = "arrows: turn and move    P: pick up    D: drop    T: toggle    Enter: done    N: new maze    Q: quit"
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
        self.layout = next(self.layouts)
        self.batch = start_batch(self.world, Bank.stack([self.layout]), stock=True)
        self.policy = self.agent.start(self.batch, self.rng) if self.agent else None
        self.follower = Follower(self.runner, self.world.size, filter_for(self.runner, self.pose_config))
        self.ended = False
        self.trail: list[np.ndarray] = []
        self.mazes += 1
        self.noise = reading_rng(self.batch.bank.seeds[0])
        self._look(NO_ACTION)

    def step(self, action: int | None = None) -> None:
        """Take `action`, or the agent's."""
        if self.ended:
            return
        if action is None and self.policy:
            action = self.policy(self.batch.views, self.batch.poses)[0]
        self.ended = action == STOP
        if not self.ended:
            slipped = self.pose_config.slip and self.rng.random() < self.pose_config.slip
            outcome = self.batch.step(np.array([action]), np.array([not slipped]))
            self.ended = bool(outcome.terminated[0] or outcome.truncated[0])
            self.steps += 1
            self._look(action)

    def press(self, key: int) -> None:
        """Act on one of pygame's keys, if it means anything here."""
        if key == pygame.K_n:
            self.new_maze()
        elif not self.agent and key in ACTION_KEYS:
            self.step(ACTION_KEYS[key])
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
        return with_footer(picture, AGENT_HELP if self.agent else KEYBOARD_HELP)

    def _look(self, action: Any) -> None:
        self.trail.append(self.batch.poses[0])
        reading = self.runner.sensor.sense(truth_in_batch(self.batch, np.array([0])), self.noise)[0]
        follower = self.follower
        follower.look(int(action), reading, self.trail[-1])
        trail = np.array(self.trail)
        truth = self.batch.grids[0]
        self.moment = Moment(self.runner, follower.belief, follower.tracked, reading, trail, self.layout, truth)


class ReplayedWalk(LiveWalk):
    """Outside MiniGrid each walk is made, or read, before it is shown."""

    def new_maze(self) -> None:
        assert self.agent
        (walk,) = self.agent.walk(self.world, [next(self.layouts)], self.rng)
        self.moments = moments_along(self.runner, walk, True, self.pose_config)
        self.moment = next(self.moments)
        self.last_step = len(walk.actions)
        self.ended = not self.last_step
        self.mazes += 1

    def step(self, action: int | None = None) -> None:
        if not self.ended:
            self.moment = next(self.moments)
            self.ended = self.moment.step == self.last_step
            self.steps += 1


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
    toggles, and Enter is MiniGrid's "done". N starts a new maze, and Q or Escape quits.
    """
    pose_config = PoseConfig(pose, slip, particles)
    scene = Scene.choose(runner_for(model, device, Supplied(learner, sensor, sensor_args)), env, env_args, pose_config)
    require(agent != KEYBOARD or until_errors is None, "--until-errors stops an agent. Name one, or leave it out.")
    if agent == KEYBOARD:
        scene.world.require_minigrid("The keyboard")
    walker = None if agent == KEYBOARD else scene.agent(agent, until_errors, allow_pickle)
    name = walker.name if walker else KEYBOARD
    walk = (ReplayedWalk if scene.world.own else LiveWalk)(
        scene, walker, format_heading(scene.world, str(model), name), seed, samples
    )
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
