"""What each auxiliary label holds."""

from collections import Counter
from typing import Any

import pyarrow as pa

from rad.data.batches import FACTS
from rais.selection.policies import NO_LABEL

GROUPINGS = ("attack", "speaker", "domain")


def describe_labels(labelled: pa.Table) -> list[dict[str, Any]]:
    """Largest first, each with its counts of attacks, speakers and domains, and its best clip."""
    columns = [*FACTS, "path", "channel", "start", "end", "aux_label"]
    by_label: dict[int, list[dict[str, Any]]] = {}
    for clip in labelled.sort_by([("importance", "descending")]).select(columns).to_pylist():
        by_label.setdefault(clip.pop("aux_label"), []).append(clip)
    by_label.pop(NO_LABEL, None)
    return [
        {
            "number": number,
            "clips": len(clips),
            "example": clips[0],
            **{x: Counter(each[x] for each in clips if each[x]).most_common() for x in GROUPINGS},
        }
        for number, clips in sorted(by_label.items(), key=lambda item: -len(item[1]))
    ]
