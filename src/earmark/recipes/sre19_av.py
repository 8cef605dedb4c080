"""The ABC systems for NIST's SRE19 audio-visual task (Odyssey 2020): videos in which several people may speak."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from earmark.backend.face_calibration import FaceCalibration
from earmark.backend.training import ScorerName
from earmark.model.faces import open_face_model
from earmark.recipes import material as common
from earmark.recipes import simulate
from earmark.recipes.experiment import Experiment, Fusion
from earmark.recipes.face_scores import best_faces, video_trials
from earmark.recipes.material import AMOUNTS, Amounts, Material, size
from earmark.recipes.networks import network
from earmark.recipes.report import Finding, Report
from earmark.recipes.run import Run
from earmark.recipes.systems import Adaptation, Trainer
from earmark.tasks.faces import Watcher
from earmark.training.neural.settings import NeuralSettings
from earmark.training.settings import changed, require_within

ROLES = common.ROLES | {
    "tdnn_train": "the speech that the TDNN learns from",
    "telephone": "the telephone speech that the third system learns from",
    "av_dev": "the video trials to calibrate and fuse on",
    "av_eval": "the video trials to report on",
}
SCORERS: dict[str, ScorerName] = {"Cosine": "cosine", "PLDA": "plda"}
FACE_SYSTEMS = {"sample": "a frame a second", "track": "tracked and clustered"}


@dataclass(frozen=True)
class Settings:
    amounts: Amounts
    resnet: NeuralSettings
    tdnn: NeuralSettings
    plp: NeuralSettings
    tuning_epochs: float = 5.0  # Of the ResNet's margin stage, on the target domain.
    adaptation: Adaptation = field(default_factory=Adaptation)
    fusion: Fusion = field(default_factory=Fusion)

    def __post_init__(self) -> None:
        require_within(self, {"tuning_epochs": (0.001, 1e5)})


def settings(scale: str) -> Settings:
    return Settings(
        AMOUNTS[scale],
        resnet=network("resnet34", "fbank-16k", "cosine", scale, least=(4, 8)),
        tdnn=network("tdnn", "mfcc-16k", "plda", scale, least=(4, 8)),
        plp=network("tdnn", "plp-8k", "plda", scale, epochs=3, least=(4, 8)),
        tuning_epochs={"smoke": 0.2, "small": 2.0, "paper": 5.0}[scale],
    )


def recipe(run: Run, settings: Settings) -> Report:
    engine, material = open_face_model(run.face_model), Material(run, settings.amounts)
    dev, test = material.dev_and_eval(material.multi_trials)
    videos = material.dev_and_eval(partial(video_trials, material), "av_")
    backend = material.named("backend", lambda: material.train)
    larger = material.named("tdnn_train", lambda: material.train)
    telephone = material.named("telephone", lambda: material.by_telephone(material.train))
    adapt = material.named("adapt", lambda: material.stand_ins("room", simulate.ROOM))
    audio = Experiment(material, dev, test, "sre19-av", settings.fusion)
    video = Experiment(material, *videos, "sre19-av", settings.fusion)
    defaults = [audio.add_default(), audio.add_default(diarized=True)]
    video_default = video.add_default(diarized=True)
    watchers = {"Face 1": Watcher(engine, "sample", run.workers, run.cluster)}
    watchers["Face 2"] = Watcher(engine, "track", run.workers, run.cluster)
    seen = {name: [best_faces(material, each, trials) for trials in videos] for name, each in watchers.items()}

    trainer = Trainer(material, backend, adapt, settings.adaptation)
    resnet = trainer.train("resnet", settings.resnet, material.train)
    tdnn = trainer.train("tdnn", settings.tdnn, larger)
    plp = replace(trainer, backend=telephone).train("plp", settings.plp, telephone)
    tuning = {"softmax_epochs": 0, "margin_epochs": settings.tuning_epochs, "data": {"least_clips": 1}}
    tuned = trainer.train("tuned", changed(settings.resnet, tuning), adapt, start=resnet)

    # Audio alone.
    systems = {"resnet": resnet.system("fda", "snorm"), "tdnn": tdnn.system("fda", "snorm"), "plp": plp.system("coral")}
    titles = {"resnet": "Audio 1: ResNet34", "tdnn": "Audio 2: TDNN", "plp": "Audio 3: telephone TDNN on PLP"}
    diarized = partial(audio.add, diarized=True)
    whole = [audio.add(titles[name], system) for name, system in systems.items()]
    whole_fused = audio.add("Audio fusion", *systems.values())
    singles = [diarized(f"{titles[name]}, diarized", system, save=name) for name, system in systems.items()]
    fused = diarized("Audio fusion, diarized", *systems.values(), save="fused")
    cosine, plda = (
        [
            diarized(title, resnet.system(scorer=scorer)),
            diarized(f"{title} + adaptation", resnet.system("fda", scorer=scorer)),
            diarized(f"{title} + adaptation + S-norm", resnet.system("fda", "snorm", scorer=scorer)),
        ]
        for title, scorer in SCORERS.items()
    )
    fine = diarized("Audio 1, fine-tuned, diarized", tuned.system("fda", "snorm"), save="tuned")
    heard = audio.finish()

    # Audio and video. Each list of LLRs holds those of the development trials, and then those to report.
    model = video.fit(list(systems.values()), diarized=True)
    voice = [video.llrs(model, trials, diarized=True) for trials in (video.dev, video.test)]
    voices = video.add_scores("Audio fusion, diarized", voice[1], "audio")
    columns, faces, pairs = [voice], [], []
    for name, watcher in watchers.items():
        fitted = FaceCalibration.fit(engine.id, watcher.system, *seen[name][0], video.dev.labels)
        columns.append(face := [fitted.apply(*best) for best in seen[name]])
        model = replace(model, faces=(*model.faces, fitted.with_fusion(voice[0], face[0], video.dev.labels)))
        faces.append(video.add_scores(f"{name}: {FACE_SYSTEMS[watcher.system]}", face[1], watcher.system))
        pairs.append(model.faces[-1].fuse(voice[1], face[1]))
    both = [
        video.add_scores("Audio + Face 1", pairs[0], "audio-visual", model),
        video.add_scores("Audio + Face 2", pairs[1]),
    ]
    fit, report = (np.column_stack(side) for side in zip(*columns, strict=True))
    everything = video.add_scores("Audio + both faces", video.calibration(fit).apply(report), "all")
    watched = video.finish("av")

    about = [
        f"The ResNet learns from {size(material.train)}, the TDNN from {size(larger)}, and the third system from "
        f"{size(telephone)}{'' if 'telephone' in run.data else ', sent through GSM'}.",
        f"Adaptation, at strength {resnet.strength:.2f} for the ResNet, and fine-tuning use {size(adapt)}."
        + ("" if "adapt" in run.data else " They are training speakers, as they are and in rooms, not new people."),
        f"Audio alone is calibrated on {dev}, and reported on {test}.",
        f"Audio and video are calibrated on {videos[0]}, and reported on {videos[1]}."
        + (
            "" if "av_eval" in run.data else " That pairing is artificial, so errors of voice and face are independent."
        ),
        "Faces are found and embedded by the face model of this run, not by the talk's detectors and SE-ResNet50.",
    ]
    tables = [
        heard.table("Audio, with and without diarization", [*whole, whole_fused, *singles, fused, *defaults]),
        heard.table("Back ends of the margin-trained ResNet", cosine + plda, "All diarized."),
        heard.table("Fine-tuning on the target domain", [singles[0], fine]),
        watched.table("Audio and video", [voices, *faces, *both, everything, video_default]),
    ]
    findings = [
        Finding.of("With the margin-trained ResNet, cosine beats PLDA.", heard.beats(cosine[2], plda[2])),
        Finding.of("Adaptation helps.", heard.beats(cosine[1], cosine[0]) | heard.beats(plda[1], plda[0])),
        Finding.of("Score normalisation helps.", heard.beats(cosine[2], cosine[1]) | heard.beats(plda[2], plda[1])),
        Finding.of("Diarization helps.", heard.beats(fused, whole_fused)),
        Finding.of("Fusing the audio systems helps.", heard.beats(fused, *singles)),
        Finding.of("Fine-tuning on the target domain helps.", heard.beats(fine, singles[0])),
        Finding.of("Faces alone are weak (worse than audio).", watched.beats(voices, *faces)),
        Finding.of(
            "Face and voice together gain very much (30% or more).", watched.beats(everything, voices, *faces, by=0.3)
        ),
    ]
    plots = {
        "Audio alone": heard.plot([*singles, fused, defaults[1]]),
        "Audio and video": watched.plot([voices, *faces, everything]),
    }
    return Report("SRE19: audio and video", about, tables, findings, plots)
