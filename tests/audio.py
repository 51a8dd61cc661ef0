"""Made-up recordings. Spoofs hiss, so that even a random encoder can learn to tell."""

import wave

import av
import numpy as np


def tone(seconds, pitch=220.0, rate=16000):
    return 0.3 * np.sin(2 * np.pi * pitch * np.arange(round(seconds * rate)) / rate)


def voice(seed, seconds=1.5, spoof=False, pitches=(100, 900)):
    rng = np.random.default_rng(seed)
    samples = sum(tone(seconds, pitch) / 3 for pitch in rng.uniform(*pitches, 3))
    return samples + rng.normal(0, 0.15 if spoof else 0.003, len(samples))


def write_wav(path, samples, rate=16000):
    channels = np.atleast_2d(samples)
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((len(channels), 2, rate, 0, "NONE", ""))
        file.writeframes(np.rint(channels.T * 32768).clip(-32768, 32767).astype("<i2").tobytes())
    return path


def write_media(path, samples, codec, rate):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.float32(samples)[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def write_corpus(folder, name, count, first_seed, **voicing):
    """A manifest whose odd rows are spoofs. Every fifth clip has two segments."""
    rows = ["path,label,speaker,attack,domain"]
    for number in range(count):
        spoof = number % 2 == 1
        samples = voice(first_seed + number, 5 if number % 5 == 0 else 1.5, spoof, **voicing)
        write_wav(folder / name / f"{name}{number}.wav", samples)
        label, attack = ("spoof", "hiss") if spoof else ("bonafide", "-")
        rows.append(f"{name}/{name}{number}.wav,{label},s{number % 3},{attack},d{number // 2 % 2}")
    (folder / f"{name}.csv").write_text("\n".join(rows) + "\n")
    return folder / f"{name}.csv"
