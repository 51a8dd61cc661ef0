"""Results as rows of text, for the terminal and the report."""

from collections.abc import Mapping
from typing import Any

from rad.cli.tables import print_table, with_spread

COMPARISON = [
    "Strategy",
    "Average EER",
    "Forgetting",
    "× joint (95%)",
    "Dev EER",
    "Update s",
    "Memory MB",
]


def comparison_cells(row: Mapping[str, Any]) -> list[str]:
    versus, ratio = row["versus_joint"], "-"
    if versus:
        ratio = f"{versus['ratio']:.2f}"
        ratio += "" if versus["low"] is None else f" ({versus['low']:.2f} to {versus['high']:.2f})"
    return [
        row["strategy"],
        with_spread(row, "eer"),
        with_spread(row, "forgetting"),
        ratio,
        with_spread(row, "dev_eer"),
        f"{row['update_seconds']:.1f}",
        f"{row['memory_bytes'] / 1e6:.0f}",
    ]


def print_comparison(facts: Mapping[str, Any]) -> None:
    names = facts["experiences"]
    matrices = (
        [row["strategy"], name, *(f"{eer:.1%}" for eer in eers)]
        for row in facts["rows"]
        for name, eers in zip(names, row["matrix"], strict=True)
    )
    print_table(["Strategy", "EER after", *names], matrices, texts=2)
    print_table(COMPARISON, map(comparison_cells, facts["rows"]))


def print_update(facts: Mapping[str, Any]) -> None:
    rows = (
        [x["dev"], f"{x['eer_before']:.2%}", f"{x['eer_after']:.2%}"] for x in facts["dev_sets"]
    )
    print_table(["Dev data", "EER before", "EER after"], rows)


def print_buffer(facts: Mapping[str, Any]) -> None:
    texts = ["use", "id", "label", "speaker", "attack"]
    rows = (
        [
            *(clip[name] for name in texts),
            str(clip["experience"]),
            f"{clip['start']:.1f}",
            "-" if clip["aux_label"] is None else str(clip["aux_label"]),
        ]
        for clip in facts["clips"]
    )
    print_table(
        [*map(str.title, texts), "Experience", "Start", "Auxiliary label"], rows, len(texts)
    )
