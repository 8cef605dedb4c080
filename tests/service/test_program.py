import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys

import httpx

from tests.conftest import outside
from tests.service.serving import JOHN, PATIENCE, TALK, TOKEN, as_program, client_of, post, upload


def test_it_finishes_what_it_accepted_and_keeps_no_upload_and_logs_no_name(tmp_path, model):
    (scratch := tmp_path / "tmp").mkdir()
    options = "--gallery", tmp_path / "new/people.db", "--model", "builtin"
    with as_program(*options, stderr=subprocess.PIPE, env=os.environ | {"TMPDIR": str(scratch)}) as (process, url):
        assert url.startswith("http://127.0.0.1:")
        with client_of(url) as client:
            post(client, "/enroll", name="Secret One", audio=("Secret.flac", JOHN.read_bytes()))
            assert post(client, "/enroll", name="Secret Two", audio=upload(JOHN)).json()["warnings"]
            assert post(client, "/identify", audio=("Secret.wav", TALK[1][:-999] * 3)).json()["warnings"]
            post(client, "/people/forget", name="Secret Three")
            client.get("/people/Secret?name=Secret")
            client.get("/people.csv")
            client.post("/enroll", content=b"Secret", headers={"Content-Type": "multipart/form-data; boundary=b"})
            request = client.build_request(
                "POST", "/diarize", files={"audio": TALK}, headers={"Expect": "100-continue"}
            )
        address = "127.0.0.1", request.url.port
        with socket.create_connection(address, PATIENCE) as connection:
            head = b"".join(b"%s: %s\r\n" % pair for pair in request.headers.raw)
            connection.sendall(b"POST /diarize HTTP/1.1\r\n" + head + b"\r\n")
            assert b" 100 " in connection.recv(4096)
            process.send_signal(signal.SIGTERM)
            while not refuses(address):
                assert process.poll() is None
            connection.sendall(request.read())
            answer = connection.makefile("rb").read()
        log = process.communicate(timeout=PATIENCE)[1]
    assert answer.startswith(b"HTTP/1.1 200") and b'"turns": [{' in answer and process.returncode == 0
    assert "POST /enroll 200" in log and "POST /people/forget 404" in log and "Secret" not in log
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["people.db"]
    assert (tmp_path / "new/people.db").stat().st_size < JOHN.stat().st_size


def refuses(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) != 0


def test_https_with_a_token_from_the_environment(tmp_path, model):
    openssl, pem = outside("EARMARK_TEST_OPENSSL", shutil.which("openssl") or "openssl", "OpenSSL"), tmp_path / "a.pem"
    words = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout -"
    pem.write_bytes(subprocess.run([openssl, *words.split()], capture_output=True, check=True).stdout)
    options = "--gallery", tmp_path / "g", "--model", "builtin", "--certificate", pem, "--max-queue", 7
    with (
        as_program(*options, env=os.environ | {"EARMARK_TOKEN": TOKEN}) as (_, url),
        client_of(url, verify=ssl.create_default_context(cafile=pem)) as client,
    ):
        assert url.startswith("https://") and client.get("/about").status_code == httpx.codes.UNAUTHORIZED
        assert client.get("/about", headers={"Authorization": f"Bearer {TOKEN}"}).json()["limits"]["queue"] == 7


def test_what_stops_it_from_starting_is_explained(earmark, tmp_path, monkeypatch, client):
    def refusal(*options):
        done = earmark("serve", "--gallery", tmp_path / "g", "--model", "builtin", *options)
        assert done.code == 2 and not (tmp_path / "g").exists()
        return done.err

    monkeypatch.delenv("EARMARK_TOKEN", raising=False)
    monkeypatch.setattr("earmark.service.server.start_log", lambda: None)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another --port" in refusal("--port", taken.getsockname()[1])
    monkeypatch.setattr("earmark.service.server.open_gallery", lambda *_, **__: client.gallery)
    assert "one PEM file" in refusal("--port", 0, "--certificate", JOHN)
    monkeypatch.setattr("earmark.service.server.listen", None)
    assert "needs a token" in refusal("--host", "0.0.0.0")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "extra [serve]" in refusal()
