"""Strategies that rehearse a buffer of earlier clips."""

import numpy as np
from torch import Tensor

from rad.config import RaisSettings
from rad.models.head import Judgement
from rad.training.learner import Step
from rais.selection.policies import Policy
from rais.strategies.base import Strategy
from rais.strategies.regularised import EWC


class Replay(Strategy):
    """Experience replay (ER). With auxiliary-informed sampling as its policy, it is RAIS."""

    def __init__(self, policy: Policy, settings: RaisSettings) -> None:
        super().__init__(settings)
        self.policy = policy


class AnchoredReplay(Replay, EWC):
    """Replay, with EWC's penalty for what a small buffer leaves out."""


class AsymmetricReplay(Replay):
    """ER-ACE (Caccia et al., 2022): new clips see only the logits of their batch's classes."""

    def losses(self, errors_B: Tensor, judgement: Judgement, step: Step) -> Tensor:
        # Of two classes, one logit alone has no loss.
        classes = np.unique(step.batch.is_bonafide[~step.batch.replayed])
        return errors_B if len(classes) == 2 else errors_B * step.replayed_B
