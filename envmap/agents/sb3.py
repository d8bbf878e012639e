"""Policies of stable-baselines3 and sb3-contrib, trained on stock observations or on a mapper's."""

import inspect
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch

from envmap.agents.external import EnvPolicy, ExternalAgent
from envmap.config import GENERAL_MAPPER
from envmap.core.seeding import borrowed_generators, seeded_generators
from envmap.errors import EnvmapError, first_line, naming, require
from envmap.grid.data.walks import Policy
from envmap.grid.mapping.loading import open_network, open_runner, shipped_mapper_for
from envmap.grid.mapping.runner import Runner
from envmap.grid.rl.agents import Agent, Report
from envmap.grid.rl.inputs import LEARNT, BatchInputs, InputNote, MapInput
from envmap.grid.world.batch import Batch, EnvBatch
from envmap.grid.world.spec import WorldSpec
from envmap.progress import say
from envmap.training.code import code_digest
from envmap.training.weights import fingerprint
from envmap.worlds.minigrid.policy.inputs import MiniGridInput

HEADINGS = 4  # one-hot, at the end of a mapper's vectors
WINDOWS = range(1, 64, 2)


def is_sb3_model(thing: object) -> bool:
    return hasattr(thing, "predict") and hasattr(thing, "observation_space")


def model_agent(name: str, model: Any) -> Agent:
    """A model's space does not always tell that it was trained on scaled views, but its last observation does."""
    last: Any = getattr(model, "_last_obs", None)
    network = getattr(model, "policy", model)
    note = InputNote.on(model.observation_space)
    reads_maps = note or _looks_mapped(model.observation_space, last)
    parts = last.values() if isinstance(last, dict) else [last]
    require(
        last is None or all(_is_whole(part[..., -HEADINGS:] if reads_maps else part) for part in parts),
        f"{name} was trained on normalised or rescaled observations, as under VecNormalize, and envmap would give it "
        "raw ones. Wrap the model in a my_package.module:policy that scales them.",
    )
    digest = fingerprint(network) if isinstance(network, torch.nn.Module) else code_digest(model)
    if reads_maps:
        return MapPolicyAgent(name, model, note, digest)
    return ExternalAgent(name, partial(_stock_policy, name, model), digest)


def zip_agent(path: Path, allow_pickle: bool) -> Agent:
    """The policy in a file that an SB3 model's `save` wrote."""
    require(path.is_file(), f"Cannot read {path}: there is no such file. Check the path.")
    require(
        allow_pickle,
        f"{path} is a stable-baselines3 zip, whose pickles can run any code. If you trust it, add --allow-pickle.",
    )
    from stable_baselines3.common.save_util import load_from_zip_file  # takes a while to load

    try:
        with borrowed_generators():
            # The policy alone, which serves every algorithm and reseeds nothing.
            data: Any
            data, weights, _ = load_from_zip_file(path, device="cpu")
            spaces = data["observation_space"], data["action_space"]
            policy = data["policy_class"](*spaces, lambda progress: 0.0, **data["policy_kwargs"])
            policy.load_state_dict(weights["policy"])
    except Exception as error:  # a pickle can fail in any way
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise EnvmapError(f"Cannot open {path} ({cause}). Give a zip that an SB3 model's save() wrote.") from error
    policy._last_obs = data.get("_last_obs")  # noqa: SLF001
    return model_agent(str(path), policy)


def _is_whole(numbers: np.ndarray) -> bool:
    return np.array_equal(numbers, np.abs(np.round(numbers)))


def _looks_mapped(space: Any, last: Any) -> bool:
    """Whether a policy without a note was shown a map: a vector of shares that ends in a one-hot heading."""
    if not isinstance(last, np.ndarray) or last.ndim != 2 or not hasattr(space, "high") or (space.high != 1).any():
        return False
    return not _is_whole(last) and bool((last[:, -HEADINGS:].sum(axis=1) == 1).all())


def _stock_policy(name: str, model: Any, batch: EnvBatch, env: int) -> EnvPolicy:
    with naming(name):
        observe = batch.observations_of(env, model)
        require(
            not _takes_masks(model) or batch.envs[env].has_wrapper_attr("action_masks"),
            "It was trained with masks, and this env has no action_masks(). Give the env that it was trained in, or "
            "wrap the model in a my_package.module:policy that masks its actions.",
        )
    state = observation = None

    def act() -> Any:
        nonlocal state, observation
        observation = observe()
        masks = {"action_masks": batch.envs[env].get_wrapper_attr("action_masks")()} if _takes_masks(model) else {}
        action, state = model.predict(observation, state, **masks)
        return action

    return EnvPolicy(act, lambda: _features(name, model, observation, state)[0])


def _takes_masks(model: Any) -> bool:
    return "action_masks" in inspect.signature(model.predict).parameters


@torch.no_grad()
def _features(name: str, model: Any, observations: Any, state: Any) -> np.ndarray:
    """[envs, n]: a recurrent actor's hidden and cell states, or else its last hidden layer."""
    if state is not None:
        return np.concatenate([layer for part in state for layer in part], axis=1)
    policy = getattr(model, "policy", model)
    require(hasattr(policy, "mlp_extractor"), f"{name} is no actor-critic. Wrap it in a class with features().")
    inputs = policy.extract_features(policy.obs_to_tensor(observations)[0])
    return policy.mlp_extractor.forward_actor(inputs[0] if isinstance(inputs, tuple) else inputs).cpu().numpy()


class MapPolicyAgent(Agent):
    """A policy from `MapVecEnv` or `MapWrapper`. It reads the mapper that it was trained with."""

    keeps_map = True
    gains_by_batches = True

    def __init__(self, name: str, model: Any, note: InputNote | None, digest: str | None) -> None:
        self.name = name
        self.model = model
        self.note = note
        self.digest = digest
        self.runner: Runner | None = None

    @property
    def home(self) -> WorldSpec | None:
        if self.note is None or not self.note.mapper:
            return None
        self.runner = self.runner or self._open_mapper(self.note)
        manifest = self.runner.network.manifest
        return None if manifest.more_worlds else manifest.world

    def with_mapper(self, runner: Runner) -> Agent:
        """A job's own mapper serves if it is that one, which may have moved or need the user's code."""
        if self.note and self.note.mapper and self._was_trained_with(runner):
            self.runner = runner
        return self

    def check_fits(self, world: WorldSpec) -> None:
        self._input(world)

    def find_mapper(self, world: WorldSpec) -> Runner | None:
        self._input(world)
        return self.runner

    def start(self, batch: Batch, rng: np.random.Generator, report: Report | None = None) -> Policy:
        inputs = BatchInputs(self._input(batch.world), batch, self.runner)
        envs = np.arange(len(batch.poses))
        state = None

        def act(views: np.ndarray, poses: np.ndarray) -> np.ndarray:
            nonlocal state
            observations = inputs.observe(envs)
            allowed = inputs.observer.action_masks(views)[:, : self.model.action_space.n]
            masks = {"action_masks": allowed} if _takes_masks(self.model) else {}
            with seeded_generators(int(rng.integers(2**31))):
                actions, state = self.model.predict(observations, state, **masks)
            if report:
                report(_features(self.name, self.model, observations, state))
            return inputs.observer.to_actions(actions, views)

        return act

    start_probed = start

    def _input(self, world: Any) -> MapInput:
        note = self.note = self.note or self._guessed_note(world)
        self.runner = self.runner or (self._open_mapper(note) if note.mapper else None)
        network = self.runner.network if self.runner else None
        if network:
            network.manifest.check_fits(world)
        shown = replace(
            world.policy_input(note.observation, note.window, network, note.route_actions), masks=note.masks
        )
        require(
            shown.box.shape == self.model.observation_space.shape,
            f"{self.name} was trained on readings of another size, or under further wrappers. Check --env.",
        )
        return shown.knowing(getattr(self.model.observation_space, LEARNT, {}))

    def _open_mapper(self, note: InputNote) -> Runner:
        try:
            runner = open_runner(note.mapper)
        except EnvmapError as error:
            raise EnvmapError(f"{self.name} reads the mapper {note.mapper}, which does not open. {error}") from error
        require(
            self._was_trained_with(runner),
            f"The mapper {note.mapper} has changed since {self.name} was trained with it. Put the old one back.",
        )
        return runner

    def _was_trained_with(self, runner: Runner) -> bool:
        known = (None, runner.fingerprint, *runner.network.manifest.replaces)
        return bool(self.note and self.note.fingerprint in known)

    def _guessed_note(self, world: WorldSpec) -> InputNote:
        name = shipped_mapper_for(world) or GENERAL_MAPPER
        for observation, objects, window in product(("belief", "view", "memory"), (False, True), WINDOWS):
            shown = MiniGridInput(observation, window, None, world.view_size, objects)  # type: ignore[arg-type]
            if (shown.length,) == self.model.observation_space.shape:
                mapper = name if open_network(name, "cpu").knows_objects == objects else GENERAL_MAPPER
                say(f"{self.name} does not name its input. By its length it is taken to be {mapper}'s {observation}.")
                return InputNote(shown.observation, window, mapper, None)
        raise EnvmapError(f"No observation of envmap's fits {self.name}. Wrap it in a my_package.module:policy.")
