import bz2
import hashlib
import shutil
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from earmark import MissingExtraError, ModelError
from earmark.model import faces
from earmark.model.faces import Weights, open_face_model

pytest.importorskip("dlib")
CONTENT = bytes(range(256)) * 99
PACKED = bz2.compress(CONTENT)
SMALL = Weights("small.dat", hashlib.sha256(PACKED).hexdigest(), hashlib.sha256(CONTENT).hexdigest())


@pytest.fixture(autouse=True)
def published(tmp_path, monkeypatch):
    """A folder that stands in for the publisher."""
    (folder := tmp_path / "published").mkdir()
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / "cache"))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        monkeypatch.setattr(faces, "PUBLISHER", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield folder
        server.shutdown()


def test_the_publishers_files_arrive_once_and_can_be_carried_away(published, earmark, tmp_path, monkeypatch):
    monkeypatch.setattr(faces, "DLIB_FILES", (SMALL,))
    (published / "small.dat.bz2").write_bytes(PACKED)
    assert earmark("faces", "download").code == 0
    shutil.rmtree(published)
    assert earmark("faces", "download", "-o", tmp_path / "carried").code == 0
    assert (tmp_path / "carried/small.dat").read_bytes() == CONTENT
    assert open_face_model().id == open_face_model(tmp_path / "carried").id == "e31262d78cc0b625"  # Galleries hold it.


@pytest.mark.parametrize(("served", "cause"), [(PACKED[::-1], "wrong hash"), (None, "status 404")])
def test_a_failed_download_leaves_nothing_and_names_the_way_out(published, tmp_path, served, cause):
    if served:
        (published / "small.dat.bz2").write_bytes(served)
    with pytest.raises(ModelError, match=f"{cause}.*--face-model"):
        SMALL.path(None)
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_folder_may_hold_packed_files_but_no_others(tmp_path):
    (tmp_path / "small.dat").write_bytes(CONTENT[:-1])
    with pytest.raises(ModelError, match=r"small\.dat has the wrong hash"):
        SMALL.path(tmp_path)
    (tmp_path / "small.dat.bz2").write_bytes(PACKED)
    assert SMALL.path(tmp_path).read_bytes() == CONTENT


def test_what_is_not_a_face_model(tmp_path, monkeypatch):
    with pytest.raises(ModelError, match="does not exist"):
        open_face_model(tmp_path / "gone")
    monkeypatch.setitem(sys.modules, "dlib", None)
    with pytest.raises(MissingExtraError, match=r"extra \[faces\].*pip install"):
        open_face_model()
