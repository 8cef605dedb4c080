"""What the manual names must exist. Every example is parsed here, whether or not test_examples.py can run it."""

import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
import typer

from earmark.cli.app import make_app
from tests.conftest import ROOT
from tests.docs.manual import PAGES, anchors, blocks, inline, links

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
OTHERS_PROGRAMS = {"ali-to-pdf", "curl", "dask", "echo", "export"}
OTHERS_OPTIONS = {"--num-utts", "--help"}  # Kaldi's, and the one that Typer adds late.
each_page = pytest.mark.parametrize("page", PAGES)


def tree(command):
    yield command
    for child in getattr(command, "commands", {}).values():
        yield from tree(child)


@pytest.fixture(scope="module")
def program():
    """The command line, with commands that do nothing."""
    root = typer.main.get_command(make_app())
    for command in tree(root):
        command.callback = None
    return root


def options_of(command):
    return {name for option in command.params for name in (*option.opts, *option.secondary_opts)}


def options_in(words):
    return {word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)}


def check_script(path, arguments):
    """By its text, since importing a benchmark would need its peer."""
    strings = {text.lstrip("-") for text in re.findall(r'"([\w-]+)"', path.read_text())}
    assert {option.lstrip("-") for option in options_in(arguments)} <= strings, path


def check_command(words, program):
    match words:
        case ["earmark", *arguments]:
            program.main(arguments, "earmark", standalone_mode=False)
        case ["torchrun", *_]:
            check_command(words[words.index("earmark") :], program)
        case ["python", "-m", module, *arguments]:
            path = ROOT / module.replace(".", "/")
            check_script(path / "__main__.py" if path.is_dir() else path.with_suffix(".py"), arguments)
        case ["python", script, *arguments]:
            check_script(ROOT / script, arguments)
            assert not re.search(r"from (benchmarks|tests)\b", (ROOT / script).read_text()), f"Run {script} with -m."
        case ["make", *targets]:
            subprocess.run(["make", "--dry-run", *targets], cwd=ROOT, check=True, capture_output=True)
        case ["pip", *arguments]:
            wanted = arguments[-1]
            assert wanted.startswith((".", "git+")), "The project is not on PyPI."
            assert set(re.findall(r"\w+", "".join(re.findall(r"\[.*\]", wanted)))) <= EXTRAS.keys()
        case _:
            assert words[0] in OTHERS_PROGRAMS, words


@each_page
def test_every_example_parses(page, program):
    parsers = {"python": lambda text: compile(text, page, "exec"), "toml": tomllib.loads, "json": json.loads}
    for block in blocks(page):
        if block.language in parsers:
            parsers[block.language](block.text)
        elif block.language in ("sh", "console"):
            assert block.commands, f"Line {block.line} has no command."
            for command in block.commands:
                check_command(command.words, program)
        else:
            assert not re.match(r"(\$|earmark|python|import|from) ", block.text), f"Line {block.line} needs a language."


def test_few_examples_are_left_out():
    assert sum("not run" in block.marks for page in PAGES for block in blocks(page)) <= 6


@each_page
def test_commands_and_options_in_the_text_exist(page, program):
    known = set().union(OTHERS_OPTIONS, *map(options_of, tree(program)))
    for words in (token.content.split() for token in inline(page, "code_inline")):
        if words[0] in ("make", "python", "pip") and words[1:]:
            check_command(words, program)
        elif words[0] == "earmark":
            command, rest = program, words[1:]
            while hasattr(command, "commands") and rest and rest[0].isalpha():
                command = command.commands[rest.pop(0)]
            assert options_in(rest) <= options_of(command) | OTHERS_OPTIONS, words
        elif words[0].startswith("--") or words[0] in program.commands:
            assert options_in(words) <= known, words


@each_page
def test_source_files_in_the_text_exist(page):
    places = ROOT, ROOT / "src/earmark", (ROOT / page).parent
    for token in inline(page, "code_inline"):
        if re.fullmatch(r"[\w/]+\.py", token.content):
            assert any((place / token.content).is_file() for place in places), token.content


@each_page
def test_links_lead_somewhere(page):
    for link in links(page):
        if "://" not in link:
            name, _, anchor = link.partition("#")
            target = ((ROOT / page).parent / (name or Path(page).name)).resolve()
            assert target.exists(), link
            assert not anchor or anchor in anchors(target.relative_to(ROOT.resolve())), link


def test_the_readme_leads_to_every_page():
    assert {page for page in PAGES if page.startswith("docs/")} <= set(links("README.md"))


def test_every_command_is_in_the_manual(program):
    text = " ".join((ROOT / page).read_text("utf-8") for page in PAGES)
    for name, command in program.commands.items():
        for phrase in [f"{name} {each}" for each in getattr(command, "commands", ())] or [f"earmark {name}"]:
            assert phrase in text
