# Each target sets up what it needs. `demo` uses a plain install; the rest add torch and the test tools.
PYTHON ?= python3
DEV := .venv/bin
PLAIN := .venv-demo/bin

.PHONY: demo test lint oracles

demo: $(PLAIN)/installed
	$(PLAIN)/earmark verify --model $${EARMARK_MODEL:-builtin} examples/ljspeech-1.flac examples/ljspeech-2.flac
	$(PLAIN)/earmark verify --model $${EARMARK_MODEL:-builtin} examples/ljspeech-1.flac examples/john-1.flac; test $$? = 1

test: lint
	$(DEV)/pytest

lint: $(DEV)/installed
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/lint-imports

# Tests that need CAM++, dlib's face weights or Kaldi's programs skip without these. Kaldi needs micromamba.
oracles: .cache/campplus.pt .cache/dlib .cache/kaldi

.cache/dlib: | $(DEV)/installed
	$(DEV)/python tests/fetch_dlib.py $@

.cache/campplus.pt: | $(DEV)/installed
	$(DEV)/python tests/fetch_checkpoint.py $@

.cache/kaldi:
	micromamba create --yes --quiet --prefix $(abspath $@) --channel conda-forge 'kaldi=*=cpu*'

$(DEV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(DEV)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(@D)/python -m compileall -q src
	touch $@

$(PLAIN)/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	$(PLAIN)/pip install --quiet --editable .
	$(@D)/python -m compileall -q src
	touch $@
