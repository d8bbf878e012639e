"""The live window, on a virtual display of the test's own."""

import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pygame
import pytest
from PIL import ImageGrab

from envmap.agents.registry import open_agent
from envmap.grid.api.mapper import unwrap_mapper
from envmap.grid.world.tiles import TRAIL
from envmap.reports.layout import PAPER
from envmap.workflows.maps.watch import LiveWalk
from envmap.workflows.maps.worlds import Scene


def test_without_a_display_it_points_to_render(cli, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert "envmap render crossing" in cli.error("watch", "crossing")


def test_an_agent_can_be_paused_stepped_and_given_a_new_maze(mapper, crossing):
    walk = LiveWalk(Scene(unwrap_mapper(mapper), crossing), open_agent("crossing-optimal"), "", seed=0)
    first_maze = walk.batch.grids
    for key in (pygame.K_s, pygame.K_UP, pygame.K_s):
        walk.press(key)
    assert walk.status == "step 2, paused"
    walk.press(pygame.K_SPACE)
    for _ in range(60):
        walk.step()
    assert walk.status.endswith("ended")
    assert walk.moment.trail[-1][:2].tolist() == [9, 9]
    walk.press(pygame.K_n)
    assert walk.status == "step 0"
    assert not np.array_equal(walk.batch.grids, first_maze)
    fresh = mapper.update(mapper.prior(), walk.batch.readings[0], (1, 1, 0))
    np.testing.assert_equal(walk.moment.belief.fuse().arrays(), fresh._known.arrays())


@pytest.fixture
def display():
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-noreset", "-nolisten", "tcp", "-screen", "0", "1200x500x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


@pytest.mark.slow
def test_the_keyboard_drives_a_real_window(display):
    environment = os.environ | {"DISPLAY": display, "SDL_VIDEODRIVER": "x11"}

    def xdotool(*arguments):
        return subprocess.run(
            ["xdotool", *arguments], env=environment, capture_output=True, text=True, timeout=60
        ).stdout

    def decode_picture(colour):
        return (np.asarray(ImageGrab.grab(xdisplay=display).convert("RGB")) == colour).all(axis=2).sum()

    def wait_for(colour):
        deadline = time.monotonic() + 120
        while decode_picture(colour) < 30:
            assert time.monotonic() < deadline
            assert watch.poll() is None
            time.sleep(0.2)

    command = [sys.executable, "-m", "envmap", "watch", "crossing", "--agent", "keyboard", "--json"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as watch:
        try:
            wait_for(PAPER)
            xdotool("mousemove", "600", "250")
            xdotool("windowfocus", "--sync", xdotool("getmouselocation").rpartition(":")[2].strip())
            assert decode_picture(TRAIL) == 0
            xdotool("key", "Right", "Up", "Up")
            wait_for(TRAIL)
            xdotool("key", "n", "q")
            result = json.loads(watch.communicate(timeout=60)[0])
        finally:
            watch.kill()
    assert (result["mazes"], result["steps"]) == (2, 3)
