import os
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from earmark.errors import FitError
from earmark.extractors.neural import Extractor
from earmark.formats.inputs import find_clips
from earmark.networks.catalogue import NETWORKS
from earmark.networks.ftdnn import SemiOrthogonal
from earmark.training import descent
from earmark.training.export import export
from earmark.training.job import Job, silently
from earmark.training.neural import HELD_OUT, held_out_eer, labelled_crops, loop, starting_network, target_crops
from earmark.training.neural.batches import Batches
from earmark.training.neural.corpus import Versions, prepare
from earmark.training.neural.settings import NeuralSettings
from earmark.training.processes import take_place
from earmark.training.settings import changed
from tests.training.voices import write_speakers

QUIET = dict.fromkeys(["reverb", "music", "babble", "telephone", "narrowband", "codec", "noise"], 0)
TINY = changed(
    NeuralSettings(),
    {
        "width": 0.125,
        "features": {"rate": 8000, "high_hz": 3700, "bands": 24, "normalise": "level"},
        "data": {"speeds": [1], "copies": 1},
        "augment": QUIET,
        "batch": 24,
        "crop_frames": 40,
        "margin_epochs": 1.5,
        "margin_scale": 10,
        "rate": 0.01,
        "validations": 1,
        "mixed_precision": False,
    },
)
EVERYTHING = {"softmax_epochs": 0.2, "margin_epochs": 0.2, "adversary": "gan", "network": "ftdnn", "validations": 2}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("voices")
    write_speakers(folder / "train", 40)
    write_speakers(folder / "held", 12, seed=1)
    return folder


def run(folder, checkpoint, progress=silently, **changes):
    settings, held = changed(TINY, changes), find_clips(folder / "held")
    job = Job(find_clips(folder / "train"), folder / "model", folder / "work", target=held)
    network = starting_network(settings, None)
    with take_place("cpu", 0) as place:
        with place.leader_first():
            validation = prepare(Versions(held, settings.features, HELD_OUT, None), job)
            source, _ = labelled_crops(job, job.clips, settings)
            target = target_crops(job, settings, source) if "adversary" in changes else None
        validate = partial(held_out_eer, validation, held)
        return network, loop.fit(network, Batches(source, target, place.rank), validate, checkpoint, place, progress)


@pytest.mark.parametrize("name", NETWORKS)
def test_network_learns_and_its_export_agrees(folder, tmp_path, name):
    # The networks that convolve over frequency too start more slowly.
    longer = {} if "tdnn" in name else {"margin_epochs": 2, "crop_frames": 32, "margin": 0, "mask": 0}
    network, history = run(folder, tmp_path / "run.npz", network=name, **longer)
    assert history.eer[-1] < 0.7 * history.eer[0]
    for layer in network.modules():
        if isinstance(layer, SemiOrthogonal):
            rows = layer.weight.flatten(1)
            torch.testing.assert_close(rows @ rows.T, torch.eye(len(rows)), atol=0.02, rtol=0)

    rng = np.random.default_rng(0)
    clips = [rng.normal(0, 2, (frames, 24)).astype(np.float32) for frames in (31, 250, 64, 97)]
    found = Extractor(export(network, TINY.features)).embed(clips)
    with torch.no_grad():
        expected = np.concatenate([network(torch.from_numpy(clip).T[None]).numpy() for clip in clips])
    assert (np.linalg.norm(found - expected, axis=1) < 0.002 * np.linalg.norm(expected, axis=1)).all()


@pytest.mark.parametrize(("optimiser", "rate"), [("adamw", 0.01), ("sgd", 0.05)])
def test_softmax_learns_with_the_other_optimisers(folder, tmp_path, optimiser, rate):
    stages = {"softmax_epochs": 3, "margin_epochs": 0}
    _, history = run(folder, tmp_path / "run.npz", network="tdnn", optimiser=optimiser, rate=rate, **stages)
    assert history.eer[-1] < 0.7 * history.eer[0]


@pytest.mark.parametrize("copies", [0, 1])
def test_a_run_stopped_at_every_third_step_ends_where_an_unbroken_one_does(folder, tmp_path, monkeypatch, copies):
    changes = EVERYTHING | {"data": {"copies": copies, "speeds": [0.9, 1]}}
    unbroken, expected = run(folder, tmp_path / "unbroken.npz", **changes)
    monkeypatch.setattr(descent, "CHECKPOINT_SECONDS", 0)
    stops = []

    def stop(title, done, total):
        if done % 3 == 0:
            stops.append(done)
            raise KeyboardInterrupt

    while True:
        try:
            resumed, history = run(folder, tmp_path / "broken.npz", stop, **changes)
            break
        except KeyboardInterrupt:
            pass
    assert stops == [3, 6, 9, 12]  # Inside each stage, between them and after the last.
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), atol=0, rtol=0)
    np.testing.assert_array_equal(history.loss, expected.loss)
    np.testing.assert_array_equal(history.eer, expected.eer)


def test_mixed_precision_runs_the_network_in_bf16_and_follows_the_full_run(folder, tmp_path, monkeypatch):
    changes = {"network": "tdnn", "margin_epochs": 0.1}
    _, full = run(folder, tmp_path / "full.npz", **changes)
    monkeypatch.setattr(loop, "lower_precision", lambda device: torch.bfloat16)
    _, mixed = run(folder, tmp_path / "mixed.npz", mixed_precision=True, **changes)
    assert 0 < np.abs(mixed.loss - full.loss).max() < 0.2


def test_divergence_is_an_error_and_leaves_no_checkpoint(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(descent, "rate_factor", lambda step, steps: 1e30)
    with pytest.raises(FitError, match="diverged"):
        run(folder, tmp_path / "run.npz", network="tdnn", optimiser="sgd")
    assert not (tmp_path / "run.npz").exists()


def test_filters_drop_short_clips_and_then_speakers_with_too_few(folder):
    clips = find_clips(folder / "train")[:14]  # The fourth speaker has two clips.
    clips[0] = replace(clips[0], part=replace(clips[0].part, end=0.5))
    job = Job(clips, folder / "model", folder / "work")
    crops, kept = labelled_crops(job, clips, changed(TINY, {"data": {"least_clips": 4, "speeds": [1, 1.1]}}))
    assert kept == clips[4:12] and crops.classes == 4


def test_two_processes_see_different_crops_and_keep_the_same_weights(folder, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*torchrun, "--nproc-per-node=2", "-m", "tests.training.test_loop", folder, tmp_path]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    first, second = (np.load(tmp_path / f"rank{rank}.npz") for rank in range(2))
    np.testing.assert_array_equal(first["weights"], second["weights"])
    assert len(first["loss"]) == 6 and (first["loss"] != second["loss"]).all()


if __name__ == "__main__":
    voices, results = map(Path, sys.argv[1:])
    trained, course = run(voices, results / "run.npz", **EVERYTHING)
    weights = torch.nn.utils.parameters_to_vector(trained.parameters()).detach().numpy()
    np.savez(results / f"rank{os.environ['RANK']}.npz", weights=weights, loss=course.loss)
