"""Fit the calibrations that are shipped for dlib's faces, on the `dev` half of the audio-visual set.

    python recipes/faces.py DATA CACHE src/earmark/model/dlib.json

CACHE keeps the videos and their faces. EARMARK_FACE_MODEL may name a folder with dlib's weights.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np

from earmark.backend.face_calibration import FaceCalibration
from earmark.backend.store import to_data
from earmark.formats.inputs import find_clips
from earmark.formats.trials import Trials, read_trials
from earmark.model.faces import open_face_model
from earmark.tasks.audio_visual_trials import face_cosines
from earmark.tasks.faces import FRAME_RATES, Watcher
from earmark.training.av_set import build_av_set


def cosines_of(data: Path, cache: Path, split: str, watcher: Watcher) -> tuple[Trials, np.ndarray, np.ndarray]:
    """The split's trials, their best cosines and the numbers of candidates."""
    folder, kept = cache / split, cache / f"{split}-{watcher.system}.pk"
    if not folder.exists():
        build_av_set(data, folder, split)
    if not kept.exists():
        clips = find_clips(folder)
        kept.write_bytes(pickle.dumps(dict(zip((clip.id for clip in clips), watcher.watch(clips), strict=True))))
    trials = read_trials(folder / "av.trials", labelled=True)
    return trials, *face_cosines(trials, pickle.loads(kept.read_bytes()))


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    data, cache, out = map(Path, sys.argv[1:])
    spec, fitted = open_face_model(), []
    for system in FRAME_RATES:
        trials, cosines, chances = cosines_of(data, cache, "dev", Watcher(spec, system))
        fitted.append(to_data(FaceCalibration.fit(spec.id, system, cosines, chances, trials.labels), "")[0])
    out.write_text(json.dumps(fitted, indent=1) + "\n")
