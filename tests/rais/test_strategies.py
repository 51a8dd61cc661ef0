import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from rad.config import ComputeSettings, RetrievalSettings, Settings
from rad.distributed.training import train_on_cluster
from rad.training.checkpoints import Checkpoint, weights_under
from rad.training.examples import Draw
from rad.training.learner import Step
from rad.training.loop import fit
from rais.strategies import choose_strategy
from rais.strategies.projected import extend_projector
from rais.update.rehearsal import Rehearsal
from rais.update.students import Guided, HeadStudent
from tests.runs import make_model, make_run

CPU = torch.device("cpu")


@pytest.fixture
def run(tmp_path):
    return make_run(tmp_path, count=40)


def guided(run, name, state=None, **rais):
    """A learner under a strategy that has consolidated on the dev examples."""
    settings = Settings().changed(rais={"strategy": name, **rais}, compute={"precision": "fp32"})
    model, strategy = make_model(RetrievalSettings(top_k=3)), choose_strategy(settings.rais)
    if state is None:
        batches = batches_of(run.dev, strategy.batch_size_to_consolidate or 1)
        state = strategy.consolidate(HeadStudent(model, settings, CPU), batches, {})
    return partial(Guided, HeadStudent, model, state, settings)


def batches_of(examples, size):
    parts = np.split(examples.owners, range(size, len(examples), size))
    labels = (torch.tensor(examples.is_bonafide[part]).float() for part in parts)
    return zip(examples.load(parts, CPU), labels, strict=True)


def step_of(examples, rows, replayed=None):
    rows, replayed = np.array(rows), np.array(replayed or [False] * len(rows))
    batch = Draw(rows, examples.is_bonafide[rows], np.ones(len(rows)), replayed)
    (arguments,) = examples.load([rows], CPU)
    return Step(arguments, *torch.tensor(np.stack([batch.is_bonafide, replayed])).float(), batch)


def gradients(learner, step):
    learner.zero_grad()
    learner.losses(learner(*step.arguments), step).mean().backward()
    learner.before_update(step.batch)
    return {name: each.grad.clone() for name, each in learner.student.named_parameters()}


def test_naive_is_the_detectors_own_loss(run):
    learner, step = guided(run, "naive")(CPU), step_of(run.train, range(8))
    judged = learner(*step.arguments)
    sign = 2 * step.is_bonafide_B - 1
    expected = -(sign * judged.head_B).sigmoid().log() + (judged.probe_B - sign) ** 2
    torch.testing.assert_close(learner.losses(judged, step), expected)


@pytest.mark.parametrize("balance", [[], ["domain"]])
def test_replay_joins_every_batch_with_as_many_from_the_buffer(run, balance):
    drawn = Rehearsal(run.train, 8).draw(np.random.default_rng(0), balance)
    assert drawn.replayed.tolist() == [False, True] * 32
    assert ((drawn.rows >= 32) == drawn.replayed).all()
    assert (drawn.is_bonafide == run.train.is_bonafide[drawn.rows]).all()
    for half in (drawn.replayed, ~drawn.replayed):
        assert drawn.weights[half & drawn.is_bonafide].sum() == pytest.approx(16)
        assert drawn.weights[half].sum() == pytest.approx(32)


@pytest.mark.parametrize("rows", [[1, 2, 0, 3], [0, 1, 4, 3]])
def test_er_ace_is_cross_entropy_over_the_classes_of_the_new_clips(run, rows):
    learner = guided(run, "er-ace-herding")(CPU)
    step = step_of(run.train, rows, [False, False, True, True])
    judged, labels = learner(*step.arguments)._replace(probe_B=None), step.is_bonafide_B.long()
    logits = torch.nn.functional.pad(judged.head_B[:, None], (1, 0))
    logits[:2, [c for c in (0, 1) if c not in labels[:2]]] = -torch.inf
    expected = torch.nn.functional.cross_entropy(logits, labels, reduction="none")
    torch.testing.assert_close(learner.losses(judged, step), expected)


@pytest.mark.parametrize("strategy", ["ewc", "rais-ewc"])
def test_ewc_adds_the_gradient_of_its_fisher_weighted_penalty(run, strategy):
    ewc, naive = guided(run, strategy, ewc_weight=3)(CPU), guided(run, "naive")(CPU)
    each_clip = [gradients(naive, step_of(run.dev, [row])) for row in range(len(run.dev))]
    for learner in (ewc, naive):
        for weight in learner.parameters():
            weight.data += 0.01
    step = step_of(run.train, range(8))
    guarded, free = gradients(ewc, step), gradients(naive, step)
    for name in free:
        fisher = torch.stack([each[name] for each in each_clip]).square().mean(dim=0)
        torch.testing.assert_close(guarded[name], free[name] + 3 * fisher * 0.01)

    once = ewc.strategy.consolidate(ewc.student, batches_of(run.dev, 1), {})
    twice = ewc.strategy.consolidate(ewc.student, batches_of(run.dev, 1), once)
    torch.testing.assert_close(twice, {name: 2 * each for name, each in once.items()})


def test_lwf_holds_the_scores_near_the_last_models(run, tmp_path):
    def drift(name):
        build = guided(run, name, distillation=30, learning_rate=0.01, probe_rate=0.2)
        fit(replace(run, build=build, folder=tmp_path / name), CPU)
        learner, step = build(CPU), step_of(run.train, range(40))
        before = learner(*step.arguments).score_B
        learner.load_state_dict(Checkpoint.read(tmp_path / name).model)
        return torch.dist(before, learner(*step.arguments).score_B)

    assert drift("lwf") < 0.2 * drift("naive")
    step = step_of(run.train, range(8))
    unmoved = (gradients(guided(run, name)(CPU), step) for name in ("lwf", "naive"))
    torch.testing.assert_close(*unmoved)


def dense_projector(inputs):
    projector = torch.eye(inputs.shape[1])
    for x in inputs:
        k = projector @ x
        projector = projector - torch.outer(k, k) / (1 + x @ k)
    return projector


def test_the_projector_is_the_published_recursion_and_spares_earlier_inputs():
    torch.manual_seed(0)
    inputs, basis = 10 * torch.randn(5, 12), torch.empty(12, 0)
    for x in inputs:
        basis = extend_projector(basis, x)
    torch.testing.assert_close(torch.eye(12) - basis @ basis.T, dense_projector(inputs))
    assert (inputs - inputs @ basis @ basis.T).norm() < 0.01 * inputs.norm()


@pytest.mark.parametrize("name", ["rawm", "rwm"])
@pytest.mark.parametrize("rows", [[0, 1, 2, 3], [0, 4, 8, 1]])
def test_projected_strategies_multiply_the_gradient_as_published(run, name, rows):
    learner, naive = guided(run, name, leeway=0.3)(CPU), guided(run, "naive")(CPU)
    means = [naive(*x).summary_BD.mean(dim=0).detach() for x, _ in batches_of(run.dev, 16)]
    p = dense_projector(torch.stack(means))
    q, bonafide = torch.eye(len(p)) - p, sum(row % 4 == 0 for row in rows)
    beta = {
        "rawm": (bonafide + 1) / (4 - bonafide + 1),
        "rwm": math.tan(math.pi / 4 + (bonafide - (4 - bonafide)) * math.asin(1 / 4) / 2),
    }[name]
    step, weight = step_of(run.train, rows), "head.classifier.weight"
    expected = gradients(naive, step)[weight] @ (p / p.norm() + 0.3 * beta * q / q.norm())
    torch.testing.assert_close(gradients(learner, step)[weight], expected)


def test_rwms_attention_learns(run):
    fit(replace(run, build=guided(run, "rwm")), CPU)
    assert weights_under("strategy.", Checkpoint.read(run.folder).model)["attention_D"].any()


@pytest.mark.ray
@pytest.mark.skipif(torch.cuda.device_count() == 1, reason="needs two GPUs, or none")
def test_two_workers_rehearse_and_project_as_one_does(run, tmp_path):
    run = replace(run, build=guided(run, "rawm"), train=Rehearsal(run.train, 9))
    fit(replace(run, folder=tmp_path / "alone"), CPU)
    together = train_on_cluster(run, ComputeSettings(trainers=2))
    alone = Checkpoint.read(tmp_path / "alone")
    torch.testing.assert_close(together[1:], alone[1:], atol=1e-4, rtol=1e-3)
