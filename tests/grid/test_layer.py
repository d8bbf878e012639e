"""The belief as a PyTorch layer."""

import copy

import numpy as np
import pytest
import torch
from helpers import believe

import envmap
from envmap.grid.model.network import for_decoder
from examples import memory_ppo, world_model
from examples.forest import Forest
from examples.ray_maze import RayMaze

SIZE = (6, 5)
SORTS = {
    "classes": (envmap.WindowSensor((3, 2), agent=(1, 1), turns=True, hidden=-1), {"classes": 3}),
    "pictures": (envmap.WindowSensor((3, 2)), {"reading_shape": (4, 6, 3)}),
    "camera": (envmap.CameraSensor(80, 3), {"reading_shape": (8, 8, 3)}),
}
LEARNERS = ("poem", "protonet", "gru")
every_sort = pytest.mark.parametrize("sort", SORTS)
every_learner = pytest.mark.parametrize("learner", LEARNERS)


def make(sort, learner="poem", **options):
    torch.manual_seed(0)
    sensor, reads = SORTS[sort]
    return envmap.MapMemory(sensor, SIZE, **reads, **{"channels": 2, "window": 3, "learner": learner} | options)


def walks(sort, batch=2, steps=7):
    poses = torch.rand(batch, steps, 3) * torch.tensor([3, 2, 4])
    if sort == "classes":
        return torch.randint(-1, 3, (batch, steps, 3, 2)), poses.long()
    pictures = torch.randint(256, (batch, steps, *SORTS[sort][1]["reading_shape"]), dtype=torch.uint8)
    return pictures, poses if sort == "camera" else poses.long()


@every_sort
@every_learner
def test_a_sequence_equals_its_steps_and_a_start_clears_the_state(sort, learner):
    memory = make(sort, learner).double()
    readings, poses = walks(sort, steps=13)
    starts = torch.zeros(2, 13, dtype=torch.bool)
    starts[0, [4, 9]] = True
    _, first = memory(*walks(sort))
    before = first.clone()
    outputs, last = memory(readings, poses, first, starts)
    assert outputs.shape == (2, 13, memory.features, 3, 3)
    assert torch.equal(first, before)

    state = first
    for step in range(13):
        output, state = memory(readings[:, [step]], poses[:, [step]], state, starts[:, [step]])
        torch.testing.assert_close(output[:, 0], outputs[:, step])
        torch.testing.assert_close(memory.read(state, poses[:, [step]]), output)
    torch.testing.assert_close(state, last)
    torch.testing.assert_close(memory(readings[:1, 9:], poses[:1, 9:]), (outputs[:1, 9:], last[:1]))


@every_sort
@every_learner
def test_gradients_reach_the_weights_the_state_and_the_pictures(sort, learner):
    memory = make(sort, learner).double()
    readings, poses = walks(sort, batch=1, steps=3)
    names, weights = zip(*memory.named_parameters(), strict=True)
    state = memory(*walks(sort, batch=1))[1].detach()
    state[..., : memory.channels] += 0.1  # off the kinks at no evidence
    pictures = [] if sort == "classes" else [readings.double().requires_grad_()]

    def call(state, *rest):
        given = rest[-1] if pictures else readings
        return torch.func.functional_call(memory, dict(zip(names, rest, strict=False)), (given, poses, state))

    inputs = (state.requires_grad_(), *weights, *pictures)
    assert torch.autograd.gradcheck(call, inputs, fast_mode=True)
    gradients = torch.autograd.grad(call(*inputs)[0].square().sum(), inputs)
    assert all(gradient.any() for gradient in gradients)


@pytest.mark.parametrize(("direction", "ahead"), [(0, (3, 2)), (1, (2, 3)), (2, (1, 2)), (3, (2, 1))])
def test_ahead_is_at_the_top(direction, ahead):
    """Worked on paper: from (2, 2), it sees only the cell ahead of it and the one to the right of that."""
    memory = make("classes")
    reading = torch.tensor([[-1, -1], [0, -1], [1, -1]])
    outputs, state = memory(reading[None, None], torch.tensor([[[2, 2, direction]]]))
    assert outputs[0, 0].any(dim=0).tolist() == [[False, True, True], [False] * 3, [False] * 3]
    assert state[0, *ahead, 0] > 0


def test_a_cameras_window_turns_with_it():
    memory = make("camera")
    state = memory.initial_state(1)
    state[0, 3, 3] = 1
    poses = torch.tensor([[(2.5, 2.5, heading) for heading in (0, np.pi / 4, np.pi / 2)]])
    assert memory.read(state, poses)[0].any(dim=1).nonzero().tolist() == [[0, 0, 2], [1, 0, 1], [2, 0, 0]]


@pytest.mark.slow
@pytest.mark.parametrize("world", [Forest(), RayMaze()], ids=["forest", "rays"])
@every_learner
def test_a_layer_from_a_mapper_keeps_that_mappers_belief(world, learner, tmp_path):
    quick = {"validations": 0, "validation_tasks": 1, "stock_episodes_per_round": 2, "ways": 2, "longest_walk": 10}
    envmap.train(world, tmp_path, learner=learner, steps=1, support="random", settings=quick)
    mapper = envmap.load(tmp_path)
    env = world.make_env()
    env.reset(seed=1)
    size = np.shape(world.layout(env))
    rows = []
    for step, action in enumerate(np.random.default_rng(0).integers(3, size=30)):
        if step == 15 and isinstance(world, Forest):
            env.terrain[env.terrain == 0] = 1  # a flood, so that cells change
        rows.append((env.step(action)[0], np.array(world.pose(env))))
    readings, poses = map(np.array, zip(*rows, strict=True))

    memory = envmap.MapMemory.from_mapper(mapper, size=size, window=1)
    outputs, state = memory(torch.tensor(readings)[None], torch.tensor(poses)[None])
    known = believe(mapper, readings, poses, size=size)._known
    torch.testing.assert_close(state.flatten(1, 2)[..., : memory.channels], known.state.local, atol=1e-3, rtol=1e-3)
    summary = for_decoder(mapper._network.learner, known.state).local.view(*size, -1)
    torch.testing.assert_close(outputs[0, -1, :, 0, 0], summary[*poses[-1, :2].astype(int)], atol=1e-3, rtol=1e-3)
    outputs.sum().backward()
    assert all(weights.grad is None for weights in mapper._network.parameters())


@every_sort
@every_learner
def test_it_copies_saves_compiles_and_never_asks_the_host(sort, learner):
    memory = make(sort, learner)
    inputs = walks(sort, steps=2)
    other = envmap.MapMemory(SORTS[sort][0], SIZE, **SORTS[sort][1], channels=2, window=3, learner=learner)
    other.load_state_dict(memory.state_dict())
    for twin in (other, copy.deepcopy(memory)):
        torch.testing.assert_close(twin(*inputs), memory(*inputs))
    outputs, state = other.to("meta")(*(each.to("meta") for each in inputs))  # which has no numbers to read
    outputs.sum().backward()
    assert state.is_meta


@pytest.mark.slow
@pytest.mark.parametrize(("sort", "learner"), list(zip(SORTS, LEARNERS, strict=True)))
def test_it_compiles_to_one_graph(sort, learner):
    memory = make(sort, learner)
    inputs = walks(sort, steps=2)
    torch.testing.assert_close(torch.compile(memory, fullgraph=True, backend="aot_eager")(*inputs), memory(*inputs))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@every_sort
@every_learner
def test_on_cuda_it_agrees_with_the_cpu_and_never_waits(sort, learner):
    memory = make(sort, learner).double()
    inputs = walks(sort)
    expected = memory(*inputs)
    memory.cuda()
    inputs = [each.cuda() for each in inputs]
    torch.cuda.set_sync_debug_mode("error")
    try:
        found = memory(*inputs)
        found[0].sum().backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.testing.assert_close(found, expected, check_device=False)


@pytest.mark.parametrize(
    ("message", "spoil"),
    [
        ("readings must be", lambda readings, poses: (readings.transpose(2, 3), poses)),
        (r"poses must be \[batch, time, 3\]", lambda readings, poses: (readings[:, 0], poses[:, 0])),
        ("off the 6x5 map", lambda readings, poses: (readings, poses + torch.tensor([0, 5, 0]))),
        ("has the class 3", lambda readings, poses: (readings * 0 + 3, poses)),
        ("state must be", lambda readings, poses: (readings, poses, torch.zeros(2, 4))),
        ("starts must be", lambda readings, poses: (readings, poses, None, torch.zeros(2))),
        ("must be a tensor", lambda readings, poses: (readings.numpy(), poses)),
    ],
)
def test_bad_input_is_named(message, spoil):
    with pytest.raises(envmap.EnvmapError, match=message):
        make("classes")(*spoil(*walks("classes")))


def test_the_examples_rivals_have_as_many_weights():
    for models in ([model() for model in world_model.MODELS.values()], map(memory_ppo.Agent, ("map", "gru"))):
        ours, theirs = (sum(map(torch.numel, model.parameters())) for model in models)
        assert ours == pytest.approx(theirs, rel=0.03)


@pytest.mark.slow
def test_the_examples_learn():
    assert world_model.train("map", 40)[1][-1] < 0.18
    returns = memory_ppo.train("map", 15_000)[1]
    assert returns[-1] > returns[0] + 0.05
