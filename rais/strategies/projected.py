"""Strategies that turn each linear layer's gradient away from its earlier inputs.

The projector P = I − UUᵀ is held as U, with a column for each batch, and Q = UUᵀ.
"""

import math
from abc import ABC, abstractmethod
from functools import partial

import torch
from torch import Tensor, distributed, nn

from rad.models.head import Head, Judgement
from rad.training.checkpoints import Weights
from rad.training.examples import Draw
from rad.training.learner import Learner, Step
from rais.strategies.base import Batches, Strategy
from rais.strategies.regularised import LwF

_ALPHA = 1.0
# Keeps the tangent finite on a batch with one class.
_STEEPEST = 0.49 * math.pi


def extend_projector(basis_DU: Tensor, input_D: Tensor) -> Tensor:
    """P ← P − kkᵀ / (α + xᵀk), where k = Px."""
    k_D = input_D - basis_DU @ (input_D @ basis_DU)
    return torch.column_stack([basis_DU, k_D / (_ALPHA + (input_D @ k_D).clamp(min=0)).sqrt()])


class Projected(Strategy, ABC):
    batch_size_to_consolidate = 16

    @abstractmethod
    def beta(self, batch: Draw) -> float:
        """How much of the gradient may follow earlier inputs: more, the more is bona fide."""

    def begin(self, detector: Learner, state: Weights) -> None:
        super().begin(detector, state)
        self.projectors = {}
        for name, weight in detector.named_parameters():
            if name in state and weight.requires_grad:
                basis_DU = state[name].to(weight.device)
                q_norm = torch.linalg.norm(gram_UU := basis_DU.T @ basis_DU)
                p_norm = (len(basis_DU) - 2 * gram_UU.trace() + q_norm**2).clamp(min=1e-12).sqrt()
                self.projectors[name] = basis_DU, p_norm, q_norm.clamp(min=1e-12)

    @torch.no_grad()
    def adjust(self, detector: Learner, batch: Draw) -> None:
        """Multiply by P/‖P‖ + mβQ/‖Q‖."""
        leeway = self.settings.leeway * self.beta(batch)
        for name, (basis_DU, p_norm, q_norm) in self.projectors.items():
            if (gradient := detector.get_parameter(name).grad) is not None:
                along = gradient @ basis_DU @ basis_DU.T
                gradient.div_(p_norm).add_(along * (leeway / q_norm - 1 / p_norm))

    @torch.no_grad()
    def consolidate(self, detector: Learner, batches: Batches, state: Weights) -> Weights:
        bases: Weights = {}

        def note_input(name: str, layer: nn.Module, inputs: tuple[Tensor]) -> None:
            mean_D = inputs[0].flatten(0, -2).float().mean(dim=0).cpu()
            earlier_DU = bases.get(name, state.get(name, torch.empty(len(mean_D), 0)))
            bases[name] = extend_projector(earlier_DU, mean_D)

        hooks = [
            layer.register_forward_pre_hook(partial(note_input, f"{name}.weight"))
            for name, layer in detector.named_modules()
            if isinstance(layer, nn.Linear) and layer.weight.requires_grad
        ]
        for arguments, _ in batches:
            detector(*arguments)
        for hook in hooks:
            hook.remove()
        return bases


class RAWM(Projected, LwF):
    """Regularised adaptive weight modification (Zhang et al., ICML 2023). It distils too."""

    def beta(self, batch: Draw) -> float:
        return float((batch.is_bonafide.sum() + 1) / ((~batch.is_bonafide).sum() + 1))


class RWM(Projected):
    """Radian weight modification (Zhang et al., AAAI 2024): a learned attention sets β."""

    def begin(self, detector: Learner, state: Weights) -> None:
        super().begin(detector, state)
        head = next(each for each in detector.modules() if isinstance(each, Head))
        self.attention_D = nn.Parameter(torch.zeros_like(head.classifier.weight[0]))
        self.turns: list[Tensor] = []

    def losses(self, errors_B: Tensor, judgement: Judgement, step: Step) -> Tensor:
        logits_B = judgement.summary_BD.detach() @ self.attention_D / len(self.attention_D) ** 0.5
        attention_B = logits_B.softmax(dim=0)
        self.turns.append(attention_B.detach().arcsin() @ (step.is_bonafide_B - 0.5))
        return errors_B * attention_B * len(errors_B)

    def beta(self, batch: Draw) -> float:
        turn, self.turns = torch.stack(self.turns).mean(), []
        if distributed.is_initialized():
            distributed.all_reduce(turn)
            turn /= distributed.get_world_size()
        return math.tan(min(max(math.pi / 4 + turn.item(), 0), _STEEPEST))
