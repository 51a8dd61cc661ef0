"""A model's EER on several data sets, some of which may have only one class."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from rad.data.recordings import Recording
from rad.evaluation.metrics import eer
from rais.update.features import NO_CLIPS, Encoded
from rais.update.model import Model


def measure_sets(
    model: Model,
    encoded: Encoded,
    sets: Mapping[str, Sequence[Recording]],
    spare: pa.Table = NO_CLIPS,
) -> dict[str, float]:
    """A set that lacks a class borrows it from all the others, and from the `spare` clips."""
    readable = {name: kept for name in sets if (kept := encoded.readable(sets[name]))}
    examples = {name: encoded.examples(model, each) for name, each in readable.items()}
    scores = {name: each.by_class(model.scores(each)) for name, each in examples.items()}
    lenders = list(scores.values())
    if len(spare):
        kept_clips = encoded.examples(model, [], spare)
        lenders.append(kept_clips.by_class(model.scores(kept_clips)))
    pooled = [np.concatenate(each) for each in zip(*lenders, strict=True)]
    return {
        name: eer(*(own if len(own) else lent for own, lent in zip(pair, pooled, strict=True)))
        for name, pair in scores.items()
    }
