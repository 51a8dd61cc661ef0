"""The models that the loop trains."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rad.config import FinetuneSettings, HeadSettings, Settings
from rad.constants import SPOOF
from rad.models.features import Backbone, Recipe
from rad.models.head import Head, Judgement, Neighbours
from rad.models.kernels import choose_precision
from rad.training.audio import AudioExamples
from rad.training.checkpoints import Weights
from rad.training.examples import CachedExamples
from rad.training.loop import Learner

_SEGMENTS_FOR_STATISTICS = 128
# A tuned head already fits the training data, and full steps would only shake it.
_WARM_RATE = 0.1


def build_head(
    layers: int, width: int, settings: HeadSettings, databases: tuple[str, ...], neurons: int = 0
) -> Head:
    return Head(
        layers,
        width,
        settings.attention_width,
        databases,
        settings.use_query,
        settings.dropout,
        neurons,
    )


def _some_rows(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count)[:_SEGMENTS_FOR_STATISTICS]


class HeadLearner(Learner):
    """MFA or RAD-MFA, on cached features."""

    def __init__(
        self,
        settings: Settings,
        examples: CachedExamples,
        start: Weights | None,
        device: torch.device,
    ) -> None:
        super().__init__()
        stored = examples.store.manifest
        self.settings = settings
        self.dtype = choose_precision(settings.compute.precision, device)
        self.head = build_head(stored.layers, stored.width, settings.head, tuple(examples.hits))
        self.contrast_weight = settings.head.contrastive if SPOOF in examples.hits else 0
        self.rate = settings.train.learning_rate
        if start:
            self.rate *= _WARM_RATE if self.head.use_query else 1
            self.head.start_from(start)
        elif settings.head.standardise:
            rows = examples.rows[_some_rows(len(examples))]
            self.head.mfa.standardise_to(examples.store.short(rows))

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(self.parameters()), "lr": self.rate}]

    def forward(
        self, short_BLTF: Tensor, neighbours: Mapping[str, Neighbours], activity_BA: Tensor
    ) -> Judgement:
        if self.training and (share := self.settings.head.neighbour_dropout):
            neighbours = {label: each.thinned(share) for label, each in neighbours.items()}
        dtype = self.dtype if self.training else torch.float32
        return self.head(short_BLTF, neighbours, activity_BA, dtype)


class EncoderLearner(Learner):
    """Encoder, speedup and MFA, end to end."""

    def __init__(
        self, settings: Settings, recipe: Recipe, examples: AudioExamples, device: torch.device
    ) -> None:
        super().__init__()
        self.settings: FinetuneSettings = settings.finetune
        self.dtype = choose_precision(settings.compute.precision, device)
        self.backbone = Backbone(recipe).to(device)
        self.head = build_head(recipe.layers, recipe.width, settings.head, ()).to(device)
        (encoder,) = self.backbone.encoders
        encoder.fp32_layers = self.backbone.find_fragile_layers()[0]
        encoder.checkpointing = self.settings.checkpointing
        encoder.hold_still(self.settings.freeze_front_end, self.settings.freeze_layers)
        if settings.head.standardise:
            rows = _some_rows(len(examples))
            parts = np.array_split(rows, -(-len(rows) // 8))
            with torch.no_grad():
                shorts = [self._short(*each) for each in examples.load(parts, device)]
            self.head.mfa.standardise_to(torch.cat(shorts))

    def parameter_groups(self) -> list[dict[str, Any]]:
        tuned = [each for each in self.backbone.parameters() if each.requires_grad]
        return [
            {"params": list(self.head.parameters()), "lr": self.settings.learning_rate},
            {"params": tuned, "lr": self.settings.encoder_learning_rate},
        ]

    def forward(self, wave_BS: Tensor) -> Judgement:
        return self.head(self._short(wave_BS), {})

    def _short(self, wave_BS: Tensor) -> Tensor:
        return self.backbone(wave_BS, self.dtype).short_BLTF
