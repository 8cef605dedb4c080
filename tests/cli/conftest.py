import pytest
import soundfile

from earmark.training.augment import change_speed


@pytest.fixture(scope="module")
def people(tmp_path_factory, examples):
    """Eight speakers with two sessions each: the two example voices at four speeds."""
    folder = tmp_path_factory.mktemp("people")
    for path in examples.glob("*-[12].flac"):
        voice, session = path.stem.rsplit("-", 1)
        samples, rate = soundfile.read(path, dtype="float32")
        for speed in (0.8, 0.93, 1.07, 1.2):
            (place := folder / f"{voice} {speed}" / session).mkdir(parents=True)
            soundfile.write(place / "clip.wav", change_speed(samples, speed)[: 3 * rate], rate)
    return folder
