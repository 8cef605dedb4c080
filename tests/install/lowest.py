"""Print pip constraints that hold each dependency at its lower bound in pyproject.toml. The test tools stay free."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
extras = [listed for extra, listed in project["optional-dependencies"].items() if extra not in ("all", "dev")]
for listed in [project["dependencies"], *extras]:
    for requirement in listed:
        name, bound = requirement.split(">=")
        print(f"{name.partition('[')[0]}=={bound}")
