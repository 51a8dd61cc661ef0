"""Fitting the probe by ridge regression, and choosing its share of the score."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, cg
from torch import Tensor

from rad.config import Settings
from rad.data.scores import Scores
from rad.evaluation.metrics import cllr
from rad.models.probe import Probe
from rad.training.examples import CachedExamples

# Never 0 or 1: dev is too small to prove either part useless, and the head carries retrieval.
_SHARES = (0.25, 0.5, 0.75)
_VALUES_AT_ONCE = 2**21
_SMALLEST_DEVIATION = 1e-4


class Fusion(NamedTuple):
    share: float
    gain: float
    scores: Scores
    """Of each dev example."""


def _blocks(examples: CachedExamples) -> Iterator[tuple[slice, Tensor]]:
    """The neurons' activity, a little at a time, so that memory does not grow with the data."""
    size = max(_VALUES_AT_ONCE // examples.store.activity(examples.rows[:1]).numel(), 1)
    for start in range(0, len(examples), size):
        part = slice(start, start + size)
        yield part, examples.store.activity(examples.rows[part]).float()


@torch.no_grad()
def fit_probe(examples: CachedExamples, settings: Settings) -> Probe:
    """Weighted ridge regression, by conjugate gradients."""
    count = len(examples)
    weight_B = torch.from_numpy(count * examples.shares(settings.train.balance)).float()
    target_B = torch.from_numpy(examples.is_bonafide[examples.owners]) * 2.0 - 1
    # About the weighted mean, with both classes weighing alike, no bias is needed.
    mean_A = torch.as_tensor(sum(weight_B[part] @ x for part, x in _blocks(examples))) / count
    squares_A = torch.as_tensor(sum((x - mean_A).square().sum(0) for _, x in _blocks(examples)))
    probe = Probe(neurons := len(mean_A))
    probe.mean_A.copy_(mean_A)
    probe.scale_A.copy_(1 / ((squares_A / count).sqrt() + _SMALLEST_DEVIATION))

    def normal_product(vector: np.ndarray) -> np.ndarray:
        vector_A = torch.from_numpy(vector).float()
        total_A = settings.probe.penalty * neurons * vector_A
        for part, activity_BA in _blocks(examples):
            standard_BA = probe.standardised(activity_BA)
            total_A += (weight_B[part] * (standard_BA @ vector_A)) @ standard_BA
        return total_A.double().numpy()

    pull_A = sum((weight_B * target_B)[p] @ probe.standardised(x) for p, x in _blocks(examples))
    operator = LinearOperator((neurons, neurons), normal_product, dtype=np.float64)
    solution, _ = cg(operator, np.asarray(pull_A, np.float64), rtol=1e-4, maxiter=300)
    probe.linear.weight.copy_(torch.from_numpy(solution))
    probe.linear.bias.zero_()
    return probe


@torch.no_grad()
def fuse(probe: Probe, dev: CachedExamples, head_scores: Scores) -> Fusion:
    """The mix of head and probe with the lowest calibrated loss on dev."""
    estimates = torch.cat([probe(activity_BA) for _, activity_BA in _blocks(dev)]).double().numpy()
    even_gain = (head_scores.std() or 1) / (estimates.std() or 1)
    gains = {share: float(even_gain * share / (1 - share)) for share in _SHARES}

    def loss(fusion: Fusion) -> float:
        return cllr(*dev.by_class(dev.calibration(fusion.scores)(fusion.scores)))

    return min((Fusion(s, g, head_scores + g * estimates) for s, g in gains.items()), key=loss)
