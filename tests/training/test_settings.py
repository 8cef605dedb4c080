import pytest

from earmark.errors import EarmarkError
from earmark.frontend.features import PRESETS
from earmark.training.neural.settings import NeuralSettings
from earmark.training.settings import read_settings


def settings_from(tmp_path, text):
    (path := tmp_path / "mine.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_settings(path, NeuralSettings(width=0.5))


def test_a_file_changes_only_what_it_names(tmp_path):
    text = '\ufeffrate = 1\r\nfeatures = "plp-8k"\r\n[data]\r\nspeeds = [1]\r\n[augment]\r\nroom_folder = "rooms"'
    settings = settings_from(tmp_path, text)
    assert (settings.rate, settings.width, settings.data.speeds) == (1.0, 0.5, (1.0,))
    assert settings.features == PRESETS["plp-8k"]
    assert settings.augment.room_folder == str(tmp_path / "rooms")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("margin_epoch = 3", "Did you mean margin_epochs"),
        ("copies = 3", r"copies, under \[data\]"),
        ("[data]\nzzz = 3", "above the first table"),
        ("batch = 6.5", "whole number"),
        ("batch = true", "whole number"),
        ("rate = nan", "a number"),
        ("rate = 0,1", "not TOML"),
        ('network = "vgg"', "one of compact"),
        ('features = "lpc"', "fbank-8k"),
        ("data = 3", "a table"),
        ("margin_epochs = 0", "more than 0"),
        ("[data]\nspeeds = 1", "square brackets"),
        ("[data]\nspeeds = [1, 1]", "different factors"),
        ("[augment]\nspeeds = [0.9]", "data.speeds"),
        ("[augment]\nreverb = 2", "reverb"),
        ("[features]\nbands = 1", "bands"),
        ("[augment]\nequalise_decibels = 1e9", "0 to 30"),
        ("[scoring.backend]\ndof = 0", "dof is 0"),
        (r'augment.room_folder = "C:\data"', "single quotes"),
        (r'augment.room_folder = "rooms\train"', "single quotes"),
        ("rate = 1".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, message):
    with pytest.raises(EarmarkError, match=rf"mine\.toml: .*{message}"):
        settings_from(tmp_path, text)
