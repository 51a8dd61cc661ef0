"""A feature store: immutable shards, and a manifest that is replaced atomically."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from rad.data.batches import SEGMENT_SCHEMA
from rad.errors import InputError
from rad.knowledge.shards import FEATURES, SEGMENTS, Shard
from rad.models.features import Recipe
from rad.storage import FORMAT_VERSION, PathLike, local_path, read_versioned, replacing, write_json

Rows = NDArray[np.int64]

MANIFEST = "manifest.json"


class Manifest(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    fingerprint: str
    features: str
    """What the fingerprint stands for, in words."""
    layers: int
    width: int
    shards: tuple[Shard, ...] = ()


class FeatureStore:
    """One state of a store. Rows count through the shards in the manifest's order."""

    kind = "feature cache"

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder = folder
        self.manifest = manifest
        self.encoder_folder = folder / "encoder"
        self.shards_folder = folder / "shards"
        self.offsets = np.cumsum([0, *(shard.segments for shard in manifest.shards)])

    def __reduce__(self) -> tuple[type[Self], tuple[Path, Manifest]]:
        # Workers map the shards themselves, so that features never pass through the driver.
        return type(self), (self.folder, self.manifest)

    @classmethod
    def open(cls, path: PathLike) -> Self:
        folder = local_path(path)
        try:
            return cls(folder, Manifest(**read_versioned(folder / MANIFEST, cls.kind)))
        except ValidationError:
            raise InputError(f"{folder / MANIFEST} is damaged. Restore it from a copy.") from None

    @classmethod
    def open_or_create(cls, folder: Path, recipe: Recipe) -> Self:
        if not (folder / MANIFEST).exists():
            if any((folder / "shards").glob("*")):
                raise InputError(f"{folder} has shards but no {MANIFEST}. Restore that file.")
            shutil.rmtree(folder / "encoder", ignore_errors=True)
            with replacing(folder / "encoder") as draft:
                recipe.write(draft)
            manifest = Manifest(
                fingerprint=recipe.fingerprint,
                features=str(recipe),
                layers=recipe.layers,
                width=recipe.width,
            )
            write_json(folder / MANIFEST, manifest.model_dump())
        store = cls.open(folder)
        store.check_made_with(recipe)
        return store

    def check_made_with(self, recipe: Recipe, asker: str = "the settings ask for") -> None:
        if recipe.fingerprint != self.manifest.fingerprint:
            wanted = str(recipe)
            wanted += " with other weights" if wanted == self.manifest.features else ""
            raise InputError(
                f"The {self.kind} {self.folder} holds features of {self.manifest.features}, but "
                f"{asker} {wanted}. Use the same encoder and settings, or build another."
            )

    def commit(self, added: Sequence[Shard] = (), retire: Iterable[int] = ()) -> Self:
        """Add shards and retire rows in one step. Returns the new state."""
        shards = list(self.manifest.shards)
        for number, _, rows in self._by_shard(np.fromiter(retire, np.int64)):
            retired = tuple(sorted({*shards[number].retired, *rows.tolist()}))
            shards[number] = shards[number].model_copy(update={"retired": retired})
        manifest = self.manifest.model_copy(update={"shards": (*shards, *added)})
        write_json(self.folder / MANIFEST, manifest.model_dump())
        return type(self)(self.folder, manifest)

    def discard_uncommitted(self) -> None:
        """Delete the shards that were in flight when a run was killed."""
        committed = {shard.name for shard in self.manifest.shards}
        for folder in self.shards_folder.glob("*"):
            if folder.is_dir() and folder.name not in committed:
                shutil.rmtree(folder)

    @contextmanager
    def reading(self, shard: Shard, name: str) -> Iterator[Path]:
        """Yields one of a shard's files, and turns a failure to read it into advice."""
        path = self.shards_folder / shard.name / name
        try:
            yield path
        except (OSError, RuntimeError, SafetensorError, pa.ArrowException):
            raise InputError(
                f"{path} is missing or damaged. Restore it, or build the {self.kind} again."
            ) from None

    @cached_property
    def segments(self) -> pa.Table:
        tables = [SEGMENT_SCHEMA.empty_table()]
        for shard in self.manifest.shards:
            with self.reading(shard, SEGMENTS) as path, pq.ParquetFile(path) as file:
                tables.append(file.read(use_threads=False))
        return pa.concat_tables(tables)

    @cached_property
    def live(self) -> NDArray[np.bool_]:
        """Which rows are not retired."""
        live = np.ones(self.offsets[-1], dtype=bool)
        for offset, shard in zip(self.offsets, self.manifest.shards, strict=False):
            live[offset + np.array(shard.retired, dtype=np.int64)] = False
        return live

    @cached_property
    def rows_by_origin(self) -> dict[str, list[int]]:
        """The live rows of each recording."""
        rows: dict[str, list[int]] = {}
        origins = self.segments["origin"].to_pylist()
        for row in np.flatnonzero(self.live).tolist():
            rows.setdefault(origins[row], []).append(row)
        return rows

    def short(self, rows: Rows, layer: int | None = None) -> Tensor:
        """Short features, BLTF, or BTF for one layer. Only what is asked for is read."""
        return self._gather("short", rows, slice(None) if layer is None else layer)

    def embeddings(self, rows: Rows) -> Tensor:
        return self._gather("embedding", rows, slice(None))

    def activity(self, rows: Rows) -> Tensor:
        return self._gather("activity", rows, slice(None))

    @cached_property
    def _mapped(self) -> list[dict[str, np.ndarray]]:
        mapped = []
        for shard in self.manifest.shards:
            with self.reading(shard, FEATURES) as path:
                mapped.append({name: each.numpy() for name, each in load_file(path).items()})
        return mapped

    def _gather(self, name: str, rows: Rows, layer: int | slice) -> Tensor:
        like = self._mapped[0][name][0, layer]
        gathered = np.empty((len(rows), *like.shape), like.dtype)
        for number, positions, local in self._by_shard(rows):
            gathered[positions] = self._mapped[number][name][local, layer]
        return torch.from_numpy(gathered)

    def _by_shard(self, rows: Rows) -> Iterator[tuple[int, Rows, Rows]]:
        """For each shard that `rows` touch: its number, their positions, and its own rows."""
        numbers = np.searchsorted(self.offsets, rows, side="right") - 1
        for number in np.unique(numbers).tolist():
            positions = np.flatnonzero(numbers == number)
            yield number, positions, rows[positions] - self.offsets[number]
