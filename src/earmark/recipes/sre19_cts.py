"""The ABC systems for NIST's SRE19 telephone task (Odyssey 2020): trained on English, and tested on Arabic."""

from dataclasses import dataclass, field, replace

from earmark.errors import FitError
from earmark.formats.clip import Clip
from earmark.recipes import material as common
from earmark.recipes.experiment import Experiment, Fusion
from earmark.recipes.material import AMOUNTS, Amounts, Material, check_apart, size
from earmark.recipes.networks import network
from earmark.recipes.report import Finding, Report
from earmark.recipes.run import Run
from earmark.recipes.simulate import pair_trials
from earmark.recipes.systems import Adaptation, Step, Trainer
from earmark.recipes.trial_set import TrialSet
from earmark.training.neural.settings import NeuralSettings
from earmark.training.settings import changed

ROLES = common.ROLES | {"resnet_backend": "more speech for the ResNet's back end"}
ADAPTING = 0.6  # The share of the target domain's speakers to adapt to, if the rest must serve to calibrate.
STEPS: dict[str, tuple[Step, ...]] = {
    "No adaptation": (),
    "+ centring": ("centre",),
    "+ feature-distribution adaptation": ("fda",),
    "+ PLDA adaptation": ("fda", "plda"),
    "+ adaptive S-norm": ("fda", "plda", "snorm", "cohort"),
}


@dataclass(frozen=True)
class Settings:
    amounts: Amounts
    resnet: NeuralSettings
    factorised: NeuralSettings
    residual: NeuralSettings
    adversarial: NeuralSettings
    adaptation: Adaptation = field(default_factory=Adaptation)
    fusion: Fusion = field(default_factory=Fusion)


def settings(scale: str) -> Settings:
    residual = network("retdnn", "mfcc-8k", "heavy-tailed", scale, epochs=3, least=(5, 5))
    return Settings(
        AMOUNTS[scale],
        resnet=network("resnet50", "fbank-8k", "plda", scale, least=(5, 5)),
        factorised=network("ftdnn", "mfcc-8k", "heavy-tailed", scale, least=(5, 5)),
        residual=changed(residual, {"scoring": {"denoiser": True}}),
        adversarial=residual,
    )


def target_domain(material: Material) -> tuple[list[Clip], TrialSet, TrialSet]:
    """The clips to adapt to, the trials to calibrate on and those to report on. No speaker is in two of them."""
    data, amounts = material.run.data, material.amounts

    def simulated() -> TrialSet:
        return pair_trials("arabic/eval through GSM", material.by_telephone(material.to_pair("eval", "arabic/eval")))

    def split() -> TrialSet:
        speakers = sorted({clip.speaker for clip in adapt if clip.speaker})
        if len(held := set(speakers[round(ADAPTING * len(speakers)) :])) < 2:
            raise FitError(f"{data.source}: adapt has too few speakers to calibrate on some of them. Name dev trials.")
        clips = [clip for clip in adapt if clip.speaker in held]
        adapt[:] = [clip for clip in adapt if clip.speaker not in held]
        return pair_trials(f"{len(held)} other speakers of the target domain", material.few_enough(clips))

    def speech() -> list[Clip]:
        clips = material.speech("adapt", "arabic/adapt", speakers=2 * amounts.trial_speakers, clips=amounts.trial_clips)
        return clips if "adapt" in data else material.by_telephone(clips)

    test = material.trials("eval", simulated)
    adapt = [] if "dev" in data else speech()
    dev = material.trials("dev", split)
    check_apart(dev, test)
    return adapt or speech(), dev, test


def recipe(run: Run, settings: Settings) -> Report:
    material = Material(run, settings.amounts)
    adapt, dev, test = target_domain(material)
    train = material.named("train", lambda: material.by_telephone(material.train))
    english = material.named("backend", lambda: train)
    more = [replace(clip, id=f"more/{clip.id}") for clip in material.named("resnet_backend", list)]
    experiment = Experiment(material, dev, test, "sre19-cts", settings.fusion)
    default = experiment.add_default()

    trainer = Trainer(material, english, adapt, settings.adaptation)
    resnet = replace(trainer, backend=english + more).train("resnet", settings.resnet, train)
    factorised = trainer.train("factorised", settings.factorised, train)
    residual = trainer.train("residual", settings.residual, train)
    adversarial = trainer.train("adversarial", settings.adversarial, english, target=adapt)
    networks = {"1 ResNet50": resnet, "2 Factorised TDNN": factorised, "3 Residual TDNN": residual}
    networks["4 Adversarial TDNN"] = adversarial

    # A cohort that is mostly of another language does much harm.
    used = STEPS["+ adaptive S-norm" if factorised.has_own_cohort else "+ PLDA adaptation"]
    systems = {name: each.system(*used) for name, each in networks.items()}
    one, two, three, four = (experiment.add(name, systems[name], save=networks[name].name) for name in networks)
    fused = experiment.add("Fusion of the four", *systems.values(), save="fused")
    plain = residual.system(*used, denoiser=False)
    noisy = experiment.add("3 without its denoiser", plain)
    noisy_fused = experiment.add("Fusion, 3 without its denoiser", *(systems | {three: plain}).values())

    scorers, plda_wins = [], {}
    for name, each in networks.items():
        cosine = experiment.add(f"{name}, cosine", each.system("centre", scorer="cosine"))
        gaussian = experiment.add(f"{name}, Gaussian PLDA", each.system("centre", scorer="plda"))
        heavy = experiment.add(f"{name}, heavy-tailed PLDA", each.system("centre", scorer="heavy-tailed"))
        scorers += [cosine, gaussian, heavy]
        plda_wins[gaussian if each.scoring.backend.scorer == "plda" else heavy] = cosine
    steps = {label: experiment.add(f"2: {label}", factorised.system(*own)) for label, own in STEPS.items()}
    *fewer, every = steps.values()

    results = experiment.finish()
    about = [
        f"The networks learn from {size(train)}{'' if 'train' in run.data else ', sent through GSM'}. The back ends "
        f"and system 4 learn from {size(english)}.",
        f"The target domain has {size(adapt)} to adapt to, at strength {factorised.strength:.2f} for system 2. "
        f"Calibration and fusion are fitted on {dev}. The figures are from {test}.",
        "The cohort holds means of five people. If the target domain has under 250 voices, the training speakers "
        "join it, and S-norm is then used only in the last row of the last table.",
    ]
    tables = [
        results.table("The systems", [one, two, three, four, fused, noisy, noisy_fused, default]),
        results.table("Cosine against both PLDAs", scorers, "Each after centring and LDA, with no other adaptation."),
        results.table("Adaptation, step by step", steps, "Of system 2. Each row keeps the steps above it."),
    ]
    findings = [
        Finding.of("System 2 is the best single system.", results.beats(two, one, three, four)),
        Finding.of("Denoising does not help alone (it gains under 5%).", results.gains_under(0.05, three, noisy)),
        Finding.of("Denoising helps in the fusion.", results.beats(fused, noisy_fused)),
        Finding.of("The fusion is best overall.", results.beats(fused, one, two, three, four)),
        Finding.of("PLDA beats cosine.", {k: v for pair in plda_wins.items() for k, v in results.beats(*pair).items()}),
        Finding.of("The four adaptation steps work best all together.", results.beats(every, *fewer)),
        Finding.of("Calibration is almost perfect (it costs under 0.05).", results.calibrated_within(0.05, fused)),
        Finding("Results agree on the progress and evaluation sets.", "undecided", ["Not tested: there is one set."]),
    ]
    plots = {"Detection error trade-off": results.plot([one, two, three, four, fused, default])}
    return Report("SRE19: telephone speech", about, tables, findings, plots)
