"""Embed clean and degraded copies of the train and dev speech, for `scoring.py` to fit on.

    python recipes/scoring_copies.py MODEL DATA OUT

It writes OUT/train.npz and OUT/dev.npz, with the ids `condition/speaker/session/clip`.
"""

import sys
import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
from held_out import is_held_out
from rich.progress import track

import earmark
from earmark.audio.reading import read
from earmark.formats.clip import Clip
from earmark.training.augment import CLEAN, Augmenter, add, excerpt

RATE = 16000
TRAIN_SECONDS = 5  # More speakers teach more than longer clips do.
DEGRADED_SECONDS = 8


def augmenters(data: Path, split: str, voices: list[Path]) -> dict[str, Augmenter]:
    plain = replace(CLEAN, room_folder=str(data / "rooms" / split), noise_folder=str(data / "noise" / split))
    far = replace(plain, reverb=1, noise=0.45, music=0.1, babble=0.4, noise_snr=(3, 20), babble_snr=(4, 20))
    settings = {
        "far": far,
        "phone": replace(plain, telephone=1, telephone_codecs=("gsm",)),
        "narrow": replace(plain, equalise=0.5, noise=0.2, reverb=0.2, telephone=0.6, narrowband=0.4),
        "rough": replace(plain, equalise=0.8, noise=0.4, music=0.1, clip=0.4, codec=0.5, reverb=0.3, room_folder=None),
    }
    return {name: Augmenter(chain, RATE, voices) for name, chain in settings.items()}


def copies(paths: list[Path], augment: dict[str, Augmenter], *, train: bool) -> Iterator[Clip]:
    """Every copy of one speaker's clips."""
    for session, group in groupby(paths, lambda path: "/".join(path.parts[-3:-1])):
        heard = []
        for path in group:
            name = f"{session}/{path.stem}"
            rng = np.random.default_rng(zlib.crc32(name.encode()))
            clean = read(path, RATE)
            heard.append(clean := excerpt(rng, clean, TRAIN_SECONDS) if train else clean)
            made = {
                condition: chain(excerpt(rng, clean, DEGRADED_SECONDS), rng) for condition, chain in augment.items()
            }
            made["clean"] = clean
            if rng.random() < 0.6:  # Saved again at 16 kHz, a call has rounding noise or hiss above its band.
                made["narrow"] = add(made["narrow"], rng.standard_normal(len(made["narrow"]), "f"), rng.uniform(35, 70))
            made["short"] = excerpt(rng, clean, rng.uniform(0.6, 3))
            made["brief"] = excerpt(rng, made[rng.choice(list(augment))], rng.uniform(0.8, 3))
            yield from (Clip(f"{condition}/{name}", (samples, RATE)) for condition, samples in made.items())
        if not train and len(heard) > 2:
            long = np.concatenate(heard)[: 70 * RATE]
            yield Clip(f"long/{session}/all", (long, RATE))


def main(model: str, data: Path, out: Path) -> None:
    embedder = earmark.load(model).embedders[0]
    for split in ("dev", "train"):
        folders = sorted((data / "speech" / split).iterdir())
        speakers = [sorted(folder.glob("*/*")) for folder in folders if split == "dev" or not is_held_out(folder.name)]
        voices = [paths[0] for paths in speakers] if split == "train" else sorted((data / "babble").iterdir())[::2]
        augment = augmenters(data, split, voices)
        step, parts = 10 if split == "train" else 1, []
        for first in track(range(0, len(speakers), step), split):
            group = [paths[:4] if split == "train" else paths for paths in speakers[first : first + step]]
            clips = [clip for paths in group for clip in copies(paths, augment, train=split == "train")]
            parts.append(embedder.embed_clips(clips).voiceprints)
        earmark.write_embeddings(out / f"{split}.npz", earmark.Voiceprints.concatenate(parts))


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
