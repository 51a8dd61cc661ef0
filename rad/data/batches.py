"""Recordings, decoded into batches of segments. A recording never spans two batches."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rad.constants import SAMPLE_RATE, SEGMENT_SAMPLES
from rad.data.audio import Samples, decode, encode, to_pcm16
from rad.data.recordings import Recording, Skipped
from rad.data.segments import distinct_channels, fill_window, window_starts
from rad.errors import UnreadableAudio
from rad.storage import file_digest

FACTS = ("id", "label", "speaker", "attack", "domain", "source")
"""What a manifest says about a recording."""

SEGMENT_SCHEMA = pa.schema(
    {
        **dict.fromkeys((*FACTS, "path", "origin"), pa.string()),
        "file_size": pa.int64(),
        "file_modified_ns": pa.int64(),
        **dict.fromkeys(("file_digest", "recording_digest", "segment_digest"), pa.string()),
        "channel": pa.int32(),
        "start": pa.float64(),
        "end": pa.float64(),
    }
)


@dataclass(frozen=True)
class SegmentBatch:
    segments: pa.Table
    waves: Samples
    flac: list[bytes]
    """Each segment before it was repeated to fill the window. Empty unless asked for."""
    skipped: list[Skipped]
    clips: int
    """How many recordings went in, the skipped ones included."""


def decode_batches(
    recordings: Iterable[Recording], most_segments: int, with_flac: bool = False
) -> Iterator[SegmentBatch]:
    """A batch closes once it holds `most_segments`, so long recordings cannot fill the memory."""
    cut: list[tuple[dict[str, Any], Samples]] = []
    skipped: list[Skipped] = []
    clips = 0
    for recording in recordings:
        clips += 1
        try:
            cut += cut_segments(recording)
        except UnreadableAudio as error:
            skipped.append(Skipped(recording.origin, str(error)))
        if len(cut) >= most_segments:
            yield _batch(cut, skipped, clips, with_flac)
            cut, skipped, clips = [], [], 0
    if clips:
        yield _batch(cut, skipped, clips, with_flac)


def load_channels(recording: Recording) -> dict[int, Samples]:
    """The signals to judge, by channel number."""
    samples = decode(recording.path, recording.start, recording.end)
    if recording.channel is None:
        return distinct_channels(samples)
    if recording.channel >= len(samples):
        raise UnreadableAudio(f"it has no channel {recording.channel}; channels count from 0")
    return {recording.channel: samples[recording.channel]}


def cut_segments(recording: Recording) -> list[tuple[dict[str, Any], Samples]]:
    """Each segment's row, and its samples before they are repeated to fill a window."""
    channels = load_channels(recording)
    status = Path(recording.path).stat()
    shared = {name: getattr(recording, name) for name in (*FACTS, "path", "origin")} | {
        "file_size": status.st_size,
        "file_modified_ns": status.st_mtime_ns,
        "file_digest": _file_digest(recording.path, status.st_size, status.st_mtime_ns),
    }
    cut = []
    for channel, samples in channels.items():
        pcm = to_pcm16(samples)
        of_channel = shared | {"channel": channel, "recording_digest": digest_samples(pcm)}
        for first in window_starts(len(samples)):
            window = slice(first, first + SEGMENT_SAMPLES)
            start = (recording.start or 0) + first / SAMPLE_RATE
            end = start + len(pcm[window]) / SAMPLE_RATE
            row = of_channel | {
                "start": start,
                "end": end,
                "segment_digest": digest_samples(pcm[window]),
            }
            cut.append((row, samples[window]))
    return cut


@lru_cache(maxsize=16)
def _file_digest(path: str, size: int, modified_ns: int) -> str:
    """A manifest may cut thousands of parts from one long file."""
    return file_digest(path)


def digest_samples(pcm: np.ndarray) -> str:
    return hashlib.sha256(pcm.data).hexdigest()[:32]


def _batch(
    cut: list[tuple[dict[str, Any], Samples]], skipped: list[Skipped], clips: int, with_flac: bool
) -> SegmentBatch:
    waves = np.empty((len(cut), SEGMENT_SAMPLES), np.float32)
    for wave, (_, samples) in zip(waves, cut, strict=True):
        wave[:] = fill_window(samples)
    segments = pa.Table.from_pylist([row for row, _ in cut], SEGMENT_SCHEMA)
    flac = [encode(samples) for _, samples in cut] if with_flac else []
    return SegmentBatch(segments, waves, flac, skipped, clips)
