"""Compare the voice detector with Silero's: errors, refusals and speed on one core.

    python benchmarks/vad.py DATA SETS SILERO [--split dev] [--only errors|speed]

SILERO is a folder with `silero_vad.onnx` and `silero_vad_16k_sequence.onnx`, from the wheel `silero-vad==6.2.3`.
Needs onnxruntime. The meetings are scored only with the split `eval`.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import onnxruntime
from threadpoolctl import threadpool_limits

from earmark.audio.reading import read
from earmark.extractors import vad
from earmark.formats.rttm import read_rttm
from earmark.frontend.energy_vad import energy_vad
from earmark.frontend.features import analyse

RATE = 16000
LEAST_FRAMES = 30  # A clip with less speech is refused.


class Silero:
    def __init__(self, folder):
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self.stream = onnxruntime.InferenceSession(folder / "silero_vad.onnx", options)
        self.sequence = onnxruntime.InferenceSession(folder / "silero_vad_16k_sequence.onnx", options)

    @staticmethod
    def rows(samples):
        padded = np.pad(samples, (64, -len(samples) % 512))
        return np.lib.stride_tricks.sliding_window_view(padded, 576)[::512].copy()

    def streamed(self, samples):
        state, rate = np.zeros((2, 1, 128), np.float32), np.array(RATE)
        for row in self.rows(samples):
            _, state = self.stream.run(None, {"input": row[None], "state": state, "sr": rate})

    def probabilities(self, samples):
        """One for each 32 ms."""
        rows, parts = self.rows(samples), []
        h = c = np.zeros((1, 1, 128), np.float32)
        for first in range(0, len(rows), 512):
            part, h, c = self.sequence.run(None, {"input": rows[first : first + 512], "h": h, "c": c})
            parts.append(part)
        return np.concatenate(parts)

    def frames(self, samples):
        """Its makers' rule: start at 0.5, stop after 100 ms under 0.35, drop what is under 250 ms, pad by 30 ms."""
        speech, start, quiet = np.zeros(len(samples) // 160, bool), None, None
        for index, probability in enumerate([*self.probabilities(samples), 0, 0, 0, 0, 0]):
            now = 3.2 * index
            if probability >= 0.5:
                start, quiet = now if start is None else start, None
            elif probability < 0.35 and start is not None:
                quiet = now if quiet is None else quiet
                if now - quiet >= 10:
                    speech[max(0, round(start) - 3) : round(quiet) + 3] |= quiet - start > 25
                    start = quiet = None
        return speech


def ours(samples):
    return vad.speech_frames(analyse(samples, vad.SETTINGS).values)


def pauses_closed(speech):
    for start, stop in vad.runs(speech, vad.PAUSE_FRAMES):
        speech[start:stop] = True
    return speech


def reference(rttm, frames):
    speech = np.zeros(frames, bool)
    for turns in read_rttm(rttm).values():
        for turn in turns:
            speech[round(100 * turn.start) : round(100 * turn.end)] = True
    return speech


def recordings(folder):
    return [path for path in sorted(folder.rglob("*")) if path.suffix in (".flac", ".wav", ".opus")]


def test_signals():
    """Five seconds each of white noise and of tones, at three levels."""
    seconds = np.arange(5 * RATE) / RATE
    signals = [np.sin(2 * np.pi * hertz * seconds) for hertz in np.geomspace(50, 7000, 20)]
    signals += [np.random.default_rng(seed).standard_normal(len(seconds)) / 4 for seed in range(5)]
    return [(level * signal).astype(np.float32) for signal in signals for level in (0.003, 0.05, 0.8)]


def report_errors(detectors, name, folder):
    """Times are shares of the reference speech, with no collar. The interval resamples the files."""
    counts = {detector: [] for detector in detectors}
    for path in recordings(folder):
        samples = read(path, RATE)
        for detector, detect in detectors.items():
            found = detect(samples)
            truth = reference(path.with_suffix(".rttm"), len(found))
            counts[detector].append([np.sum(truth & ~found), np.sum(found & ~truth), truth.sum()])
    own = np.array(counts["Earmark"])
    draws = np.random.default_rng(0).integers(len(own), size=(2000, len(own)))
    print(f"\n| {name} | Missed % | False % | Sum % | Sum minus Earmark's, 95% interval |\n|---|---|---|---|---|")
    for detector, rows in counts.items():
        missed, false, total = np.sum(rows, axis=0)
        excess = (np.array(rows) - own)[:, :2].sum(axis=1)
        low, high = np.percentile(100 * excess[draws].sum(axis=1) / own[draws, 2].sum(axis=1), [2.5, 97.5])
        shares = " | ".join(f"{100 * count / total:.1f}" for count in (missed, false, missed + false))
        print(f"| {detector} | {shares} | {low:.1f} to {high:.1f} |")


def report_refusals(detectors, sets):
    print("\n| Refused | Clips |", " | ".join(detectors), "|\n|---|---|" + "---|" * len(detectors))
    for name, clips in sets.items():
        refused = np.zeros(len(detectors), int)
        for clip in clips:
            samples = read(clip, RATE) if isinstance(clip, Path) else clip
            refused += [detect(samples).sum() < LEAST_FRAMES for detect in detectors.values()]
        print(f"| {name} | {len(clips)} |", " | ".join(map(str, refused)), "|")


def report_speed(silero, sets):
    """The best of five interleaved rounds, from samples in memory."""
    print("\n| Times real time |", " | ".join(sets), "|\n|---|" + "---|" * len(sets))
    speeds = {}
    for name, clips in sets.items():
        jobs = {
            "Earmark, given the filter bank": (vad.speech_frames, [analyse(c, vad.SETTINGS).values for c in clips]),
            "Earmark, with its filter bank": (ours, clips),
            "Silero, sequence file": (silero.probabilities, clips),
            "Silero, streaming": (silero.streamed, clips),
        }
        for _ in range(5):
            for job, (detect, inputs) in jobs.items():
                began = time.perf_counter()
                for one in inputs:
                    detect(one)
                speed = sum(map(len, clips)) / RATE / (time.perf_counter() - began)
                speeds.setdefault(job, {})[name] = max(speed, speeds.get(job, {}).get(name, 0))
    for job, row in speeds.items():
        print(f"| {job} |", " | ".join(f"{speed:,.0f}" for speed in row.values()), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("data", "sets", "silero"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--split", choices=["dev", "eval"], default="eval")
    parser.add_argument("--only", choices=["errors", "speed"])
    arguments = parser.parse_args()
    data, split, silero = arguments.data, arguments.sets / arguments.split, Silero(arguments.silero)
    if arguments.only != "speed":
        detectors = {
            "Earmark": ours,
            "Silero": silero.frames,
            "Energy": lambda samples: energy_vad(analyse(samples, vad.SETTINGS).log_energy),
        }
        scored = detectors | {"Silero, pauses closed like ours": lambda samples: pauses_closed(silero.frames(samples))}
        report_errors(scored, f"{arguments.split}/talks", split / "talks")
        sets = {"noise": recordings(data / "noise" / arguments.split), "tones and white noise": test_signals()}
        sets |= {name: recordings(split / name) for name in ("clean", "short", "far", "phone", "multi")}
        if arguments.split == "eval":
            report_errors(scored, "meetings", data / "meetings")
            sets["arabic"] = recordings(arguments.sets / "arabic/eval")
        report_refusals(detectors, sets)
    if arguments.only != "errors":
        chosen = {"short": 100, "clean": 25, "talks": 2}
        report_speed(
            silero, {name: [read(p, RATE) for p in recordings(split / name)[:n]] for name, n in chosen.items()}
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
