"""Make the example clips with two Piper voices, which are downloaded from Hugging Face.

pip install piper-tts huggingface_hub soundfile soxr
python examples/make_clips.py examples
"""

import argparse
from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice

RATE = 16000
SENTENCES = {
    "ljspeech": [
        "The morning ferry left the harbour early, and we watched the gulls follow it out to sea.",
        "Please bring a warm jacket on Thursday, because the old library gets chilly after dark.",
    ],
    "john": [
        "My neighbour grows tomatoes on his roof and gives most of them away.",
        "If you take the second road past the bridge, you should reach the village before noon.",
    ],
}


def load_voice(name):
    model = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    return PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", file) for file in (model, f"{model}.json")))


def main():
    parser = argparse.ArgumentParser(description="Make the example clips.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for name, sentences in SENTENCES.items():
        voice = load_voice(name)
        for number, sentence in enumerate(sentences, 1):
            samples = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(sentence)])
            # Piper peaks at full scale, and resampling overshoots.
            samples = 0.7 * soxr.resample(samples, voice.config.sample_rate, RATE)
            soundfile.write(folder / f"{name}-{number}.flac", samples, RATE, "PCM_16", compression_level=1)


if __name__ == "__main__":
    main()
