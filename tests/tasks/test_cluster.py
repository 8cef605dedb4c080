import json
import os
import re
import shutil
import signal
import socket
import sys
from dataclasses import replace
from pathlib import Path

import dask
import numpy as np
import pytest
import soundfile

from earmark import EarmarkError, load, read_embeddings
from earmark.formats.inputs import find_clips
from earmark.recipes.run import Run
from earmark.tasks import shards
from earmark.tasks.workers import spreading, usual_workers
from tests.tasks.local_cluster import local_cluster
from tests.training.voices import write_speakers

MODEL = ("--model", "builtin", "--float32")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with local_cluster(tmp_path_factory.mktemp("workers")) as running:
        yield running


@pytest.fixture
def address(cluster, monkeypatch):
    monkeypatch.setattr(shards, "PART_BYTES", (1, 1))  # A job for each clip.
    return cluster.scheduler_address


@pytest.fixture
def clips(examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("clips").mkdir()
    for path in examples.glob("*.flac"):
        shutil.copy(path, "clips")
    return Path("clips")


def assert_same(a, b):
    assert (a.ids, a.extractor, a.clip_hashes) == (b.ids, b.extractor, b.clip_hashes)
    np.testing.assert_array_equal(a.speech_seconds, b.speech_seconds)
    # A clip's place on a tape changes the rounding, which the root of a near-zero variance enlarges to 2e-4.
    np.testing.assert_allclose(a.vectors, b.vectors, atol=1e-3 * np.abs(a.vectors).max())


def test_jobs_run_in_order_in_other_processes_on_their_own_cores(address):
    with spreading(1, address) as spread:
        results = list(spread(lambda job: (job, os.getpid(), usual_workers()), range(30), 0))
    assert [job for job, _, _ in results] == list(range(30))
    assert os.getpid() not in {pid for _, pid, _ in results} and {cores for _, _, cores in results} == {1}


def test_embed_gives_the_same_vectors_errors_and_warnings(earmark, address, clips):
    (clips / "bad.wav").write_text("not audio")
    soundfile.write(clips / "cut.wav", *soundfile.read(next(clips.glob("*.flac"))))
    os.truncate(clips / "cut.wav", (clips / "cut.wav").stat().st_size - 5000)
    here = earmark("embed", clips, "-o", "here.npz", *MODEL)
    there = earmark("embed", clips, "-o", "there.npz", *MODEL, "--cluster", address)
    assert_same(read_embeddings("here.npz"), read_embeddings("there.npz"))
    assert here.code == there.code == 2 and "warning: clips/cut.wav" in here.err and "error: clips/bad.wav" in here.err
    assert there.err.replace(f"{Path.cwd()}/", "") == here.err


def test_a_command_runs_in_the_callers_folder(earmark, address, clips):
    Path("wav.scp").write_text(f"one cat {next(clips.glob('*.flac'))} |\n")
    assert earmark("embed", "wav.scp", "--allow-commands", "-o", "one.npz", *MODEL, "--cluster", address).code == 0


@pytest.mark.parametrize("options", [[], ["--multi-speaker"]])
def test_score_gives_the_same_scores(earmark, cluster, address, clips, options):
    names = sorted(clips.iterdir())[:3]
    Path("trials").write_text("".join(f"{a} {b}\n" for a in names[:2] for b in names))
    assert earmark("score", "trials", "-o", "here", *MODEL, *options).code == 0
    before = cluster.scheduler.n_tasks
    assert earmark("score", "trials", "-o", "there", *MODEL, *options, "--cluster", address).code == 0
    assert cluster.scheduler.n_tasks - before > 3
    np.testing.assert_allclose(np.loadtxt("here", usecols=2), np.loadtxt("there", usecols=2), atol=0.01)


def test_diarize_gives_the_same_turns_names_and_audio(earmark, cluster, address, clips):
    assert earmark("enroll", "people.db", "Linda", clips / "ljspeech-1.flac", *MODEL).code == 0
    command = (
        "diarize",
        clips / "ljspeech-1.flac",
        clips / "john-1.flac",
        "--gallery",
        "people.db",
        "--float32",
        "--json",
    )
    here = earmark(*command, "--report", "here.html")
    before = cluster.scheduler.n_tasks
    there = earmark(*command, "--report", "there.html", "--cluster", address)
    assert here.code == there.code == 0 and cluster.scheduler.n_tasks - before > 2
    turns = [[json.loads(line)["turns"] for line in run.out.splitlines()] for run in (here, there)]
    assert turns[0] == turns[1] and turns[1][0][0]["speaker"] == "Linda"
    sounds = [re.findall(r"base64,([\w+/=]+)", Path(page).read_text()) for page in ("here.html", "there.html")]
    assert len(sounds[0]) == 2 and [len(each) for each in sounds[0]] == [len(each) for each in sounds[1]]


def test_a_worker_killed_midway_changes_nothing(cluster, address, clips):
    for copy in range(6):
        Path(f"many/{copy}").parent.mkdir(exist_ok=True)
        Path(f"many/{copy}").symlink_to(clips.resolve())
    killed = []

    def kill_one(done, total):
        if done >= 2 and not killed:
            busiest = max(
                cluster.scheduler.workers.values(), key=lambda each: len(each.processing) + len(each.has_what)
            )
            killed.append((cluster.workers[busiest.name].pid, total - done))
            os.kill(killed[0][0], signal.SIGKILL)

    there = load("builtin", float32=True, cluster=address).embed_files("many", progress=kill_one)
    assert killed[0][1] > 10 and not there.failures
    assert_same(load("builtin", float32=True).embed_files("many").voiceprints, there.voiceprints)


def test_i_vector_statistics_give_the_same_extractor(earmark, cluster, address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = "train", write_speakers(Path("people"), 8, sessions=2), "--system", "ivector", "--scale", "smoke"
    Path("brief.toml").write_text("[scoring]\nclips = 10\n")
    assert earmark(*command, "--settings", "brief.toml", "-o", "here").code == 0
    before = cluster.scheduler.n_tasks
    assert earmark(*command, "--settings", "brief.toml", "-o", "there", "--cluster", address).code == 0
    assert cluster.scheduler.n_tasks - before > 10
    here = load("here").embed_files("people").voiceprints
    there = load("there", cluster=address).embed_files("people").voiceprints
    assert_same(here, replace(there, extractor=here.extractor))


def test_a_recipe_embeds_on_the_cluster(cluster, address, clips):
    before, model = cluster.scheduler.n_tasks, load("builtin")
    run = Run(None, "smoke", Path("out"), Path("work"), cluster=address)
    there = run.embed(model.embedders[0].spec, find_clips(clips), "").voiceprints
    assert (
        cluster.scheduler.n_tasks - before > 4 and there.clip_hashes == model.embed_files(clips).voiceprints.clip_hashes
    )


def test_shards_from_a_cluster_resume_without_it(address, clips, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 1)
    there = load("builtin", cluster=address).embed_files(clips, shards="kept").voiceprints
    monkeypatch.setattr("earmark.tasks.embed.Embedder.embed", lambda *_, **__: pytest.fail("embedded again"))
    np.testing.assert_array_equal(load("builtin").embed_files(clips, shards="kept").voiceprints.vectors, there.vectors)


def test_a_lost_scheduler_is_one_plain_error(tmp_path):
    with local_cluster(tmp_path, workers=0) as doomed:

        def jobs():
            yield 1
            doomed.close()
            yield 2

        with (
            pytest.warns(match="has no workers yet"),
            pytest.raises(EarmarkError, match="the scheduler was lost"),
            dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
            spreading(1, doomed.scheduler_address) as spread,
        ):
            list(spread(abs, jobs(), 2))


def test_an_address_with_no_scheduler_is_one_plain_error(earmark, clips):
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))
        for address in f"127.0.0.1:{deaf.getsockname()[1]}", "nonsense://127.0.0.1":
            done = earmark("embed", clips, "-o", "out.npz", *MODEL, "--cluster", address)
            assert done.code == 2 and "no Dask scheduler answers" in done.err and len(done.err.splitlines()) == 1
        with pytest.raises(EarmarkError, match="no Dask scheduler answers"):  # The command refuses it sooner.
            load("builtin", cluster="").embed_files(clips)


def test_a_missing_extra_gives_its_command(earmark, clips, monkeypatch):
    monkeypatch.delitem(sys.modules, "earmark.tasks.cluster", raising=False)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "extra [cluster]" in earmark("embed", clips, "-o", "out.npz", *MODEL, "--cluster", "unused").err
