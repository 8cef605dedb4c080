"""The audio-visual trials of a recipe, and what a face system makes of them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from earmark.errors import AudioError
from earmark.formats.inputs import find_clips
from earmark.recipes.material import Material, shortened
from earmark.recipes.trial_set import TrialSet, read_trial_list
from earmark.tasks.audio_visual_trials import face_cosines
from earmark.tasks.faces import Watcher
from earmark.tasks.fingerprints import clips_fingerprint
from earmark.training.kept import note_failures

ENROLMENTS, TESTS = 2, 12  # Videos of each person.


def video_trials(material: Material, split: str) -> TrialSet:
    """Videos that pair the folder's faces with its voices."""
    from earmark.training.av_set import build_av_set  # It needs OpenCV, whose absence the face model reports.

    data, amounts = material.run.data, material.amounts
    parts = "faces", "babble", *(f"{kind}/{split}" for kind in ("speech", "rooms", "noise"))
    files = [clip for part in parts for clip in find_clips(data.inside(part, f"av_{split}"), photos=part == "faces")]
    people, tests = amounts.trial_speakers or None, -(-amounts.trial_clips // 4) or TESTS

    def build(folder: Path) -> None:
        material.run.progress(f"Making the {split} videos", 0, 1)
        build_av_set(data.path("folder"), folder / "set", split, people=people, enrolments=ENROLMENTS, tests=tests)

    stage = material.run.keep("videos", (clips_fingerprint(files), split, people, tests), build)
    source = f"simulated videos that pair photographs with the voices of speech/{split}"
    return replace(read_trial_list(stage / "set/av.trials"), source=source)


def best_faces(material: Material, watcher: Watcher, trials: TrialSet) -> tuple[np.ndarray, np.ndarray]:
    """Each trial's best cosine, NaN where a side has no face, and the number of faces that it is the best of."""
    run, seconds = material.run, material.amounts.seconds / 4  # A face, unlike a voice, is there from the start.

    def watch(folder: Path) -> None:
        clips = [shortened(clip, seconds) for clip in trials.used]
        seen = watcher.watch(clips, trials.boxes, run.titled(f"Finding faces ({watcher.system})"))
        by_id = {clip.id: faces for clip, faces in zip(clips, seen, strict=True)}
        np.save(folder / "best.npy", face_cosines(trials.trials, by_id, trials.enrolments))
        note_failures(folder, [str(each) for each in seen if isinstance(each, AudioError)])

    stage = run.keep("faces", (watcher.spec.id, watcher.system, trials.fingerprint, seconds), watch)
    cosines, chances = np.load(stage / "best.npy")
    return cosines, chances.astype(int)
