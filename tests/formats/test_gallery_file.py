"""What the file promises: privacy, old versions, and nothing lost."""

import csv
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
import unicodedata
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from earmark import EarmarkError, FormatError, Gallery
from earmark.formats import gallery as store
from earmark.formats.gallery import writing
from earmark.formats.gallery_export import read_export, write_export
from earmark.formats.gallery_names import name_key, person_name
from earmark.formats.gallery_records import Entry, Person
from tests.garbling import room_for
from tests.tasks.gallery_people import model, voice

pytest.importorskip("resource")
ROOT = Path(__file__).parents[2]
SAMPLES = Path(__file__).with_name("samples")
PRELUDE = """
import itertools, os, sys
from earmark import Gallery
from earmark.formats.gallery_records import Entry
from earmark.formats.gallery import writing
from tests.tasks.gallery_people import model, voice
gallery = Gallery(sys.argv[1], model(calibrated=False))
"""


@pytest.fixture
def gallery(tmp_path):
    return Gallery(tmp_path / "a folder?#%20" / "people.db", model(calibrated=False))


def start(code, *arguments):
    command = [sys.executable, "-c", PRELUDE + code, *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


def counts(gallery):
    found = {person.name: person.clips for person in gallery.people()}
    assert sql(gallery.path, "PRAGMA integrity_check") == [("ok",)]
    return found


def on_disk(gallery):
    return b"".join(path.read_bytes() for path in gallery.path.parent.iterdir())


def test_only_the_owner_can_read_the_file_and_its_journal(gallery, tmp_path):
    gallery.enroll("Ann", voice(0, 0))
    with writing(gallery.path) as tables:
        tables.rename("Ann", "Anne")
        assert [path.stat().st_mode & 0o777 for path in gallery.path.parent.iterdir()] == [0o600] * 2
    assert list(gallery.path.parent.iterdir()) == [gallery.path]
    (empty := tmp_path / "empty").touch(0o644)
    assert not len(Gallery(empty))
    Gallery(empty, gallery.model).enroll("Ann", voice(0, 0))
    assert empty.stat().st_mode & 0o777 == 0o600


def test_forgetting_leaves_no_byte_of_the_person(gallery):
    people = np.random.default_rng(0).permutation(600).tolist()
    for clip in range(2):  # In a random order, so that pages are split and rows moved.
        with writing(gallery.path, create=True) as tables:
            tables.add([Entry(f"<name {p}>", f"<file {p}>", voice(p, clip)) for p in people], "")
    gallery.rename(f"<name {people[0]}>", "<a later name>")

    def traces(person):
        clips = [voice(person, clip) for clip in range(2)]
        texts = [f"<name {person}>", f"<file {person}>", *(clip.clip_hash[8:24] for clip in clips)]
        return [*map(str.encode, texts), *(clip.vector[at : at + 3].tobytes() for clip in clips for at in (0, 20, 45))]

    gallery.forget("<a later name>", *(f"<name {person}>" for person in people[1:400]))
    left = on_disk(gallery)
    assert not [trace for person in people[:400] for trace in traces(person) if trace in left]
    assert b"a later name" not in left
    assert all(trace in left for person in people[400:] for trace in traces(person))
    assert counts(gallery) == {f"<name {person}>": 2 for person in people[400:]}


def test_a_sweep_that_was_cut_short_is_made_up_for(gallery):
    gallery.enroll("Bob", voice(1, 0))
    gallery.enroll("Annabel", *(voice(0, clip) for clip in range(200)))
    with writing(gallery.path) as tables:
        tables.remove(tables.person("Annabel"))
    size = gallery.path.stat().st_size
    with room_for(4096), pytest.raises(EarmarkError, match=r"disk is full.*traces until you repeat"):
        gallery.forget("Annabel")
    with pytest.raises(EarmarkError, match="nobody named Annabel"):
        gallery.forget("Annabel")
    assert gallery.path.stat().st_size < size / 2 and counts(gallery) == {"Bob": 1}


def test_a_kill_at_any_moment_loses_nothing_that_was_confirmed(gallery):
    code = """
for person in itertools.count(int(sys.argv[2])):
    gallery.enroll(str(person), *(voice(person, clip) for clip in range(3)))
    print(person, flush=True)
"""
    confirmed = []
    for attempt in range(3):
        with start(code, gallery.path, attempt * 10**5) as child:
            first = child.stdout.readline()
            time.sleep(0.013 * (attempt + 1))
            child.kill()
            confirmed += (first + child.stdout.read()).split()
        found = counts(gallery)
        assert set(found.values()) == {3} and set(confirmed) <= set(found) and len(confirmed) > attempt


def test_a_kill_in_the_middle_of_a_write_is_undone(gallery):
    gallery.enroll("Ann", voice(0, 0))
    before = gallery.path.read_bytes()
    code = """
from dataclasses import replace
large = [replace(voice(1, clip), vector=voice(1, clip).vector.repeat(1000)) for clip in range(40)]
with writing(gallery.path) as tables:
    tables.add([Entry("Bob", "", each, "face") for each in large], "")
    os.kill(os.getpid(), 9)
"""
    with start(code, gallery.path) as child:
        assert child.wait() == -9
    assert gallery.path.stat().st_size > len(before)  # The half-done write had reached the file.
    assert counts(gallery) == {"Ann": 1} and gallery.path.read_bytes() == before


@pytest.mark.parametrize("room", [0, 5000, 50_000])
def test_a_full_disk_is_an_error_that_loses_nothing(gallery, room):
    gallery.enroll("0", voice(0, 0))
    confirmed = {"0": 1}
    with room_for(room), pytest.raises(EarmarkError, match="disk is full"):
        for person in range(1, 100):
            gallery.enroll(str(person), *(voice(person, clip) for clip in range(5)))
            confirmed[str(person)] = 5
    assert counts(gallery) == confirmed
    gallery.enroll("later", voice(500, 0))
    assert len(gallery) == len(confirmed) + 1


def test_two_writers_at_once_both_get_everything_in(gallery):
    code = """
print(flush=True)
sys.stdin.readline()
for clip in range(int(sys.argv[2]), 40, 2):
    gallery.enroll("both", voice(0, clip))
    gallery.enroll(str(clip), voice(1 + clip, 0))
"""
    with start(code, gallery.path, 0) as one, start(code, gallery.path, 1) as other:
        for child in one, other:
            child.stdout.readline()
        for child in one, other:
            child.stdin.close()
        assert one.wait() == other.wait() == 0
    assert counts(gallery) == {"both": 40} | {str(clip): 1 for clip in range(40)}


def test_a_writer_that_never_lets_go_is_named(gallery, monkeypatch):
    monkeypatch.setattr(store, "PATIENCE", 0.01)
    with writing(gallery.path, create=True), pytest.raises(EarmarkError, match="kept it locked"):
        gallery.enroll("Ann", voice(0, 0))


@pytest.mark.parametrize("cell", ["people SET name", "prints SET clip", "prints SET source", "prints SET seconds"])
def test_a_cell_of_the_wrong_type_is_damage(gallery, cell):
    gallery.enroll("Ann", voice(0, 0))
    sql(gallery.path, f"UPDATE {cell} = x'00ff'")
    with pytest.raises(FormatError, match="is damaged"):
        gallery.clips("Ann")


def test_ctrl_c_ends_the_wait_for_a_writer(gallery, monkeypatch):
    monkeypatch.setattr(store, "PATIENCE", 10**6)
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with writing(gallery.path, create=True), pytest.raises(KeyboardInterrupt):
        threading.Timer(0.3, signal.raise_signal, [signal.SIGUSR1]).start()
        gallery.enroll("Ann", voice(0, 0))
    signal.signal(signal.SIGUSR1, before)


def test_an_export_keeps_every_bit_of_vectors_of_any_size(tmp_path):
    rng = np.random.default_rng(0)
    vectors = [np.float32(rng.normal(size=size) * 10.0 ** rng.integers(-20, 20, size)) for size in (48, 128, 48, 1)]
    write_export(tmp_path / "x", "", [Entry("Ann", "", replace(voice(0, 0), vector=each)) for each in vectors])
    assert [each.voiceprint.vector.tolist() for each in read_export(tmp_path / "x")[1]] == [v.tolist() for v in vectors]


@pytest.mark.parametrize("sample", ["version1.gallery", "version1.jsonl"])
def test_the_first_version_still_opens(tmp_path, sample):
    gallery = Gallery(tmp_path / "g", model())
    if sample.endswith(".jsonl"):
        Gallery(gallery.path).import_(SAMPLES / sample)
    else:
        shutil.copy(SAMPLES / sample, gallery.path)
    assert gallery.people() == [Person("Ann", 2, 7.0, faces=1), Person("Zoë 李", 1, 0.0)]
    first, _, face = gallery.clips("Ann")
    assert (first.source, first.voiceprint.quality, face.modality) == ("ann/1.wav", {"snr": 20.0}, "face")
    assert first.voiceprint.vector.tolist() == list(range(48))
    assert gallery.identify(first.voiceprint).name == "Ann"
    assert gallery.enroll("Ann", first.voiceprint).repeated == {"Ann": 1}


def test_a_later_version_is_refused(gallery):
    gallery.enroll("Ann", voice(0, 0))
    sql(gallery.path, "PRAGMA user_version = 2")
    with pytest.raises(FormatError, match=r"version 2.*Upgrade"):
        gallery.enroll("Bob", voice(1, 0))


def test_other_files_are_refused_and_left_alone(gallery, tmp_path):
    sql(tmp_path / "other.db", "CREATE TABLE people (name)")
    shutil.copy(ROOT / "examples/john-1.flac", tmp_path)
    (tmp_path / "byte").write_text("\n")
    for name in "other.db", "john-1.flac", "byte":
        before = (tmp_path / name).read_bytes(), (tmp_path / name).stat().st_mode
        with pytest.raises(FormatError, match="not an Earmark gallery"):
            Gallery(tmp_path / name, gallery.model).enroll("Ann", voice(0, 0))
        assert ((tmp_path / name).read_bytes(), (tmp_path / name).stat().st_mode) == before
    with pytest.raises(FormatError, match="not a gallery file"):
        Gallery(tmp_path, gallery.model).enroll("Ann", voice(0, 0))
    for use in gallery.search, lambda: gallery.forget("Ann"), lambda: gallery.rename("Ann", "Bob"):
        with pytest.raises(FormatError, match="does not exist"):
            use()
    assert not gallery.path.parent.exists()


@pytest.mark.parametrize(
    "damage",
    ["cut", "vector = x'00'", f"vector = x'{'ff' * 4 * 48}'", "quality_names = '['", "quality = 3", "person = 9"],
    ids=lambda damage: damage[:16],
)
def test_damage_is_named(gallery, damage):
    gallery.enroll("Ann", *(voice(0, clip) for clip in range(50)))
    if damage == "cut":
        gallery.path.write_bytes(gallery.path.read_bytes()[:-5000])
    else:
        sql(gallery.path, f"UPDATE prints SET {damage} WHERE rowid = 2")
    with pytest.raises(FormatError, match="is damaged"):
        gallery.search()


@pytest.mark.parametrize(
    "spellings",
    [
        ["Zoë Müller", unicodedata.normalize("NFD", "Zoë Müller"), " Zoë\xa0 Müller\r\n", "\ufeff\u202aZoë Müller"],
        ["O'Brien", "O\u2019Brien"],
        ["김민준", unicodedata.normalize("NFD", "김민준")],
        ["タナカ 2", "ﾀﾅｶ\u3000\uff12"],
        ["نیک\u200cپی", "\u200fنیک\u200cپی"],
        ["Robert'); DROP TABLE people; --"],
    ],
)
def test_one_name_is_one_person_on_any_keyboard(gallery, spellings):
    for clip, name in enumerate(spellings):
        assert gallery.enroll(name, voice(0, clip)).added == {spellings[0]: 1}
    assert counts(gallery) == {spellings[0]: len(spellings)}
    gallery.forget(spellings[-1])
    assert not len(gallery)


@pytest.mark.parametrize("name", ["", " \t", "\u200b", "\u200d", "a\x1b[2J", "a\0", "a\x9b", "\udcff", "x" * 201, None])
def test_what_cannot_be_a_name_is_refused(gallery, name):
    with pytest.raises(FormatError) as caught:
        gallery.enroll(name, voice(0, 0))
    assert str(caught.value).isprintable() and not gallery.path.exists()


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.text(st.sampled_from("aé e\u0301\u0327\u200b\u200d\u202e\u2028\n\x85\x1b\xa8\u2019\ufb01\u3000"), max_size=6))
def test_a_kept_name_is_one_line_and_finds_itself(text):
    try:
        name = person_name(text)
    except FormatError:
        return
    assert name.replace("\u200d", "").isprintable() and person_name(name) == name
    assert name_key(name) == name_key(text) == name_key(unicodedata.normalize("NFD", text))


def test_a_spreadsheet_gets_names_as_text(gallery, tmp_path):
    for person, name in enumerate(["=1+1", "@x", 'a;=2, "b"', "Zoë"]):
        gallery.enroll(name, voice(person, 0))
    gallery.export(tmp_path / "people.csv")
    text = (tmp_path / "people.csv").read_text("utf-8")
    assert text.startswith("\ufeff")
    assert [row[0] for row in csv.reader(text[1:].splitlines())] == ["name", "'=1+1", "'@x", 'a;=2, "b"', "Zoë"]
