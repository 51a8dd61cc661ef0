"""Orders of clips, as pure functions over arrays. A buffer keeps the start of an order."""

import numpy as np
from numpy.typing import NDArray

Order = NDArray[np.int64]
Flags = NDArray[np.bool_]
Numbers = NDArray[np.number]


def round_robin(groups: Numbers | Flags, priority: Numbers) -> Order:
    """Each group's best in turn, then each one's second best. Better groups lead every round."""
    best_first = np.argsort(-priority, kind="stable")
    _, leads, members, sizes = np.unique(
        groups[best_first], return_index=True, return_inverse=True, return_counts=True
    )
    rounds = np.empty(len(members), np.int64)
    by_group = np.argsort(members, kind="stable")
    rounds[by_group] = np.arange(len(members)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return best_first[np.argsort(rounds * len(members) + leads[members])]


def mix_classes(order: Order, is_spoof: Flags, spoof_share: float) -> Order:
    """Keep each class's order, and give every prefix the ratio until a class runs out."""
    spoofed = is_spoof[order]
    due = np.where(
        spoofed,
        (spoofed.cumsum() - 0.5) / spoof_share,
        ((~spoofed).cumsum() - 0.5) / (1 - spoof_share),
    )
    return order[np.argsort(due, kind="stable")]


def informed_order(
    is_spoof: Flags, labels: Numbers, importance: Numbers, spoof_share: float
) -> Order:
    """Auxiliary-informed sampling (AIS). No label is in both classes."""
    return mix_classes(round_robin(labels, importance), is_spoof, spoof_share)


def herding_order(summary_BD: NDArray[np.floating], count: int) -> Order:
    """Each pick brings the mean direction of the picks closest to that of all."""
    unit_BD = summary_BD.astype(np.float32)
    unit_BD /= np.linalg.norm(unit_BD, axis=1, keepdims=True).clip(min=1e-12)
    lacking_D, picks = np.zeros(unit_BD.shape[1], np.float32), list[int]()
    mean_D = unit_BD.sum(axis=0) / max(len(unit_BD), 1)
    for _ in range(min(count, len(unit_BD))):
        lacking_D += mean_D
        fit_B = unit_BD @ lacking_D
        fit_B[picks] = -np.inf
        picks.append(int(fit_B.argmax()))
        lacking_D -= unit_BD[picks[-1]]
    return np.array(picks, np.int64)


def equal_shares(experiences: Numbers) -> Order:
    """The experiences take turns, each in its own order. A small one leaves its turns to others."""
    return round_robin(experiences, -np.arange(len(experiences)))
