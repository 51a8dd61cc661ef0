"""RAD-MFA's training rate, beside encoding every neighbour separately, as published.

Both sides use the same batches, neighbours and cached features of DATA, on a Ray Train worker.
The second epoch is timed, since the first also pays for mapping the features into memory.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

import rad
from rad.constants import BONAFIDE
from rad.distributed.training import train_on_cluster
from rad.knowledge.base import KnowledgeBase
from rad.knowledge.store import Rows
from rad.models.head import Neighbours
from rad.pipeline.caching import cache_features, cached_examples
from rad.pipeline.encoding import choose_recipe
from rad.pipeline.labelled import Split
from rad.training.examples import CachedExamples
from rad.training.loop import Run
from rad.training.stages import HeadLearner


class Unshared(KnowledgeBase):
    def neighbours(self, rows_BKL: Rows) -> Neighbours:
        each = [self.short(rows_BKL[..., n].ravel(), n) for n in range(self.manifest.layers)]
        slots_BKL = torch.arange(len(each[0])).view(*rows_BKL.shape[:2], 1).expand(rows_BKL.shape)
        return Neighbours(each, slots_BKL, torch.from_numpy(rows_BKL[..., 0] >= 0))


def epoch_seconds(settings: rad.Settings, examples: CachedExamples, dev: CachedExamples) -> float:
    with tempfile.TemporaryDirectory() as folder:
        build = partial(HeadLearner, settings, examples, None)
        run = Run(build, examples, dev, settings.train, 0, Path(folder))
        return train_on_cluster(run, settings.compute).history[-1].seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("kb", type=Path)
    parser.add_argument("--cache", type=Path, default=Path("runs/cache"))
    options = parser.parse_args()
    settings = rad.Settings().changed(train={"epochs": 2})
    knowledge, recordings = KnowledgeBase.open(options.kb), Split.read(options.data).recordings
    recipe = choose_recipe(settings, knowledge)
    store, _ = cache_features(recordings, recipe, options.cache.resolve(), settings.compute)

    def seconds(base: KnowledgeBase, precision: str) -> float:
        examples, dev = (
            cached_examples(store, part, base, settings.retrieval)
            for part in (recordings, recordings[:32])
        )
        return epoch_seconds(settings.changed(compute={"precision": precision}), examples, dev)

    hits_BKL = cached_examples(store, recordings, knowledge, settings.retrieval).hits[BONAFIDE]
    distinct = len(np.unique(hits_BKL[:32, :, -1])) / hits_BKL[:32, :, -1].size
    print(f"{distinct:.0%} of a batch's neighbours in the last layer are distinct")
    ours, fp32 = seconds(knowledge, "auto"), seconds(knowledge, "fp32")
    separate = seconds(Unshared.open(options.kb), "fp32")
    print(f"every neighbour separately, fp32: {separate:.1f} s")
    print(f"shared neighbours, fp32: {fp32:.1f} s ({separate / fp32:.2f}x)")
    print(f"rad-rais: {ours:.1f} s ({separate / ours:.2f}x)")


if __name__ == "__main__":
    main()
