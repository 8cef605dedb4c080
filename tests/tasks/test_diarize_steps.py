import numpy as np

import earmark
from earmark.audio.reading import read
from earmark.formats.clip import Clip
from earmark.tasks import diarize_steps
from earmark.tasks.diarize_steps import listen


def talk(examples, times):
    return np.tile(np.concatenate([read(path, 16000) for path in sorted(examples.glob("*.flac"))]), times), 16000


def test_a_recording_is_heard_alike_whatever_the_batch_and_the_cores(examples):
    clips = [Clip("other", examples / "john-1.flac"), Clip("talk", talk(examples, 2))]
    (alone,) = listen(earmark.load("builtin", workers=1).embedders[0], clips[1:])
    _, second = listen(earmark.load("builtin", workers=3).embedders[0], clips)
    np.testing.assert_array_equal(alone.spans, second.spans)
    np.testing.assert_array_equal(alone.vectors, second.vectors)


def test_each_step_keeps_its_vector_however_spans_share_tapes(examples, monkeypatch):
    embedder, clips, heard = earmark.load("builtin").embedders[0], [Clip("talk", talk(examples, 8))], []
    monkeypatch.setattr(diarize_steps, "SPAN_SECONDS", 10)
    for spans in 1, 4, 100:
        monkeypatch.setattr(diarize_steps, "ROUND_SPANS", spans)
        heard += listen(embedder, clips)
    for steps in heard[1:]:
        np.testing.assert_array_equal(steps.spans, heard[0].spans)
        np.testing.assert_allclose(steps.vectors, heard[0].vectors, atol=1e-3)
