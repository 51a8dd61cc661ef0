"""What a strategy may do, and the three that do the least."""

from collections.abc import Iterator
from typing import Any, Literal

from torch import Tensor, nn

from rad.config import RaisSettings
from rad.errors import InputError
from rad.models.head import Judgement
from rad.training.checkpoints import Weights
from rad.training.examples import Draw
from rad.training.learner import Learner, Step
from rais.selection.policies import Policy

Batches = Iterator[tuple[tuple[Any, ...], Tensor]]
"""A detector's arguments, and which of those examples are bona fide."""


class Strategy(nn.Module):
    """Naive: learn the new clips, and guard nothing. Its own parameters learn with the head's."""

    trains: Literal["onward", "never", "afresh"] = "onward"
    """On a new experience: from the last model, not at all, or anew on all the data so far."""
    policy: Policy | None = None
    """How the buffer is filled, if there is one."""
    batch_size_to_consolidate = 0
    """Zero if it has no state to `consolidate`."""

    def __init__(self, settings: RaisSettings) -> None:
        super().__init__()
        self.settings = settings

    def check_room(self, experiences: int) -> None:
        if self.policy and self.settings.buffer_size < experiences:
            raise InputError(
                f"A buffer of {self.settings.buffer_size} cannot hold {experiences} experiences. "
                "Raise rais.buffer_size."
            )

    def begin(self, detector: Learner, state: Weights) -> None:
        """Before an experience. `state` is what `consolidate` returned after the last one."""

    def losses(self, errors_B: Tensor, judgement: Judgement, step: Step) -> Tensor:
        return errors_B

    def adjust(self, detector: Learner, batch: Draw) -> None:
        """Change the gradients, alike on every worker."""

    def consolidate(self, detector: Learner, batches: Batches, state: Weights) -> Weights:
        """After an experience: the entries of `state` that a sample of its clips changes."""
        return {}


class FirstOnly(Strategy):
    trains = "never"


class Joint(Strategy):
    trains = "afresh"
