import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from earmark.audio.reading import Part, read
from earmark.errors import AudioError, FormatError
from earmark.formats.inputs import Clip, find_clips
from earmark.formats.kaldi_archive import read_archive
from earmark.formats.kaldi_data import write_data_directory

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(files):
    for name in files:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(files[name].encode() if isinstance(files, dict) else b"")


def labelled(*inputs, **options):
    return [(clip.id, clip.speaker, clip.session) for clip in find_clips(inputs, **options)]


def test_a_folder_gives_ids_and_labels():
    make(["in/bo/x.WAV", "in/al/s1/é 1.flac", "in/loose.mp3", "in/al/notes.txt", "in/bo/._x.wav", "in/.trash/y.wav"])
    expected = [("al/s1/é 1.flac", "al", "s1"), ("bo/x.WAV", "bo", None), ("loose.mp3", None, None)]
    assert labelled("in") == expected
    assert labelled("in", root=".") == [(f"in/{name}", *labels) for name, *labels in expected]


def test_links_are_followed_but_not_in_circles():
    make(["store/x.wav", "in/al/y.wav"])
    Path("in/bo").symlink_to("../store")
    Path("in/al/up").symlink_to("..")
    assert [clip.id for clip in find_clips("in")] == ["al/y.wav", "bo/x.wav"]


def test_loose_files_and_repeats():
    make(["a/x.wav", "b/x.wav", "empty/notes.txt"])
    assert labelled("a/x.wav") == [("x.wav", None, None)]
    assert labelled("a/x.wav", Path("b/x.wav").absolute()) == [("a/x.wav", None, None), ("b/x.wav", None, None)]
    assert labelled("a", "b", root=".") == [("a/x.wav", None, None), ("b/x.wav", None, None)]
    for inputs, message in [
        (["a", "b"], "x.wav is repeated.*--root"),
        (["a/x.wav"] * 2, "once"),
        (["empty"], "no rec"),
    ]:
        with pytest.raises(FormatError, match=message):
            find_clips(inputs)


def test_folders_do_not_import_polars():
    make(["in/x.wav"])
    code = (
        "import sys, earmark.formats.inputs as i, earmark.formats.embeddings; i.find_clips('in'); print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "numpy" in modules and not {"polars", "scipy", "matplotlib"} & set(modules)


@pytest.mark.parametrize(
    "text",
    [
        "path,speaker\nal/my 1.wav,al\nbo/2.wav,bo\n",
        "file,name\nal/my 1.wav,al\nbo/2.wav,bo\n",
        "\ufeffAudio files\r\n\r\nSpeaker;File name;Notes\r\nal;al\\my 1.wav;\r\nbo;./bo/2.wav;fine\r\n",
        "al/my 1.wav,al\nbo/2.wav,bo\n",
        "al\tal/my 1.wav\nbo\tbo/2.wav\n",
        'al "al/my 1.wav"\nbo bo/2.wav\n',
        "al/my 1.wav\nbo/2.wav\n",
        "File name\nal/my 1.wav\nbo/2.wav\n",
    ],
)
def test_lists(text):
    make({"set/list.csv": text, "set/al/my 1.wav": "", "set/bo/2.wav": ""})
    assert find_clips("set/list.csv") == [
        Clip("al/my 1.wav", Path("set/al/my 1.wav"), speaker="al"),
        Clip("bo/2.wav", Path("set/bo/2.wav"), speaker="bo"),
    ]


@pytest.mark.parametrize(("name", "line"), [("list.txt", "{}"), ("wav.scp", "key {}")])
def test_a_list_from_another_system_finds_its_files(name, line):
    make({f"set/{name}": line.format("zoe\u0308\\1.wav"), "set/zoë/1.wav": ""})
    assert find_clips(f"set/{name}")[0].audio.samefile("set/zoë/1.wav")


def test_parts_in_a_list():
    make({"list.tsv": "path\tstart\tend (s)\tchannel\tsession\nx.wav\t0,5\t1:02\tB\ts\nx.wav\t70\t\t\t\n"})
    assert find_clips("list.tsv", root="audio") == [
        Clip("x.wav@2@0.5-62", Path("audio/x.wav"), Part(2, 0.5, 62), session="s"),
        Clip("x.wav@70-", Path("audio/x.wav"), Part(None, 70, None)),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,start,end\nx.wav,3,2\n", "line 2.*no span"),
        ("ID,duration,wav,start,stop\nu,3.0,x.wav,0,48000\n", "line 2.*in seconds"),
        ("path,end\nx.wav,1e30\n", "line 2.*'1e30' as its end"),
        ("path,channel\nx.wav,0\n", "line 2.*'0' as its channel"),
        ("path,speaker\n,al\n", "line 2.*no path"),
    ],
)
def test_list_faults(text, message):
    make({"list.csv": text})
    with pytest.raises(FormatError, match=message):
        find_clips("list.csv")


def test_a_kaldi_directory():
    make(
        {
            "data/wav.scp": "r1 my audio/x.wav\r\nr2 /opt/sph2pipe -f wav -p -c 2 '/c/y z.sph' |\n",
            "data/segments": "u1 r1 0.5 2\nu2 r2 1 -1\nu3 r1 0 1 1\n",
            "data/utt2spk": "u1 al\nu2 bo\n",
        }
    )
    assert find_clips("data") == [
        Clip("u1", Path("my audio/x.wav"), Part(None, 0.5, 2), "al", "r1"),
        Clip("u2", Path("/c/y z.sph"), Part(2, 1, None), "bo", "r2"),
        Clip("u3", Path("my audio/x.wav"), Part(2, 0, 1), None, "r1"),
    ]


@pytest.mark.parametrize("line", ["u r9 0 1", "u r1 2 1", "u r1 0", "u r1 0 nan", "u r1 0 1 x", "u0 r1 0 1"])
def test_bad_segments(line):
    make({"data/wav.scp": "r1 x.wav\n", "data/segments": f"u0 r1 0 1\n{line}\n"})
    with pytest.raises(FormatError, match="segments, line 2"):
        find_clips("data")


@pytest.mark.parametrize(
    "command", ["touch ran", "sph2pipe x.sph; touch ran", 'sph2pipe "$(touch ran)"', "sph2pipe -t 1:2 x"]
)
def test_commands_are_refused_by_default(command):
    make({"data/wav.scp": f"r {command} |\n"})
    with pytest.raises(FormatError, match=r"line 1.*--allow-commands"):
        find_clips("data")
    assert not Path("ran").exists()


def test_an_allowed_command_runs_when_its_clip_is_read():
    soundfile.write("x.wav", np.sin(np.arange(8000)) / 2, 16000)
    make({"data/wav.scp": "good touch ran; cat x.wav |\nbad cat absent.wav |\ntext echo hello |\n"})
    good, bad, text = find_clips("data", allow_commands=True)
    assert not Path("ran").exists()
    with good.open() as audio:
        np.testing.assert_array_equal(read(audio, 16000), read("x.wav", 16000))
    for clip, message in [(bad, "^bad: the command.*absent.wav"), (text, "^text: ")]:
        with pytest.raises(AudioError, match=message), clip.open() as audio:
            read(audio, 16000)


@pytest.mark.parametrize("parts", [(Part(), Part()), (Part(2, 0.25, 0.75), Part(1, 0.5))])
def test_a_written_directory_reads_back(parts):
    audio = Path("my x.wav").absolute()
    clips = [Clip("al 1", audio, parts[0], "al b", "s1"), Clip("bo-2", audio, parts[1], "bo", "s2")]
    write_data_directory("data", clips[::-1])
    assert find_clips("data") == clips


def test_kaldi_reads_a_written_directory(kaldi):
    soundfile.write("x.wav", np.sin(np.arange(32000)).reshape(-1, 2) / 2, 16000)
    write_data_directory("data", [Clip("a 1", Path("x.wav"), Part(2, 0.25, 0.75)), Clip("b", Path("x.wav"), Part(1))])
    kaldi("extract-segments", "scp:data/wav.scp", "data/segments", "ark:cut.ark")
    kaldi("compute-mfcc-feats", "ark:cut.ark", "ark:mfcc.ark")
    assert {key: len(frames) for key, frames in read_archive("mfcc.ark")} == {"a 1": 48, "b": 98}
