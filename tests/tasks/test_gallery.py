import json
import shutil
import sqlite3
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from earmark import (
    EarmarkError,
    EarmarkWarning,
    FormatError,
    Gallery,
    ModelError,
    UnknownPersonError,
    Voiceprints,
    write_embeddings,
)
from earmark.backend.chain import Backend
from earmark.backend.cohort import Cohort
from earmark.backend.plda import Plda
from earmark.backend.transforms import Centre
from earmark.formats.gallery import writing
from earmark.formats.gallery_records import Entry
from earmark.formats.gallery_tables import NOTED_PEOPLE, Tables
from earmark.formats.trials import Trials
from earmark.metrics.detection import eer
from tests.tasks.gallery_people import SIZE, model, voice

pytestmark = pytest.mark.filterwarnings("error::earmark.EarmarkWarning")


@pytest.fixture
def gallery(tmp_path):
    made = Gallery(tmp_path / "people.db", model())
    for person, name in enumerate(["Ann", "Bob", "Cy"]):
        made.enroll(name, [voice(person, clip) for clip in range(person + 1)])
    return made


def crowd(people, clips, **options):
    pairs = [(person, clip) for person in range(people) for clip in range(clips)]
    return Voiceprints.stack([f"p{p}/{c}" for p, c in pairs], [voice(*pair, **options) for pair in pairs])


def counts(gallery):
    return {person.name: person.clips for person in gallery.people()}


def test_known_people_are_named_and_a_stranger_is_nobody(gallery):
    known, stranger = gallery.identify(voice(1, 50)), gallery.identify(voice(9, 0), runners_up=2)
    assert known and known.name == "Bob" and known.llr >= known.threshold
    assert {each.name for each in known.runners_up} == {"Ann", "Cy"}
    assert known.llr > known.runners_up[0].llr > known.runners_up[1].llr
    assert not stranger and stranger.name is None and len(stranger.runners_up) == 2
    assert stranger.threshold > stranger.llr == stranger.runners_up[0].llr
    assert gallery.identify(voice(1, 50), runners_up=0).name == "Bob"
    assert gallery.verify("Bob", voice(1, 50)) and not gallery.verify("Ann", voice(1, 50))
    assert (len(gallery), list(gallery), "Bob" in gallery, "Di" in gallery) == (3, ["Ann", "Bob", "Cy"], True, False)


def trained_backend():
    clips = crowd(80, 3)
    plda = Plda.fit(clips.vectors, [name.split("/")[0] for name in clips.ids])
    return Backend((Centre(clips.vectors.mean(axis=0)),), plda, Cohort(clips.vectors[::5], 20))


@pytest.mark.parametrize("backend", [Backend, trained_backend])
@pytest.mark.parametrize("extractors", [["one"], ["one", "other"]])
def test_people_are_scored_as_a_trial_list_scores_their_clips(tmp_path, backend, extractors):
    loaded, people = model(*extractors, backend=backend()), {"a": [0], "b": [1, 2, 3], "c": [4, 5]}
    owners = [0, 1, 1, 1, 2, 2, 1]
    made = [[voice(owner, clip, extractor) for clip, owner in enumerate(owners)] for extractor in extractors]
    for column in made:
        column[5] = replace(column[5], quality={})  # So that one person is of unknown quality.
    voices, gallery = list(zip(*made, strict=True)), Gallery(tmp_path / "g", loaded)
    with warnings.catch_warnings(action="ignore"):
        for clip in 4, 1, 0, 2, 5, 3:
            gallery.enroll("abc"[owners[clip]], voices[clip])
    wanted = loaded.score(
        Trials.from_pairs("abc", "666"),
        embeddings=[Voiceprints.stack("0123456", column) for column in made],
        enrolments={name: list(map(str, clips)) for name, clips in people.items()},
    ).scores
    found = gallery.identify(voices[6])
    llrs = {found.name: found.llr} | {each.name: each.llr for each in found.runners_up}
    assert_allclose([llrs[name] for name in people], wanted, atol=1e-3)
    assert_allclose([gallery.verify(name, voices[6]).llr for name in people], wanted, atol=1e-3)
    assert counts(gallery) == {"a": 1, "b": 3, "c": 2}


def test_a_person_of_one_clip_gets_the_verdict_of_that_clip(gallery):
    one, other = gallery.verify("Ann", voice(0, 7)), gallery.model.verify(voice(0, 0), voice(0, 7))
    assert one.llr == pytest.approx(other.llr, abs=1e-4)
    assert (one.threshold, one.speech_seconds) == (other.threshold, other.speech_seconds)
    assert gallery.verify("Cy", voice(0, 7)).speech_seconds[0] == sum(voice(2, c).speech_seconds for c in range(3))


def test_several_clips_give_fewer_errors_than_one(tmp_path):
    rates = []
    for clips in 1, 4:
        gallery = Gallery(tmp_path / str(clips), model())
        with warnings.catch_warnings(action="ignore"):
            gallery.import_(crowd(100, clips, noise=1.3))
        llrs = np.array([gallery.search().scores((voice(person, 9, noise=1.3),))[1] for person in range(100)])
        rates.append(eer(llrs.ravel(), np.eye(100, dtype=bool).ravel()))
    assert rates[1] < rates[0] / 2


def test_the_bound_on_strangers_holds_for_the_whole_gallery(tmp_path):
    gallery = Gallery(tmp_path / "g", model())
    gallery.import_(crowd(40, 2))
    found = [gallery.identify(voice(1000 + stranger, 0), false_accepts=0.1) for stranger in range(300)]
    assert 0.02 < np.mean([bool(each) for each in found]) < 0.13
    assert np.mean([each.llr >= gallery.model.data.calibration.threshold(0.1) for each in found]) > 0.9
    assert all(gallery.identify(voice(person, 5), false_accepts=0.1).name == f"p{person}" for person in range(40))


@pytest.mark.parametrize("share", [0, 1, 2, -0.1, np.nan])
def test_a_share_that_is_none_is_refused_even_where_its_nth_is_one(gallery, share):
    with pytest.raises(EarmarkError, match="between 0 and 1"):
        gallery.identify(voice(0, 5), false_accepts=share)


def test_the_same_clip_counts_once(gallery):
    before = gallery.verify("Bob", voice(1, 9))
    again = gallery.enroll("Bob", voice(1, 0), voice(1, 1), voice(1, 1))
    assert (again.added["Bob"], again.repeated["Bob"], gallery.verify("Bob", voice(1, 9))) == (0, 3, before)
    unhashed = replace(voice(1, 2), clip_hash="")
    more = gallery.enroll("Bob", unhashed, unhashed, replace(voice(1, 3), clip_hash=""))
    assert (more.added["Bob"], more.repeated["Bob"], counts(gallery)["Bob"]) == (2, 1, 4)


def test_a_clip_of_somebody_else_is_doubted_and_can_be_taken_out(gallery):
    odd = voice(7, 0)
    with pytest.warns(EarmarkWarning, match=f"does not sound like.*--clip {odd.clip_hash[:8]}") as caught:
        result = gallery.enroll("Di", *(voice(3, clip) for clip in range(20)), odd)
    assert len(caught) == len(result.doubts) == 1
    gallery.enroll("Di", voice(3, 20))  # The old doubt is not raised again.
    with pytest.warns(EarmarkWarning, match="does not sound like"):
        gallery.enroll("Ann", voice(8, 0))
    with pytest.warns(EarmarkWarning, match="also enrolled as Bob"):
        gallery.enroll("Robert", voice(1, 0))
    for clip in "<voiceprint>", "", odd.clip_hash[:2]:
        with pytest.raises(EarmarkError, match="clips called"):
            gallery.forget("Di", clip=clip)
    gallery.forget("Di", clip=odd.clip_hash[:8])
    gallery.forget("Robert", clip="<voiceprint>")
    assert counts(gallery) == {"Ann": 2, "Bob": 2, "Cy": 3, "Di": 21}


def test_renaming_merges_only_on_request(gallery):
    gallery.rename("Bob", "Rob")
    assert gallery.identify(voice(1, 9)).name == "Rob"
    with pytest.raises(EarmarkError, match="already has Cy"):
        gallery.rename("Rob", "Cy")
    with pytest.warns(EarmarkWarning):
        gallery.enroll("Robert", voice(1, 1), voice(1, 2))
    gallery.rename("Robert", "Rob", merge=True)
    gallery.rename("Rob", " Rob", merge=True)
    assert counts(gallery) == {"Ann": 1, "Cy": 3, "Rob": 3}


def test_an_unknown_name_changes_nothing(gallery):
    with pytest.raises(UnknownPersonError, match=r"nobody named bob\. Did you mean Bob\?"):
        gallery.forget("Ann", "bob")
    with pytest.raises(UnknownPersonError):
        gallery.verify("Di", voice(0, 0))
    assert len(gallery) == 3


def test_an_open_gallery_sees_what_others_write(gallery):
    search = gallery.search()
    assert gallery.search() is search
    other = Gallery(gallery.path, model())
    other.enroll("Di", voice(3, 0))
    assert gallery.identify(voice(3, 1)).name == "Di"
    other.forget("Di", "Ann", "Bob", "Cy")
    nobody = gallery.identify(voice(3, 1))
    assert (nobody.name, nobody.llr, nobody.runners_up) == (None, None, ())


@pytest.mark.parametrize("extractors", [["one"], ["one", "other"]])
def test_after_any_writes_an_open_gallery_equals_one_that_was_just_opened(tmp_path, extractors):
    loaded, rng = model(*extractors, backend=trained_backend()), np.random.default_rng(0)
    gallery, query = Gallery(tmp_path / "g", loaded), tuple(voice(1, 999, each) for each in extractors)
    gallery.enroll("stays", query)
    warnings.simplefilter("ignore", EarmarkWarning)  # Merged people have unlike clips.
    for step in range(70):
        writer, names = Gallery(gallery.path, loaded) if step % 2 else gallery, list(gallery)[:-1]
        person, action = int(rng.integers(6)), rng.integers(6) if names else 0
        if action < 2:
            made = (voice(person, step, each) for each in extractors)
            writer.enroll(f"p{person}", tuple(replace(each, quality={}) if action else each for each in made))
        elif action == 2:
            Gallery(gallery.path, model(extractors[-1])).enroll(f"p{person}", voice(person, step, extractors[-1]))
        elif action == 3:
            writer.rename(names[person % len(names)], f"p{rng.integers(6)}", merge=True)
        else:
            name = names[person % len(names)]
            writer.forget(name, clip=writer.clips(name)[0].voiceprint.clip_hash if action == 4 else None)
        if rng.random() < 0.6:
            kept, fresh = gallery.search(), Gallery(gallery.path, loaded).search()
            assert kept.names == fresh.names
            for ours, right in zip(kept.scores(query), fresh.scores(query), strict=True):
                assert_allclose(ours, right, atol=1e-3)


def test_after_a_write_only_the_people_whom_it_changed_are_read(gallery, tmp_path, monkeypatch):
    def voiceprints(tables, extractor, people=None, *rest):
        asked.append(people and len(people))
        return usual(tables, extractor, people, *rest)

    asked, usual, other = [], Tables.voiceprints, Gallery(gallery.path, model())
    gallery.search()
    shutil.copy(gallery.path, tmp_path / "backup")
    monkeypatch.setattr(Tables, "voiceprints", voiceprints)
    for write, people, read in [
        (lambda: (other.enroll("Di", voice(3, 0)), other.rename("Ann", "Anne")), 4, 2),
        (lambda: gallery.forget("Bob"), 3, 1),
        (lambda: shutil.copy(tmp_path / "backup", gallery.path), 3, None),
        (lambda: other.import_(crowd(NOTED_PEOPLE + 4, 1).take(slice(3, None))), NOTED_PEOPLE + 4, None),
    ]:
        write()
        assert len(gallery.search().names) == people and asked[-1] == read


def test_threads_share_one_gallery(gallery):
    def visit(person):
        gallery.enroll(f"p{person}", voice(person, 0), voice(person, 1))
        name = gallery.identify(voice(person, 2)).name
        if person % 2:
            gallery.forget(f"p{person}")
        return name

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(visit, range(10, 34))) == [f"p{person}" for person in range(10, 34)]
    assert len(gallery) == 3 + 12


def test_another_extractor_is_refused(gallery, tmp_path):
    for other in model("other"), model("one", "other"):
        with pytest.raises(ModelError, match="enrol the recordings again into a new gallery"):
            Gallery(gallery.path, other).identify(voice(0, 0, "other"))
    for wrong in voice(0, 5, "other"), voice(0, 5, ""), replace(voice(0, 5), vector=np.ones(SIZE + 1, np.float32)):
        for use in gallery.identify, lambda sample: gallery.enroll("Ann", sample):
            with pytest.raises(ModelError):
                use(wrong)
    with pytest.raises(FormatError, match="NaN"):
        gallery.enroll("Ann", replace(voice(0, 5), vector=np.full(SIZE, np.nan)))
    late = Gallery(tmp_path / "new", model("other"))
    assert late.model  # It has its model before anybody has written.
    Gallery(late.path, model()).enroll("Ann", voice(0, 0))
    with pytest.raises(ModelError, match="does not match"):
        late.enroll("Bob", voice(1, 0, "other"))
    with pytest.raises(ModelError, match="does not match"):
        late.identify(voice(1, 0, "other"))
    assert counts(gallery) == {"Ann": 1, "Bob": 2, "Cy": 3}


def test_an_emptied_gallery_takes_any_extractor(gallery):
    gallery.forget(*gallery)
    other = Gallery(gallery.path, model("other"))
    other.enroll("Ann", voice(0, 0, "other"))
    assert other.identify(voice(0, 1, "other")).name == "Ann"


def test_a_model_without_a_calibration_enrols_but_names_nobody(gallery):
    plain = Gallery(gallery.path, model(calibrated=False))
    plain.enroll("Ann", voice(0, 1))
    with pytest.raises(ModelError, match="no calibration"):
        plain.identify(voice(0, 2))
    assert plain.verify("Ann", voice(0, 2)).same is None


def test_faces_lie_beside_voices_and_go_with_them(gallery):
    face = replace(voice(0, 0, "eyes"), vector=np.ones(5, np.float32))
    with writing(gallery.path) as tables:
        tables.add([Entry(name, "photo.jpg", face, "face") for name in ("Ann", "Di")], "")
    assert gallery.search().names == ["Ann", "Bob", "Cy"] and gallery.identify(voice(0, 1)).name == "Ann"
    assert [entry.modality for entry in gallery.clips("Ann")] == ["voice", "face"]
    with pytest.raises(ModelError, match="no voiceprint of Di"):
        gallery.verify("Di", voice(0, 1))
    gallery.forget("Ann", "Di")
    assert b"photo.jpg" not in gallery.path.read_bytes()


def test_a_person_who_lacks_one_system_is_scored_by_the_other(tmp_path):
    fused = Gallery(tmp_path / "g", model("one", "other"))
    fused.enroll("Bob", (voice(1, 0), voice(1, 0, "other")))
    Gallery(fused.path, model("other")).enroll("Ann", voice(0, 0, "other"))
    for person, name in enumerate(["Ann", "Bob"]):
        query = voice(person, 1), voice(person, 1, "other")
        assert fused.identify(query).name == name and fused.verify(name, query)


def test_the_model_is_remembered_from_any_folder_and_after_a_move(tmp_path, monkeypatch):
    monkeypatch.delenv("EARMARK_MODEL", raising=False)
    monkeypatch.chdir(tmp_path)
    model().save("mine")
    model("other").save("unrelated")
    model(backend=Backend((Centre(np.full(SIZE, 0.1)),))).save("better")
    Gallery("g", "mine").enroll("Ann", voice(0, 0))
    monkeypatch.chdir("unrelated")
    path, query = tmp_path / "g", voice(0, 1)
    llr = Gallery(path).identify(query).llr
    assert Gallery(path, tmp_path / "better").identify(query).llr != llr
    Gallery(path, tmp_path / "better").enroll("Bob", voice(1, 0))
    monkeypatch.setenv("EARMARK_MODEL", str(tmp_path / "better"))
    assert Gallery(path).identify(query).llr == llr

    shutil.move(tmp_path / "mine", tmp_path / "moved")
    assert Gallery(path).model.source == str(tmp_path / "better")
    monkeypatch.setenv("EARMARK_MODEL", str(tmp_path / "unrelated"))
    with pytest.raises(ModelError, match=r"mine is no longer there.*earmark gallery model"):
        Gallery(path).identify(query)
    Gallery(path).forget("Bob")  # Upkeep needs no model.
    with pytest.raises(ModelError, match="does not match"):
        Gallery(path, tmp_path / "unrelated").remember_model()
    Gallery(path, tmp_path / "moved").remember_model()
    assert Gallery(path).identify(query).llr == llr


def test_an_export_reads_back_exactly_and_is_private(gallery, tmp_path):
    gallery.enroll('=Zoë "Z", 李', replace(voice(5, 0), speech_seconds=np.nan, quality={}))
    gallery.export(first := tmp_path / "first.jsonl")
    assert first.stat().st_mode & 0o777 == 0o600
    for number, source in enumerate([first, gallery.path]):
        copy = Gallery(tmp_path / f"copy{number}")
        assert copy.import_(source).added.total() == copy.import_(source).repeated.total() == 7
        copy.export(tmp_path / "second.jsonl")
        assert (tmp_path / "second.jsonl").read_bytes() == first.read_bytes()
        assert Gallery(copy.path, model()).identify(voice(2, 9)) == gallery.identify(voice(2, 9))
    gallery.export(first, "Bob")
    assert [json.loads(line).get("name") for line in first.read_text().splitlines()] == [None, "Bob", "Bob"]


@pytest.mark.parametrize(
    "change",
    [
        {"vector": [0] * SIZE},
        {"vector": [1e99] * SIZE},
        {"vector": [1, 2]},
        {"vector": "x"},
        {"name": "\x1b[2J"},
        {"name": None},
        {"clip": ""},
        {"quality": [1]},
        {"source": 3},
        {"extractor": "other"},
    ],
)
def test_an_import_with_a_bad_line_adds_nothing(gallery, tmp_path, change):
    gallery.export(path := tmp_path / "out.jsonl")
    *lines, last = path.read_text().splitlines()
    path.write_text("\n".join([*lines, json.dumps(json.loads(last) | change)]))
    gallery.forget("Bob")
    with pytest.raises(EarmarkError):
        gallery.import_(path)
    assert list(gallery) == ["Ann", "Cy"]


@pytest.mark.parametrize("cut", [lambda text: text[:-20], lambda text: text[: text.rindex("\n", 0, -1) + 1]])
def test_a_cut_export_is_refused(gallery, tmp_path, cut):
    gallery.export(path := tmp_path / "out.jsonl")
    path.write_text(cut(path.read_text()))
    with pytest.raises(FormatError, match="cut off"):
        Gallery(tmp_path / "new").import_(path)
    assert not (tmp_path / "new").exists()


def test_embeddings_are_named_by_their_folders_or_by_a_list(tmp_path):
    write_embeddings(tmp_path / "x.npz", crowd(2, 2))
    gallery = Gallery(tmp_path / "g", model())
    assert gallery.import_(tmp_path / "x.npz").added == {"p0": 2, "p1": 2}
    (tmp_path / "utt2spk").write_text("p0/0 Ann\np0/1 Ann\np1/0 Bob\n")
    other = Gallery(tmp_path / "other", model())
    with pytest.raises(FormatError, match="p1/1: has no speaker"):
        other.import_(tmp_path / "x.npz", speakers=tmp_path / "utt2spk")
    (tmp_path / "utt2spk").write_text("p0/0 Ann\np0/1 Ann\np1/0 Bob\np1/1 Bob\n")
    assert other.import_(tmp_path / "x.npz", speakers=tmp_path / "utt2spk").added == {"Ann": 2, "Bob": 2}


def test_a_vector_that_is_not_finite_is_damage(tmp_path):
    (gallery := Gallery(tmp_path / "g", model())).enroll("Ann", voice(1, 0))
    with closing(sqlite3.connect(gallery.path)) as database, database:
        database.execute("UPDATE prints SET vector = ?", [np.full(SIZE, np.nan, "<f4").tobytes()])
    with pytest.raises(FormatError, match="is damaged"):
        gallery.verify("Ann", voice(1, 1))
