"""Ray tasks: independent runs side by side, each on one GPU or a share of the cores."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import ray
import torch

from rad.config import ComputeSettings
from rad.distributed.cluster import WORKER_ENVIRONMENT, connect
from rad.errors import InputError

Item = TypeVar("Item")

_RETRIES = 3


def run_each(
    compute: ComputeSettings, function: Callable[[Item], None], items: Sequence[Item]
) -> Iterator[Item]:
    """Yields each item as its run ends. A crashed run is started again, so it must resume."""
    if not compute.ray:
        for item in items:
            function(item)
            yield item
    elif items:
        nodes = connect(compute.address)
        fair_share = sum(node.cores for node in nodes) // len(items)
        gpus = min(sum(node.gpus for node in nodes), 1)
        threads = 2 if gpus else min(max(fair_share, 1), min(nodes).cores)
        task = ray.remote(_run).options(
            num_cpus=0 if gpus else threads,
            num_gpus=gpus,
            max_retries=_RETRIES,
            runtime_env={"env_vars": WORKER_ENVIRONMENT},
        )
        running = {task.remote(function, item, threads): item for item in items}
        try:
            while running:
                (ended,), _ = ray.wait(list(running))
                if refusal := ray.get(ended):
                    raise refusal
                yield running.pop(ended)
        finally:
            for each in running:
                ray.cancel(each, force=True)


def _run(function: Callable[[Item], None], item: Item, threads: int) -> InputError | None:
    torch.set_num_threads(threads)
    try:
        function(item)
    except InputError as error:
        return error
    return None
