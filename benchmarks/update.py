"""RAIS's costs: a frozen update beside the stock loop, selection, and the size of a buffer.

The stock loop runs transformers on every batch of new and replayed clips, and on dev, in each
epoch. It is timed for one epoch and counted as ten. CORPUS has DOMAIN.train.csv and DOMAIN.dev.csv.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import transformers

import rad
import rais
from benchmarks.commands import run
from rad.data.audio import decode
from rad.data.recordings import read_recordings
from rad.data.segments import fill_window
from rad.models.head import Head
from rad.models.speedup import speed_up
from rad.storage import folder_bytes
from rais.selection.sampling import informed_order

_EPOCHS, _BATCH_SIZE = 10, 32


def selection_seconds(count: int) -> float:
    rng = np.random.default_rng(0)
    is_spoof, importance = rng.random(count) < 0.8, rng.random(count)
    labels = rng.integers(45, size=count) + 45 * ~is_spoof
    started = time.perf_counter()
    informed_order(is_spoof, labels, importance, 0.8)
    return time.perf_counter() - started


def stock_epoch_seconds(encoder: Path, new: Path, old: Path, dev: Path) -> float:
    """Only the first 4 s of each clip, already decoded, under a plain head."""
    new_BS, old_BS, dev_BS = (
        torch.tensor(np.stack([fill_window(decode(r.path)[0]) for r in read_recordings(data)]))
        for data in (new, old, dev)
    )
    stock = transformers.AutoModel.from_pretrained(encoder).eval().requires_grad_(False)
    head = Head(stock.config.num_hidden_layers + 1, stock.config.hidden_size, 64)
    optimizer = torch.optim.Adam(head.parameters())

    def scores(wave_BS: torch.Tensor) -> torch.Tensor:
        states = stock(wave_BS, output_hidden_states=True).hidden_states
        return head(torch.stack([speed_up(each, 10) for each in states], dim=1), {}).score_B

    started = time.perf_counter()
    for wave_BS in new_BS.split(_BATCH_SIZE):
        # In passes of a few clips, which is transformers' fastest on a CPU.
        for part_BS in torch.cat([wave_BS, old_BS[: len(wave_BS)]]).split(2):
            torch.nn.functional.softplus(scores(part_BS)).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    with torch.no_grad():
        for part_BS in dev_BS.split(2):
            scores(part_BS)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="from rad train, on the old domain")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--old", default="asvspoof19")
    parser.add_argument("--new", default="vcc2020")
    options = parser.parse_args()
    print(f"AIS orders a million clips in {selection_seconds(1_000_000):.2f} s")
    old, new = (options.corpus / f"{name}.train.csv" for name in (options.old, options.new))
    dev = options.corpus / f"{options.new}.dev.csv"
    with tempfile.TemporaryDirectory() as name:
        first = Path(name, "first")
        size = ["--preset=cpu", "--set=rais.buffer_size=128"]
        run("remember", options.model, "--train", old, "--out", first, *size, program="rais")
        stock = _EPOCHS * stock_epoch_seconds(first / "encoder/0", new, old, dev)
        print(f"ten stock epochs: {stock:.0f} s")
        for ray in ("true", "false"):
            settings = [f"rais.epochs={_EPOCHS}", f"rais.patience={_EPOCHS}", f"compute.ray={ray}"]
            data = ["--train", new, "--dev", dev, "--out", Path(name, ray)]
            ours = run("learn", first, *data, *(f"--set={x}" for x in settings), program="rais")
            print(f"rais learn, ray={ray}: {ours.seconds:.0f} s ({stock / ours.seconds:.1f}x)")

        full, large = Path(name, "full"), rad.Settings().changed(rais={"buffer_size": 512})
        rais.remember(options.model, options.corpus / "train.csv", full, settings=large)
        clips = [each["use"] for each in rais.list_buffer(full)]
        megabytes = folder_bytes(full / "memory") / 1e6
        print(f"{clips.count('replay')} clips and {clips.count('dev')} for dev: {megabytes:.1f} MB")


if __name__ == "__main__":
    main()
