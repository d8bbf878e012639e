"""One suite over the registry, and the identities that the two papers state."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import SMALL, SMALL_TASKS, untrained
from minigrid.wrappers import RGBImgPartialObsWrapper
from torch.distributions import Normal, kl_divergence

import envmap
from envmap.config import EvalConfig, Schedule
from envmap.core.placement import Parts
from envmap.core.seeding import rng_for
from envmap.grid.evaluation.learners import LearnedMethod
from envmap.grid.evaluation.methods import WHOLE_WALK
from envmap.grid.evaluation.scoring import score
from envmap.grid.sensors.readings import Readings
from envmap.grid.tasks.sampling import sample_task
from envmap.learners.base import LiveLearner
from envmap.learners.poem import PaperPoem
from envmap.learners.registry import LEARNERS
from envmap.learners.versa import kl_from_unit
from envmap.training.loop import fit

LIVE = [name for name, learner in LEARNERS.items() if issubclass(learner, LiveLearner)]
ENCODERS = ["placed", "appended"]


@pytest.fixture(scope="module")
def eval_tasks(small_agents):
    return list(small_agents.eval_tasks(EvalConfig(tasks=10, ways=6), "valid"))


def task_for(network, episodes, seed=0, config=SMALL_TASKS):
    return sample_task(episodes, config, network, rng_for(seed))


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, learner in LEARNERS.items() if learner.meta_trained])
def test_every_learner_learns(name, small_episodes, eval_tasks, tmp_path):
    network = untrained(name)

    def measure():
        with torch.no_grad():
            tasks = [task_for(network.eval(), small_episodes, 1000 + n)[0] for n in range(10)]
            logits = [network.learner.predict(network.learner.infer(t.support), t.queries) for t in tasks]
        loss = torch.nn.functional.cross_entropy(torch.cat(logits), torch.cat([task.labels for task in tasks]))
        return loss, score(LearnedMethod(network), eval_tasks, [WHOLE_WALK]).metrics()

    loss_before, _ = measure()
    schedule = Schedule(steps=200, validations=0)
    fit(
        network.train(),
        lambda step: network.losses(*task_for(network, small_episodes, step)),
        dict,
        schedule,
        0,
        tmp_path,
        name,
    )
    loss, metrics = measure()
    assert loss < 0.9 * loss_before
    assert metrics["recognition"]["mean"] > 0.4  # chance is 1 in 6
    if name in LIVE:
        assert metrics["seen_accuracy"]["mean"] > 0.98
        assert metrics["unseen_accuracy"]["mean"] > 0.8


def test_finetune_learns_within_a_task(eval_tasks):
    assert score(LearnedMethod(untrained("finetune")), eval_tasks).metrics()["recognition"]["mean"] > 0.25


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize("name", LEARNERS)
def test_a_query_does_not_depend_on_the_others(name, encoder, eval_tasks):
    method, task = LearnedMethod(untrained(name, encoder=encoder).eval()), eval_tasks[0]
    few = replace(task, queries=[task.queries[0].take(np.array([0, 1]))], labels=task.labels[:2])
    together, _, alone = method.predict([task, eval_tasks[1], few], [], False).scores
    np.testing.assert_allclose(together[:2], alone, rtol=1e-4, atol=1e-4)
    assert np.ptp(together, axis=1).max() > 1e-3


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize("name", LIVE)
def test_step_by_step_equals_batched_whatever_the_lengths(name, encoder, small_episodes):
    network = untrained(name, encoder=encoder)
    support = task_for(network, small_episodes, config=replace(SMALL_TASKS, stages=5))[0].support
    assert len(set(support.item.bincount().tolist())) > 1
    torch.testing.assert_close(
        network.learner.unroll(support), LiveLearner.unroll(network.learner, support), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("name", ["poem", "gru"])
def test_the_live_mapper_equals_what_is_trained(name, eval_tasks):
    method, task = LearnedMethod(untrained(name).eval()), eval_tasks[0]
    batched = method.network.learner.predict(method.infer(task), method.queries(task))
    np.testing.assert_allclose(method.predict([task], [], False).scores[0], batched.detach(), rtol=1e-4, atol=1e-4)


def test_the_gru_equals_torchs_own_on_a_padded_batch(small_episodes):
    network = untrained("gru", encoder="appended")
    learner, support = network.learner, task_for(network, small_episodes)[0].support
    lengths = support.item.bincount()
    embeddings = learner.encoder(support.views).mean.global_.split(lengths.tolist())
    outputs, _ = learner.global_.gru(torch.nn.utils.rnn.pad_sequence(list(embeddings), padding_value=9.0))
    torch.testing.assert_close(learner.infer(support).global_[:, :-1], outputs[lengths - 1, range(len(lengths))])


@pytest.fixture
def prototypes(small_episodes):
    """The paper's ProtoNet in float64, a task, its queries' embeddings, and class means worked out here."""
    network = untrained("protonet", preset="paper", width=4, appended_channels=5)
    task, protonet = task_for(network, small_episodes)[0], network.learner.double()
    support, queries = (protonet.encoder(views).mean.global_ for views in (task.support.views, task.queries))
    means = torch.stack([support[task.support.item == way].mean(dim=0) for way in range(task.support.ways)])
    return protonet, task, queries, means


def test_poem_with_unit_precisions_and_no_prior_is_protonet(prototypes):
    """Appendix A.4: the same distances, scaled and offset by V / (V + 1) for an item of V views."""
    protonet, task, queries, _ = prototypes
    poem = PaperPoem(protonet.encoder)  # whose precisions are all 1
    views = task.support.item.bincount().double()
    factor = views / (views + 1)
    distances = -protonet.predict(protonet.infer(task.support), task.queries)
    expected = -factor / 2 * distances + queries.shape[1] / 2 * factor.log()
    found = poem.predict(poem.infer(task.support), task.queries)
    torch.testing.assert_close(found.log_softmax(dim=1), expected.log_softmax(dim=1))


def test_protonet_on_half_the_distance_is_a_linear_classifier(prototypes):
    """ML-PIP's equations 7 and 8."""
    protonet, task, queries, means = prototypes
    linear = queries @ means.T - means.square().sum(dim=1) / 2
    halved = protonet.predict(protonet.infer(task.support), task.queries) / 2
    torch.testing.assert_close(halved.log_softmax(dim=1), linear.log_softmax(dim=1))


@pytest.mark.parametrize(("name", "exact"), [("maml", True), ("maml-first-order", False)])
def test_mamls_outer_gradient_matches_finite_differences(name, exact, small_episodes):
    network = untrained(name)
    task, maml = task_for(network, small_episodes)[0], network.learner.double()
    support, queries = (replace(views, poses=views.poses.double()) for views in (task.support.views, task.queries))
    task = replace(task, support=replace(task.support, views=support), queries=queries)
    parameters, generator = list(maml.parameters()), torch.Generator().manual_seed(0)
    start = torch.nn.utils.parameters_to_vector(parameters).detach()
    direction = torch.randn(start.shape, generator=generator, dtype=start.dtype)

    def loss(at):
        torch.nn.utils.vector_to_parameters(at, parameters)
        return maml.loss(maml.infer(task.support), task)

    slope = (
        torch.nn.utils.parameters_to_vector([g.contiguous() for g in torch.autograd.grad(loss(start), parameters)])
        @ direction
    )
    difference = (loss(start + 1e-6 * direction) - loss(start - 1e-6 * direction)) / 2e-6
    assert (slope.item() == pytest.approx(difference.item(), rel=1e-4)) == exact


def test_versas_local_reparameterisation_equals_sampling_the_weights(small_episodes):
    network = untrained("versa")
    task, versa = task_for(network, small_episodes)[0], network.learner.requires_grad_(False)
    state, (mean, variance) = versa.infer(task.support), versa.weights(versa.infer(task.support))
    expected_mean, expected_variance = versa.logit_moments(state, task.queries)
    generator, samples = torch.Generator().manual_seed(0), []
    for _ in range(300):
        drawn = mean.map(lambda m, v: m + v.sqrt() * torch.randn(m.shape, generator=generator), variance)
        versa.weights = lambda state, drawn=drawn: (drawn, Parts(*map(torch.zeros_like, drawn)))
        samples.append(versa.logit_moments(state, task.queries)[0])
    standardised = (torch.stack(samples) - expected_mean) / expected_variance.sqrt()
    assert abs(standardised.mean()) < 0.05
    assert standardised.var().item() == pytest.approx(1, abs=0.06)


def test_versas_divergence_equals_torchs():
    mean, variance = torch.tensor([0.3, -2.0]), torch.tensor([0.1, 4.0])
    torch.testing.assert_close(
        kl_from_unit(mean, variance), kl_divergence(Normal(mean, variance.sqrt()), Normal(0, 1)).sum()
    )


def test_the_paper_preset_reads_stock_minigrids_pixels():
    backbone = untrained(preset="paper", width=4).learner.encoder.backbone
    env = RGBImgPartialObsWrapper(gym.make(SMALL))
    env.reset(seed=0)
    for action in (1, 2, 2, 0, 2):
        pixels = env.step(action)[0]["image"]
        patch = torch.from_numpy(Readings.from_views(env.unwrapped.gen_obs()["image"][None], None).patches).long()
        assert np.array_equal((backbone.pixels(patch)[0].permute(1, 2, 0) * 255).round(), pixels)


@pytest.mark.parametrize("name", [name for name, learner in LEARNERS.items() if not learner.draws_maps])
def test_the_others_say_why_they_draw_no_map(name):
    with pytest.raises(envmap.EnvmapError, match=f"{name} draws no map: its posterior is a classifier"):
        envmap.Mapper(untrained(name))
