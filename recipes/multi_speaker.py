"""Fit a model's calibration for `--multi-speaker`, on top of its usual one.

    python recipes/multi_speaker.py MODEL SETS/dev/multi.trials CACHE OUT

CACHE keeps the voiceprints of the enrolments and of each test's groups, so that a new back end is fitted in seconds.
OUT is a new model folder.
"""

import sys
from pathlib import Path

import earmark
from earmark.formats.clip import Clip
from earmark.formats.trials import read_trials
from earmark.model.folder import ModelData, write_model
from earmark.tasks.multi_speaker import calibrated, voices_in


def with_multi_speaker(model: earmark.Model, key: Path, cache: Path) -> ModelData:
    """The data of `model`, which has one system and a calibration, with `multi_speaker` fitted to the trials."""
    trials = read_trials(key, labelled=True)
    (embedder,) = model.embedders
    enrol_file, group_file = (cache / f"{embedder.spec.id}-{name}.npz" for name in ("enrol", "groups"))
    if not enrol_file.exists():
        enrolled = embedder.embed_clips([Clip(name, key.parent / name) for name in trials.enrol_ids])
        earmark.write_embeddings(enrol_file, enrolled.voiceprints)
    if not group_file.exists():
        clips = [Clip(name, key.parent / name) for name in trials.test_ids]
        groups = {
            f"{clip.id}#{place}": voice[0]
            for clip, voices in zip(clips, voices_in([embedder], clips), strict=True)
            for place, voice in enumerate(voices)
        }
        earmark.write_embeddings(group_file, earmark.Voiceprints.stack(groups, groups.values()))
    stored, tests = earmark.read_embeddings(group_file), {}
    for name, voiceprint in zip(stored.ids, stored, strict=True):
        tests.setdefault(name.rpartition("#")[0], []).append((voiceprint,))
    return calibrated(model.data, trials, [earmark.read_embeddings(enrol_file)], tests)


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    write_model(sys.argv[4], with_multi_speaker(earmark.load(sys.argv[1]), *map(Path, sys.argv[2:4])))
