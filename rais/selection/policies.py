"""The ways to fill a buffer: rank an experience's clips, then choose among old and new."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rad.config import RaisSettings
from rais.selection.auxiliary import generate_labels
from rais.selection.sampling import (
    Flags,
    Numbers,
    Order,
    equal_shares,
    herding_order,
    informed_order,
    mix_classes,
    round_robin,
)

NO_LABEL = -1


class Seen(NamedTuple):
    """An experience's clips, as the detector that has learned them sees them."""

    is_spoof: Flags
    confidence: NDArray[np.floating]
    """The probability of the likelier class."""
    summary_BD: NDArray[np.floating]


class Ranking(NamedTuple):
    order: Order
    importance: NDArray[np.floating]
    labels: NDArray[np.int64]


class Held(NamedTuple):
    """The buffer's clips followed by the new ones, each experience in its ranked order."""

    experience: Numbers
    is_spoof: Flags
    importance: NDArray[np.floating]


class Policy:
    """Random clips, with equal shares for the experiences."""

    def rank(self, seen: Seen, settings: RaisSettings, rng: np.random.Generator) -> Ranking:
        luck = rng.random(len(seen.is_spoof))
        return Ranking(np.argsort(-luck), luck, np.full(len(luck), NO_LABEL))

    def prefer(self, held: Held, settings: RaisSettings) -> Order:
        return equal_shares(held.experience)

    def keep(self, held: Held, settings: RaisSettings) -> Order:
        return np.sort(self.prefer(held, settings)[: settings.buffer_size])


class Reservoir(Policy):
    """Every clip ever seen has the same chance: those that drew the highest numbers stay."""

    def prefer(self, held: Held, settings: RaisSettings) -> Order:
        return np.argsort(-held.importance)


class ClassBalanced(Policy):
    """A reservoir for each class, of equal size."""

    def rank(self, seen: Seen, settings: RaisSettings, rng: np.random.Generator) -> Ranking:
        ranking = super().rank(seen, settings, rng)
        return ranking._replace(order=round_robin(seen.is_spoof, ranking.importance))

    def prefer(self, held: Held, settings: RaisSettings) -> Order:
        return round_robin(held.is_spoof, held.importance)


class Herding(Policy):
    """In each experience and class, the clips whose mean stands best for all of them."""

    def rank(self, seen: Seen, settings: RaisSettings, rng: np.random.Generator) -> Ranking:
        classes = np.flatnonzero(seen.is_spoof), np.flatnonzero(~seen.is_spoof)
        herds = [x[herding_order(seen.summary_BD[x], settings.buffer_size)] for x in classes]
        order = mix_classes(np.concatenate(herds), seen.is_spoof, 0.5)
        return Ranking(order, seen.confidence, np.full(len(seen.is_spoof), NO_LABEL))


@dataclass(frozen=True)
class Informed(Policy):
    """RAIS: the most important clips of every auxiliary label."""

    labelled: bool = True
    diverse: bool = True

    def rank(self, seen: Seen, settings: RaisSettings, rng: np.random.Generator) -> Ranking:
        labels, importance = np.full(len(seen.is_spoof), NO_LABEL), seen.confidence
        if self.labelled:
            labels, likelihood = generate_labels(
                seen.summary_BD, seen.is_spoof, settings.aux_labels, rng, self.diverse
            )
            importance = (seen.confidence + likelihood) / 2
        order = informed_order(seen.is_spoof, labels, importance, settings.spoof_share)
        return Ranking(order, importance, labels)

    def prefer(self, held: Held, settings: RaisSettings) -> Order:
        if settings.shrink == "order":
            return super().prefer(held, settings)
        is_new = held.experience == held.experience.max(initial=0)
        places = np.arange(len(is_new))
        return round_robin(held.experience, np.where(is_new, -places, held.importance))


def keep_for_dev(held: Held, size: int) -> Order:
    """Half for each class, and within a class equal shares for the experiences."""
    order = equal_shares(2 * held.experience + held.is_spoof)
    return np.sort(mix_classes(order, held.is_spoof, 0.5)[:size])
