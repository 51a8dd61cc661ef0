"""RAIS and its baselines, by name."""

from collections.abc import Callable
from functools import partial

from rad.config import RaisSettings
from rad.errors import InputError
from rais.selection.policies import ClassBalanced, Herding, Informed, Policy, Reservoir
from rais.strategies.base import FirstOnly, Joint, Strategy
from rais.strategies.projected import RAWM, RWM
from rais.strategies.regularised import EWC, LwF
from rais.strategies.replay import AnchoredReplay, AsymmetricReplay, Replay

_POLICIES = {"reservoir": Reservoir(), "balanced": ClassBalanced(), "herding": Herding()}

STRATEGIES: dict[str, Callable[[RaisSettings], Strategy]] = {
    "e0-only": FirstOnly,
    "naive": Strategy,
    "joint": Joint,
    "ewc": EWC,
    "lwf": LwF,
    "rawm": RAWM,
    "rwm": RWM,
    **{f"er-{name}": partial(Replay, policy) for name, policy in _POLICIES.items()},
    **{f"er-ace-{name}": partial(AsymmetricReplay, policy) for name, policy in _POLICIES.items()},
    "rais": partial(Replay, Informed()),
    "rais-ewc": partial(AnchoredReplay, Informed()),
    "rais-no-aagm": partial(Replay, Informed(labelled=False)),
    "rais-no-ais": partial(Replay, Policy()),
    "rais-no-diversity": partial(Replay, Informed(diverse=False)),
}


def choose_strategy(settings: RaisSettings) -> Strategy:
    if settings.strategy not in STRATEGIES:
        raise InputError(
            f"There is no strategy {settings.strategy}. Choose from {', '.join(STRATEGIES)}."
        )
    return STRATEGIES[settings.strategy](settings)
