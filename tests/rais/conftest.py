from types import SimpleNamespace

import numpy as np
import pytest

import rad
from tests.audio import voice, write_corpus, write_wav

# Voices that differ little, so that a buffer of ten clips can stand for them all.
PITCHES = ([150, 300, 450], [160, 320, 480])


def write_attack(folder, name, count, first_seed, with_bonafide=True):
    """Spoofs that stutter rather than hiss, so that the first model misjudges them."""
    rows = ["path,label,speaker,attack"]
    for number in range(count):
        spoof = number % 2 == 1 or not with_bonafide
        samples = voice(first_seed + number, pitches=PITCHES) * (
            1 - spoof * (np.arange(24_000) % 8000 < 3000)
        )
        write_wav(folder / name / f"{name}{number}.wav", samples)
        facts = "spoof,n0,<b>gaps</b>" if spoof else "bonafide,n1,-"
        rows.append(f"{name}/{name}{number}.wav,{facts}")
    (folder / f"{name}.csv").write_text("\n".join(rows) + "\n")
    return folder / f"{name}.csv"


@pytest.fixture(scope="session")
def small(tiny_encoder):
    return rad.Settings().changed(
        encoder={"name": tiny_encoder, "layers": 2},
        retrieval={"top_k": 3},
        head={"attention_width": 8},
        train={"epochs": 6, "batch_size": 4, "learning_rate": 3e-3},
        finetune={"epochs": 1, "crop_seconds": 2, "freeze_front_end": True},
        rais={"epochs": 4, "batch_size": 4, "learning_rate": 3e-3, "aux_labels": 4}
        | {"buffer_size": 10, "kept_dev": 6, "probe_rate": 1},
        compute={"ray": False, "precision": "fp32"},
    )


@pytest.fixture(scope="session")
def world(tmp_path_factory, small):
    """An old and a new experience, and a retrieving model that knows the old one."""
    folder = tmp_path_factory.mktemp("world")
    sizes = {"train": 16, "dev": 8, "eval": 8}
    old = {
        x: write_corpus(folder, x, n, 100 * i, pitches=PITCHES)
        for i, (x, n) in enumerate(sizes.items())
    }
    new, spoofs = (
        {
            x: write_attack(folder, f"{kind}-{x}", n, first + 100 * i, kind == "new")
            for i, (x, n) in enumerate(sizes.items())
        }
        for kind, first in (("new", 1000), ("spoofs", 2000))
    )
    rad.build_kb(old["train"], folder / "kb", small)
    model = rad.train(old["train"], old["dev"], folder / "model", folder / "kb", small).folder
    parts = {"old": old, "new": new, "spoofs": spoofs}
    return SimpleNamespace(
        folder=folder, model=model, **{name: SimpleNamespace(**x) for name, x in parts.items()}
    )
