import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest

from earmark import ModelError, load
from earmark.service import jobs
from tests.audio.media import RATE, SPEECH
from tests.service.serving import JOHN, PATIENCE, TALK, post, upload


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_callers_share_tapes_and_each_gets_its_own_vector(model, monkeypatch):
    def embed(pieces):
        sizes.append(len(pieces))
        go.wait(PATIENCE)
        return usual(pieces)

    (embedder,), go, sizes = model.embedders, threading.Event(), []
    usual, clips = embedder._short.embed, [(SPEECH[first * 5000 :][: 2 * RATE], RATE) for first in range(8)]
    monkeypatch.setattr(embedder._short, "embed", embed)
    with ThreadPoolExecutor(8) as pool:
        made = pool.map(model.embed, clips)
        wait_until(lambda: sum(sizes) + len(embedder._waiting) == 8)
        go.set()
        shared = [each.vector for each in made]
    assert len(sizes) <= 4
    clips.append((np.tile(SPEECH, 16), RATE))  # It is embedded in pieces.
    shared.append(model.embed(clips[-1]).vector)
    alone = [each.vector for each in map(load("builtin").embed, clips)]
    likeness = np.corrcoef(shared, alone)[:9, 9:]
    assert likeness.diagonal().min() > 0.999 and likeness.argmax(axis=1).tolist() == list(range(9))


def test_a_failed_tape_reaches_its_callers_and_no_others(model, monkeypatch):
    def fail(_):
        raise ModelError("broken")

    with monkeypatch.context() as patch, pytest.raises(ModelError, match="broken"):
        patch.setattr(model.embedders[0]._short, "embed", fail)
        model.embed(JOHN)
    assert model.embed(JOHN).vector.any()


def test_long_recordings_take_turns_and_short_ones_pass_them(client, model, monkeypatch):
    def embed_windows(*arguments):
        if not held.is_set():
            held.set()
            go.wait(PATIENCE)
        return usual(*arguments)

    def diarize(job, **options):
        return client.post("/diarize", files={"audio": TALK}, headers={"X-Job-Id": job}, **options)

    def progress(job):
        return client.get(f"/progress/{job}").json()

    extractor, held, go = model.embedders[0].extractor, threading.Event(), threading.Event()
    usual = extractor.embed_windows
    monkeypatch.setattr(extractor, "embed_windows", embed_windows)
    monkeypatch.setattr(jobs, "LONG_SECONDS", 10)
    monkeypatch.setattr(jobs, "MOST_LONG", 2)
    with ThreadPoolExecutor(2) as pool:
        try:
            first = pool.submit(diarize, "first")
            held.wait(PATIENCE)
            with pytest.raises(httpx.ReadTimeout):
                diarize("abandoned", timeout=httpx.Timeout(PATIENCE, read=0.3))
            wait_until(lambda: len(client.desk.long_jobs) == 1)
            second = pool.submit(diarize, "second")
            wait_until(lambda: progress("second")["waiting"])
            seconds = pytest.approx(3 * len(SPEECH) / RATE)
            assert progress("first") == {"seconds_read": seconds, "seconds": seconds, "waiting": False}
            assert diarize("third").status_code == 429
            for route in "/identify", "/diarize":
                assert post(client, route, audio=upload(JOHN)).status_code == 200
            assert not first.done()
        finally:
            go.set()
        assert first.result().json()["turns"] == second.result().json()["turns"]
    assert not client.desk.long_jobs and not client.desk.watched
