"""A linear probe of the encoder's feed-forward neurons."""

import torch
from torch import Tensor, nn

# A neuron that hardly fires in training can stray by hundreds of deviations on other audio.
_LIMIT = 3


class Probe(nn.Module):
    """Estimates +1 for bona fide and −1 for a spoof from each neuron's mean output."""

    mean_A: Tensor
    scale_A: Tensor
    gain: Tensor
    """What the estimate is multiplied by when it joins the head's log odds."""

    def __init__(self, neurons: int) -> None:
        super().__init__()
        self.register_buffer("mean_A", torch.zeros(neurons))
        self.register_buffer("scale_A", torch.ones(neurons))
        self.register_buffer("gain", torch.ones(()))
        self.linear = nn.Linear(neurons, 1)

    def standardised(self, activity_BA: Tensor) -> Tensor:
        return (activity_BA - self.mean_A).mul_(self.scale_A).clamp_(-_LIMIT, _LIMIT)

    def forward(self, activity_BA: Tensor) -> Tensor:
        return self.linear(self.standardised(activity_BA))[:, 0]
