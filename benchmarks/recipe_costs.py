"""Estimate what each recipe costs at the scale `small`, from a few steps and clips of each stage.

    OMP_NUM_THREADS=1 python benchmarks/recipe_costs.py DATA [voices|sre19_cts|sre19_av]

DATA is laid out like the test data. Times are processor time, multiplied up by the amounts of work in HOURS.
"""

import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from earmark.formats.clip import Clip
from earmark.formats.inputs import find_clips
from earmark.recipes import simulate, sre19_av, sre19_cts, voices
from earmark.tasks.embed import Embedder
from earmark.tasks.multi_speaker import voices_in
from earmark.training.augment import augmenter_for
from earmark.training.export import export
from earmark.training.job import Job
from earmark.training.neural import labelled_crops, starting_network
from earmark.training.neural.batches import Batches
from earmark.training.neural.loop import fit, stage_steps
from earmark.training.neural.settings import NeuralSettings
from earmark.training.processes import take_place
from earmark.training.sources import samples_of

TRAIN_HOURS = 6.6
# For each network: the hours that it embeds (back end, two copies, adaptation, trials), and those that it diarizes.
HOURS = {voices: (3 * TRAIN_HOURS + 6, 0), sre19_cts: (3 * TRAIN_HOURS + 1, 0), sre19_av: (3 * TRAIN_HOURS + 5, 3)}
TALK_SECONDS = 20
WARM_UP, STEPS = 2, 3


def timed(work, *arguments):
    started = time.process_time()
    result = work(*arguments)
    return time.process_time() - started, result


def step_seconds(settings, crops, target, place):
    ticks = []

    def tick(*_):
        ticks.append(time.process_time())
        if len(ticks) == WARM_UP + STEPS:
            raise KeyboardInterrupt

    with suppress(KeyboardInterrupt), tempfile.TemporaryDirectory() as folder:
        checkpoint = Path(folder, "run.npz")
        fit(starting_network(settings, None), Batches(crops, target), lambda _: 0.0, checkpoint, place, tick)
    return float(np.median(np.diff(ticks[WARM_UP - 1 :])))


def main(data, work, only=None):
    originals = find_clips(data / "speech/train")[::125]
    clips = [Clip(clip.id, work / f"{row}.flac", speaker=clip.speaker) for row, clip in enumerate(originals)]
    for clip, original in zip(clips, originals, strict=True):
        soundfile.write(clip.audio, samples_of(original, 16000), 16000)
    hours = sum(soundfile.info(clip.audio).duration for clip in clips) / 3600
    talk = Clip("talk", (np.concatenate([samples_of(clip, 16000) for clip in clips])[: TALK_SECONDS * 16000], 16000))
    sounds = {"room_folder": str(data / "rooms/train"), "noise_folder": str(data / "noise/train")}
    degrade = augmenter_for(replace(simulate.DEGRADED, **sounds), 16000, clips)

    def copy_all():
        rng = np.random.default_rng(0)
        return [soundfile.write(work / "copy.flac", degrade(samples_of(c, 16000), rng), 16000) for c in originals]

    copy_all()  # Reads the sounds.
    print(f"A degraded copy of the training speech: {timed(copy_all)[0] / hours * TRAIN_HOURS / 60:.1f} core-minutes")
    print("recipe     system       s a step  steps  core-minutes to: store  train  embed  diarize")
    for recipe, (embedded, diarized) in HOURS.items():
        for name, settings in vars(recipe.settings("small")).items():
            if not isinstance(settings, NeuralSettings) or not recipe.__name__.endswith(only or ""):
                continue
            long = replace(settings, softmax_epochs=1e4, augment=replace(settings.augment, **sounds))
            with take_place("cpu", 0) as place:
                store, (crops, _) = timed(labelled_crops, Job(clips, work, work, workers=1), clips, long)
                step = step_seconds(long, crops, crops if name == "adversarial" else None, place)
            steps = sum(stage_steps(settings, crops.corpus.seconds / hours * TRAIN_HOURS, 1).values())
            embedder = Embedder(export(starting_network(settings, None), settings.features), workers=1)
            embedder.embed(clips[:12])  # Compiles the graphs.
            embed = timed(embedder.embed, clips)[0] / hours
            diarize = timed(list, voices_in([embedder], [talk]))[0] / TALK_SECONDS * 3600 if diarized else 0
            minutes = np.array([store / hours * TRAIN_HOURS, step * steps, embed * embedded, diarize * diarized]) / 60
            title = f"{recipe.__name__.rpartition('.')[2]:11}{name:13}{step:8.3f}{steps:7}{'':16}"
            print(title + "".join(f"{value:7.1f}" for value in minutes), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder), *sys.argv[2:])
