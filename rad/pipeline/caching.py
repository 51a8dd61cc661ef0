"""Features that are computed once, and then read by every epoch and variant."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rad.config import ComputeSettings, RetrievalSettings
from rad.data.recordings import Recording, Skipped
from rad.knowledge.base import KnowledgeBase
from rad.knowledge.changes import match_stored
from rad.knowledge.store import FeatureStore
from rad.models.features import Recipe
from rad.pipeline.encoding import update_store
from rad.storage import owning
from rad.training.examples import CachedExamples

_QUERIES_AT_ONCE = 4096


def cache_features(
    recordings: Sequence[Recording], recipe: Recipe, parent: Path, compute: ComputeSettings
) -> tuple[FeatureStore, list[Skipped]]:
    folder = parent / f"segments-{recipe.fingerprint[:16]}"
    with owning(folder, FeatureStore.kind):
        distinct = list({each.origin: each for each in recordings}.values())
        store, _, skipped = update_store(
            FeatureStore.open_or_create(folder, recipe), distinct, compute
        )
    return store, skipped


def cached_examples(
    store: FeatureStore,
    recordings: Sequence[Recording],
    knowledge: KnowledgeBase | None,
    retrieval: RetrievalSettings,
) -> CachedExamples:
    rows_of = match_stored(store, recordings, only_unchanged=False)
    groups = [rows_of[recording.origin] for recording in recordings]
    rows = np.concatenate(groups)
    owners = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    hits = {}
    if knowledge:
        found = [
            knowledge.retrieve(store.embeddings(part), store.segments.take(part), retrieval)
            for part in np.split(rows, range(_QUERIES_AT_ONCE, len(rows), _QUERIES_AT_ONCE))
        ]
        hits = {label: np.concatenate([each[label] for each in found]) for label in found[0]}
    channels = store.segments["channel"].to_numpy()[rows]
    return CachedExamples(recordings, owners, channels, store, rows, knowledge, hits)
