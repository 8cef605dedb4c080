import hashlib
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from earmark import ModelError
from earmark.extractors import campplus
from earmark.extractors.spec import Parts
from earmark.model import download
from earmark.model.download import Source, fetch

WEIGHTS = bytes(range(256)) * 4000
HASH = hashlib.sha256(WEIGHTS).hexdigest()


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.path == "/gone":
            return self.send_error(404)
        body = self.server.body[::-1] if self.path == "/wrong" else self.server.body
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:1000])
        if self.path == "/together":
            self.server.both.wait(120)
        if self.path != "/cut":
            self.wfile.write(body[1000:])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / "cache"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.asked, server.body, server.both = [], WEIGHTS, threading.Barrier(2)
        server.source = lambda name: Source(f"http://127.0.0.1:{server.server_port}/{name}", HASH, Parts)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_it_downloads_once_and_again_if_the_copy_is_damaged(server):
    source = server.source("good")
    assert fetch("m", [source]).graph == fetch("m", [source]).graph == WEIGHTS
    assert len(server.asked) == 1
    source.path.write_bytes(WEIGHTS[:-1])
    assert fetch("m", [source]).graph == WEIGHTS and len(server.asked) == 2


@pytest.mark.parametrize(("name", "cause"), [("wrong", "wrong hash"), ("cut", "connection"), ("gone", "status 404")])
def test_a_failure_leaves_nothing_and_names_the_ways_out(server, tmp_path, name, cause):
    with pytest.raises(ModelError, match=f"{cause}.*--model with a copy.*--model builtin"):
        fetch("m", [server.source(name)])
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_the_second_source_stands_behind_the_first(server):
    for _ in range(2):
        assert fetch("m", [server.source("cut"), server.source("good")]).graph == WEIGHTS
    assert server.asked == ["/cut", "/good"]


def test_two_processes_download_at_once(server):
    source = server.source("together")
    code = f"from earmark.model.download import *; fetch('m', [Source({source.url!r}, {HASH!r}, Parts)])"
    processes = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert list(source.path.parent.iterdir()) == [source.path] and source.path.read_bytes() == WEIGHTS


def test_the_default_model_arrives_and_can_be_carried_away(server, checkpoint, earmark, tmp_path):
    server.body = checkpoint.read_bytes()
    published = download.CAMPPLUS_SOURCES[:]
    download.CAMPPLUS_SOURCES[:] = [Source(server.source("campplus.pt").url, campplus.SHA256, campplus.parts_of)]
    try:
        assert '"installed": false' in earmark("model", "info", "--json").out
        assert earmark("model", "download", "-o", tmp_path / "carried").code == 0
        assert '"installed": true' in earmark("model", "info", "--json").out
    finally:
        download.CAMPPLUS_SOURCES[:] = published
    assert earmark("model", "download", tmp_path / "carried").code == 0
    assert campplus.ID in earmark("model", "info", tmp_path / "carried").out
    assert server.asked == ["/campplus.pt"]
