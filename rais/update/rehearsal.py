"""Epochs in which every new example is joined by one from the buffer."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from rad.knowledge.store import Rows
from rad.training.examples import Draw, Examples, Labelled


class Rehearsal(Examples):
    def __init__(self, source: Examples, buffered: int) -> None:
        """The last `buffered` recordings of `source` are the buffer's."""
        super().__init__(source.recordings, source.owners, source.channels)
        self.source = source
        self.fresh = int(np.searchsorted(self.owners, len(self.recordings) - buffered))

    @property
    def per_epoch(self) -> int:
        return 2 * self.fresh

    def load(self, parts: Sequence[Rows], device: torch.device) -> Iterator[tuple[Any, ...]]:
        return self.source.load(parts, device)

    def draw(self, rng: np.random.Generator, balance: Sequence[str]) -> Draw:
        new, old = (
            Labelled(self.recordings, self.owners[part], self.channels[part])
            for part in (slice(self.fresh), slice(self.fresh, None))
        )
        rounds = [old.draw(rng, balance) for _ in range(math.ceil(len(new) / len(old)))]
        again = Draw._make(np.concatenate(x)[: len(new)] for x in zip(*rounds, strict=True))
        again = again._replace(rows=again.rows + len(new), replayed=~again.replayed)
        pairs: Iterator[Any] = zip(new.draw(rng, balance), again, strict=True)
        return Draw._make(np.stack(pair, axis=1).ravel() for pair in pairs)
