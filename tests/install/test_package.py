"""What the sdist and the wheel hold. plain.sh installs them."""

import email
import subprocess
import sys
import tarfile
import zipfile

import pytest
from packaging.requirements import Requirement

from earmark.errors import EXTRAS
from tests.conftest import ROOT


def build(target, source, output):
    command = [sys.executable, "-m", "hatchling", "build", "--target", target, "--directory", output]
    subprocess.run(command, cwd=source, check=True, capture_output=True)
    return next(output.iterdir())


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    with tarfile.open(build("sdist", ROOT, tmp_path_factory.mktemp("sdist"))) as archive:
        archive.extractall(folder, filter="data")
    return next(folder.iterdir())


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    with zipfile.ZipFile(build("wheel", source, tmp_path_factory.mktemp("wheel"))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def about(wheel, name):
    return next(content for path, content in wheel.items() if path.endswith(f".dist-info/{name}"))


def test_the_sdist_holds_no_hidden_or_compiled_file(source):
    assert (source / "examples/john-1.flac").is_file() and (source / "Makefile").is_file()
    assert [path.name for path in source.rglob("*") if path.name[0] == "." or path.suffix == ".pyc"] == [".gitignore"]


def test_the_wheel_holds_the_whole_package_and_nothing_else(wheel):
    files = [path for path in (ROOT / "src").rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    packed = {name for name in wheel if ".dist-info/" not in name}
    assert packed == {path.relative_to(ROOT / "src").as_posix() for path in files}
    kinds = {name.rpartition(".")[2] for name in packed}
    assert kinds == {"py", "typed", "json", "npz", "onnx", "html", "css", "js", "svg"}
    assert sum(map(len, wheel.values())) < 10e6  # The weights of CAM++ or of dlib would pass this.


def test_the_wheel_names_its_command_and_its_licence(wheel):
    assert b"earmark = earmark.cli.main:run" in about(wheel, "entry_points.txt")
    assert b"Apache License" in about(wheel, "licenses/LICENSE") and b"LibriSpeech" in about(wheel, "licenses/NOTICE")


def test_only_extras_bring_torch_and_each_has_its_message(wheel):
    metadata = email.message_from_bytes(about(wheel, "METADATA"))
    extras = set(metadata.get_all("Provides-Extra"))
    assert extras == {*EXTRAS, "all", "dev"}

    def needs(extra):
        wanted = map(Requirement, metadata.get_all("Requires-Dist"))
        return {each.name for each in wanted if not each.marker or each.marker.evaluate({"extra": extra})}

    assert {extra for extra in ("", *extras) if "torch" in needs(extra)} == {"train", "all", "dev"}
    assert needs("all") == set().union(*map(needs, EXTRAS))  # So pip never looks for a project of our name.
