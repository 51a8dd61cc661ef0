"""The auxiliary label generator (AAGM). Here K is the number of auxiliary labels."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rais.selection.sampling import Flags

_HIDDEN_WIDTH = 128
_STEPS, _BATCH_SIZE, _RATE = 200, 64, 1e-3
_CLIPS_AT_ONCE = 4096


class Labelling(NamedTuple):
    free_BK: Tensor
    """p_aux: the softmax over all labels."""
    log_masked_BK: Tensor
    """The log of p_mask: the softmax over the first half for a spoof, else over the second."""


class LabelGenerator(nn.Module):
    def __init__(self, width: int, labels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(width, _HIDDEN_WIDTH), nn.ReLU(), nn.Linear(_HIDDEN_WIDTH, labels)
        )

    def forward(self, summary_BD: Tensor, is_spoof_B: Tensor) -> Labelling:
        logits_BK = self.layers(summary_BD.detach()).float()
        labels = logits_BK.shape[1]
        for_spoofs_K = torch.arange(labels, device=logits_BK.device) < labels // 2
        masked_BK = logits_BK.masked_fill(for_spoofs_K != is_spoof_B[:, None], -torch.inf)
        return Labelling(logits_BK.softmax(dim=1), masked_BK.log_softmax(dim=1))


def agreement_loss(labelling: Labelling) -> Tensor:
    return nn.functional.mse_loss(labelling.log_masked_BK.exp(), labelling.free_BK)


def diversity_loss(labelling: Labelling, is_spoof_B: Tensor) -> Tensor:
    """KL(uniform ‖ the mean of p_mask) / K, over each present class's half of the labels."""
    divergences = []
    halves = labelling.log_masked_BK.chunk(2, dim=1)
    for half_BK, members_B in zip(halves, (is_spoof_B, ~is_spoof_B), strict=True):
        if count := int(members_B.sum()):
            log_mean_K = half_BK[members_B].logsumexp(dim=0) - math.log(count)
            divergences.append(-log_mean_K.mean() - math.log(len(log_mean_K)))
    return torch.stack(divergences).mean() / labelling.free_BK.shape[1]


def generate_labels(
    summary_BD: NDArray[np.floating],
    is_spoof: Flags,
    labels: int,
    rng: np.random.Generator,
    diverse: bool = True,
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Train a generator on the clips. Returns each one's label, and p_mask of that label."""

    def batch(rows: np.ndarray | slice) -> tuple[Tensor, Tensor]:
        return torch.tensor(summary_BD[rows]).float(), torch.tensor(is_spoof[rows])

    torch.manual_seed(rng.integers(2**62))
    generator = LabelGenerator(summary_BD.shape[1], labels)
    optimizer = torch.optim.Adam(generator.parameters(), _RATE, fused=True)
    for rows in rng.integers(len(is_spoof), size=(_STEPS, _BATCH_SIZE)):
        some_BD, is_spoof_B = batch(rows)
        labelling = generator(some_BD, is_spoof_B)
        diversity = diversity_loss(labelling, is_spoof_B) if diverse else 0
        ((agreement_loss(labelling) + diversity) / 2).backward()
        optimizer.step()
        optimizer.zero_grad()

    with torch.no_grad():
        parts = (slice(at, at + _CLIPS_AT_ONCE) for at in range(0, len(is_spoof), _CLIPS_AT_ONCE))
        best = [generator(*batch(part)).log_masked_BK.max(dim=1) for part in parts]
    log_likeliest_B, label_B = map(torch.cat, zip(*best, strict=True))
    return label_B.numpy(), log_likeliest_B.exp().numpy()
