"""Strategies that penalise a change of the weights, or of the scores."""

import copy
from functools import partial
from itertools import islice

import torch
from torch import Tensor
from torch.nn import functional

from rad.models.head import Judgement
from rad.training.checkpoints import Weights
from rad.training.examples import Draw
from rad.training.learner import Learner, Step
from rais.strategies.base import Batches, Strategy

_FISHER_CLIPS = 128
_TEMPERATURE = 2


def _learning(detector: Learner) -> Weights:
    return {name: each for name, each in detector.named_parameters() if each.requires_grad}


class EWC(Strategy):
    """Elastic weight consolidation (Kirkpatrick et al., 2017), summed over experiences."""

    batch_size_to_consolidate = 1

    def begin(self, detector: Learner, state: Weights) -> None:
        self.anchors = {
            name: (weight.detach().clone(), state[name].to(weight.device))
            for name, weight in _learning(detector).items()
            if name in state
        }

    @torch.no_grad()
    def adjust(self, detector: Learner, batch: Draw) -> None:
        """Add the gradient of λ/2 · Σ Fisher · (weight − anchor)²."""
        for name, (anchor, fisher) in self.anchors.items():
            weight = detector.get_parameter(name)
            if weight.grad is not None:
                weight.grad.addcmul_(fisher, weight - anchor, value=self.settings.ewc_weight)

    def consolidate(self, detector: Learner, batches: Batches, state: Weights) -> Weights:
        """The empirical Fisher information: the mean square of each clip's own gradient."""
        weights, clips = _learning(detector), 0
        sums = [torch.zeros_like(each) for each in weights.values()]
        for arguments, is_bonafide_B in islice(batches, _FISHER_CLIPS):
            (error,), clips = detector.errors(detector(*arguments), is_bonafide_B), clips + 1
            gradients = torch.autograd.grad(error, list(weights.values()), materialize_grads=True)
            for total, gradient in zip(sums, gradients, strict=True):
                total.addcmul_(gradient, gradient)
        return {
            name: total.cpu() / clips + state.get(name, 0)
            for name, total in zip(weights, sums, strict=True)
        }


class LwF(Strategy):
    """Learning without forgetting (Li and Hoiem, 2016): distil the last model on the new clips."""

    def begin(self, detector: Learner, state: Weights) -> None:
        # Wrapped, so that it is neither trained nor saved as a part of this module.
        self.teacher = partial(copy.deepcopy(detector).eval().requires_grad_(False))

    def losses(self, errors_B: Tensor, judgement: Judgement, step: Step) -> Tensor:
        taught = self.teacher(*step.arguments)
        drift_B = _TEMPERATURE**2 * functional.binary_cross_entropy_with_logits(
            judgement.head_B / _TEMPERATURE,
            torch.sigmoid(taught.head_B / _TEMPERATURE),
            reduction="none",
        )
        if judgement.probe_B is not None:
            drift_B = drift_B + (judgement.probe_B - taught.probe_B).square()
        return errors_B + self.settings.distillation * drift_B
