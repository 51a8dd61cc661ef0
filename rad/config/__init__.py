"""Settings."""

from rad.config.loading import PRESETS, described_keys, load_settings
from rad.config.sections import (
    AugmentSettings,
    ComputeSettings,
    FinetuneSettings,
    HeadSettings,
    JobSettings,
    RaisSettings,
    RetrievalSettings,
    Section,
    Settings,
    SourceSettings,
    TrainSettings,
)

__all__ = [
    "PRESETS",
    "AugmentSettings",
    "ComputeSettings",
    "FinetuneSettings",
    "HeadSettings",
    "JobSettings",
    "RaisSettings",
    "RetrievalSettings",
    "Section",
    "Settings",
    "SourceSettings",
    "TrainSettings",
    "described_keys",
    "load_settings",
]
