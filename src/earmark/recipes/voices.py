"""The BUT systems for the VOiCES 2019 challenge (arXiv 1907.06112): far-field verification."""

from dataclasses import dataclass, field

from earmark.recipes import simulate
from earmark.recipes.experiment import Experiment, Fusion
from earmark.recipes.material import AMOUNTS, Amounts, Material, size
from earmark.recipes.material import ROLES as ROLES
from earmark.recipes.networks import SCORING, network
from earmark.recipes.report import Finding, Report
from earmark.recipes.run import Run
from earmark.recipes.systems import Adaptation, Trainer
from earmark.training.ivector.settings import IvectorSettings, ivector_settings
from earmark.training.neural.settings import NeuralSettings
from earmark.training.settings import changed


@dataclass(frozen=True)
class Settings:
    amounts: Amounts
    fbank: NeuralSettings
    mfcc: NeuralSettings
    plp: NeuralSettings
    ivector: IvectorSettings
    adaptation: Adaptation = field(default_factory=Adaptation)
    fusion: Fusion = field(default_factory=Fusion)


def settings(scale: str) -> Settings:
    return Settings(
        AMOUNTS[scale],
        fbank=network("etdnn", "fbank-16k", "plda", scale, epochs=9),
        mfcc=network("tdnn", "mfcc-16k", "plda", scale, epochs=9),
        plp=network("ftdnn", "plp-16k", "plda", scale, epochs=9),
        ivector=changed(ivector_settings(scale), {"scoring": SCORING[scale]}),
    )


def recipe(run: Run, settings: Settings) -> Report:
    material = Material(run, settings.amounts)
    dev, test = material.dev_and_eval(material.far_trials)
    backend = material.named("backend", lambda: material.train)
    adapt = material.named("adapt", lambda: material.stand_ins("far", simulate.FAR))
    experiment = Experiment(material, dev, test, "voices", settings.fusion)
    default = experiment.add_default()

    trainer = Trainer(material, backend, adapt, settings.adaptation)
    networks = {
        "Filter bank": trainer.train("fbank", settings.fbank, material.train),
        "MFCC": trainer.train("mfcc", settings.mfcc, material.train),
        "PLP": trainer.train("plp", settings.plp, material.train),
    }
    ivector = trainer.train("ivector", settings.ivector, material.train)

    plain = [experiment.add(f"{name} x-vectors without S-norm", each.system()) for name, each in networks.items()]
    fixed = {name: each.system("snorm") for name, each in networks.items()}
    singles = [experiment.add(f"{name} x-vectors", fixed[name], save=networks[name].name) for name in networks]
    fused = experiment.add("Fusion of the three", *fixed.values(), save="fixed")

    adapted = {name: each.system("plda", "snorm") for name, each in networks.items()}
    opened = [experiment.add(f"{name} x-vectors, adapted", system) for name, system in adapted.items()]
    opened.append(experiment.add("i-vectors", ivector.system("snorm"), save="ivector"))
    three = experiment.add("Fusion of the three, adapted", *adapted.values())
    four = experiment.add("Fusion of all four", *adapted.values(), ivector.system("snorm"), save="fused")

    results = experiment.finish()
    about = [
        f"The extractors learn from {size(material.train)}, and the back ends from {size(backend)} with degraded "
        f"copies. Calibration and fusion are fitted on {dev}. The figures are from {test}.",
        f"The x-vector networks are {settings.fbank.network} on a filter bank, {settings.mfcc.network} on MFCC and "
        f"{settings.plp.network} on PLP. The paper's own pairing of features and networks is not known to us.",
        f"The open condition adapts each PLDA to {size(adapt)}, at strength {networks['MFCC'].strength:.2f}."
        + ("" if "adapt" in run.data else " They are training speakers and their far-field copies, not outside data."),
    ]
    tables = [
        results.table("Fixed condition", [*singles, fused, default]),
        results.table("Open condition", [*opened, three, four, default]),
        results.table("Adaptive S-norm", [name for pair in zip(plain, singles, strict=True) for name in pair]),
    ]
    findings = [
        Finding.of("Three fused systems beat the best single one.", results.beats(fused, *singles)),
        Finding.of("That fusion lowers the EER by 15%.", results.beats(fused, *singles, by=0.15)),
        Finding.of("Adapting the PLDA helps.", results.beats(three, fused)),
        Finding.of("That adaptation gains under about 10%.", results.gains_under(0.1, three, fused)),
        Finding.of("The open fusion beats each of its systems (implied, not stated).", results.beats(four, *opened)),
        Finding(
            "Nine epochs are better than three, and twelve bring no real gain.",
            "undecided",
            ["Not tested: each network is trained once. Compare runs with other softmax_epochs."],
        ),
    ]
    plots = {"Detection error trade-off": results.plot([*opened, four, default])}
    return Report("VOiCES 2019: far-field verification", about, tables, findings, plots)
