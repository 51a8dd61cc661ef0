import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.utils.class_weight import compute_sample_weight

from rad.config import Settings
from rad.training import probing
from tests.runs import make_run


@pytest.fixture
def run(tmp_path):
    return make_run(tmp_path)


@torch.no_grad()
def test_the_probe_is_class_weighted_ridge_regression(run, monkeypatch):
    monkeypatch.setattr(probing, "_VALUES_AT_ONCE", 100)
    probe = probing.fit_probe(run.train, Settings())
    seen, unseen = (each.store.activity(each.rows) for each in (run.train, run.dev))
    labels = 2 * run.train.is_bonafide - 1
    reference = Ridge(alpha=0.3 * seen.shape[1], fit_intercept=False)
    reference.fit(probe.standardised(seen), labels, compute_sample_weight("balanced", labels))
    np.testing.assert_allclose(
        probe(unseen), reference.predict(probe.standardised(unseen)), atol=1e-3
    )
    assert probe.standardised(seen).std(dim=0).numpy() == pytest.approx(1, abs=0.1)


@torch.no_grad()
def test_one_wild_neuron_cannot_decide_the_score(run):
    probe = probing.fit_probe(run.train, Settings())
    usual = run.dev.store.activity(run.dev.rows)
    wild = usual.index_fill(1, torch.tensor([20]), 60_000)
    assert (probe(wild) - probe(usual)).abs().max() < 1


def test_the_better_of_head_and_probe_gets_the_larger_share(run):
    probe = probing.fit_probe(run.train, Settings())
    useless = np.random.default_rng(0).normal(size=len(run.dev)) * 100
    perfect = run.dev.is_bonafide * 0.01
    assert probing.fuse(probe, run.dev, useless).share == 0.75
    assert probing.fuse(probe, run.dev, perfect).share == 0.25
