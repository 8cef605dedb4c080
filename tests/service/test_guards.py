import logging
import socket
import struct

import numpy as np
import pytest

from earmark import EarmarkError
from earmark.service import gate
from earmark.service.access import Access
from tests.audio.media import RATE, SPEECH, ffmpeg, patched, sndfile
from tests.service.serving import JOHN, PATIENCE, TOKEN, post, upload


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example", "127.0.0.1.example", "0"])
def test_any_other_address_needs_a_token(host):
    with pytest.raises(EarmarkError, match="needs a token"):
        Access(host)
    assert TOKEN not in repr(Access(host, TOKEN))


def test_a_weak_token_or_a_public_name_without_one_is_refused():
    for token in "", "short", "a long token with spaces":
        with pytest.raises(EarmarkError, match="16 or more"):
            Access("127.0.0.1", token)
    with pytest.raises(EarmarkError, match="needs a token"):
        Access("::1", None, ("voices.example",))


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "other.example:PORT", "Origin": "http://other.example:PORT"},
        {"Host": "127.0.0.1.other.example"},
        {"Host": "other.example@localhost"},
        {"Host": "0.0.0.0:PORT"},
        {"Host": ""},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "http://127.0.0.1:PORT.other.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
    ids=str,
)
def test_another_site_is_refused(client, headers):
    headers = {key: value.replace("PORT", str(client.port)) for key, value in headers.items()}
    for answer in (
        client.post("/enroll", data={"name": "Ann"}, files={"audio": upload(JOHN)}, headers=headers),
        client.get("/people", headers=headers),
        client.options("/enroll", headers=headers),
    ):
        assert answer.status_code == 403 and "access-control-allow-origin" not in answer.headers
    assert not len(client.gallery)


def test_our_own_page_and_links_to_it_pass(client):
    for host in f"localhost:{client.port}", "[::1]:9000", "LOCALHOST":
        headers = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
        assert client.get("/people", headers=headers).status_code == 200
    page = client.get("/", headers={"Sec-Fetch-Site": "cross-site"})
    assert page.status_code == 200 and "frame-ancestors 'none'" in page.headers["content-security-policy"]
    assert [client.get(path).status_code for path in ("/docs", "/redoc", "/%2e%2e/app.py")] == [404] * 3


def test_with_a_token_only_the_page_and_the_health_check_are_open(serve):
    client, right = serve(token=TOKEN, names=("Voices.example",)), {"Authorization": f"Bearer {TOKEN}"}
    assert client.get("/").status_code == 200 and client.get("/health").json() == {"status": "ok"}
    description = client.get("/openapi.json", headers=right).json()
    assert description["security"] and len(description["paths"]) > 10
    for path, methods in description["paths"].items():
        for given in ("", "Bearer", f"Bearer {TOKEN}x", f"Basic {TOKEN}", b"Bearer \xe9") if path != "/health" else ():
            assert client.request(*methods, path, headers={"Authorization": given}).status_code == 401
    for host, status in ("voices.example", 200), ("192.0.2.1:8000", 200), ("other.example", 403):
        assert client.get("/people", headers=right | {"Host": host}).status_code == status
    assert client.get("/people", headers=right | {"Origin": "http://other.example"}).status_code == 403


def with_outside_data(path):
    """A QuickTime file whose index says that its samples are in the file `path`, as they would be."""
    movie, name = ffmpeg("mov", "pcm_s16le"), path.encode()
    path_tag = struct.pack(">hH", 2, len(name)) + name + b"\0" * (len(name) % 2) + struct.pack(">hH", -1, 0)
    alias = b"alis" + bytes(4) + bytes(130) + struct.pack(">HH", 1, 1) + bytes(16) + path_tag
    start = movie.index(b"dref") + 12
    movie = movie[:start] + struct.pack(">I", len(alias) + 4) + alias + movie[start + 12 :]
    for box in b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref":
        at = movie.rindex(box) - 4
        movie = patched(movie, at, int.from_bytes(movie[at : at + 4]) + len(alias) - 8, order="big")
    return movie


def test_no_path_or_url_is_opened(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.aac").write_bytes(ffmpeg("adts", "aac"))
    (tmp_path / "own.mov").write_bytes(ffmpeg("mov", "pcm_s16le"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/own.aac"
        for place in "own.aac", str(tmp_path / "own.aac"), f"file://{tmp_path}/own.aac", url:
            assert "opens no path or URL" in post(client, "/embed", audio=place).json()["detail"]
            assert "is empty" in post(client, "/embed", audio=(place, b"")).json()["detail"]
            for name, text in {
                "a.m3u8": f"#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXTINF:6,\n{place}\n#EXT-X-ENDLIST\n",
                "a.ffconcat": f"ffconcat version 1.0\nfile {place}\n",
                "a.mpd": '<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011"><Period><AdaptationSet '
                f'mimeType="audio/mp4"><Representation><BaseURL>{place}</BaseURL></Representation></AdaptationSet>'
                "</Period></MPD>",
                "a.csv": f"file,speaker\n{place},Ann\n",
                "wav.scp": f"a {place}\n",
            }.items():
                answer = post(client, "/embed", audio=(name, text.encode()))
                assert answer.status_code == 422 and "is not audio" in answer.json()["detail"]
        assert post(client, "/embed", audio=("a.mov", with_outside_data("folder/own.mov"))).status_code == 422
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def begin(client, size):
    """A connection that has announced an upload of `size` bytes, and sent none."""
    connection = socket.create_connection(("127.0.0.1", client.port), PATIENCE)
    head = f"Host: localhost\r\nContent-Type: multipart/form-data; boundary=b\r\nContent-Length: {size}"
    connection.sendall(f"POST /embed HTTP/1.1\r\n{head}\r\nExpect: 100-continue\r\n\r\n".encode())
    return connection


def status_on(connection):
    return int(connection.recv(4096).split()[1])


def test_size_and_queue_limits_answer_before_the_body_is_read(serve, monkeypatch):
    client = serve(megabytes=20, queue=2)
    with begin(client, 20_000_001) as large:
        assert status_on(large) == 413
    head = b'--b\r\nContent-Disposition: form-data; name="audio"; filename="a"\r\n\r\n'
    chunks, kind = iter([head, *[bytes(10**6)] * 21]), {"Content-Type": "multipart/form-data; boundary=b"}
    unannounced = client.post("/embed", content=chunks, headers=kind)
    assert unannounced.status_code == 413 and "over 20 MB" in unannounced.json()["detail"]
    assert client.post("/rttm", content=bytes(17 * 10**6)).status_code == 413
    assert post(client, "/enroll", name="Ann", audio=[("a", b"")] * 101).status_code == 400
    with begin(client, 10) as first, begin(client, 10) as second:
        assert status_on(first) == status_on(second) == 100
        full = post(client, "/embed", audio=upload(JOHN))
        assert full.status_code == 429 and full.headers["retry-after"] and client.get("/health").status_code == 200
        first.sendall(b"0123456789")
        assert status_on(first) == 400
        assert post(client, "/embed", audio=upload(JOHN)).status_code == 200
        monkeypatch.setattr(gate, "PATIENCE", 0.05)
        second.sendall(b"--")
        assert status_on(second) == 408


def test_a_recording_past_the_limit_is_refused_before_it_is_analysed(serve, monkeypatch):
    client, long = serve(hours=10 / 3600), np.tile(SPEECH, 3)
    files = [sndfile("FLAC", samples=long), ffmpeg("ipod", "aac", samples=long), ffmpeg("adts", "aac", samples=long)]
    files.append(ffmpeg("webm", "libopus", 48000, long, live="1"))
    for content in files:
        assert post(client, "/embed", audio=("a", content), start=5, end=9).json()["speech_seconds"] <= 4
    overstated = patched(sndfile("FLAC"), 22, 3600 * RATE, order="big")
    assert post(client, "/embed", audio=("a", overstated)).status_code == 200
    monkeypatch.setattr("earmark.audio.reading._Span.__iter__", None)
    for content in files:
        for route, fields in ("/embed", {"start": 12}), ("/diarize", {}), ("/enroll", {"name": "Ann"}), ("/mp3", {}):
            answer = post(client, route, audio=("a", content), **fields)
            assert answer.status_code == 413 and "--max-hours" in answer.json()["detail"]


def test_a_failure_is_logged_without_its_message(client, monkeypatch, caplog):
    monkeypatch.setattr(client.gallery, "clips", lambda name: {}[name])
    with caplog.at_level(logging.INFO, "earmark.service"):
        answer = post(client, "/people/clips", name="Ann Lee")
    assert answer.status_code == 500 and "KeyError" in caplog.text and "Ann Lee" not in caplog.text + answer.text
