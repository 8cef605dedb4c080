# Each target sets up what it needs. `demo` uses a plain install; the rest add torch and the test tools.
PYTHON ?= python3
DEV := .venv/bin
PLAIN := .venv-demo/bin
LOWEST := .venv-lowest/bin
# A process for each core, with one thread each. A file's tests share their fixtures, so they stay together.
PYTEST := -m pytest --numprocesses logical --maxprocesses 4 --dist loadfile $(PYTEST_OPTIONS)
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

.PHONY: demo test test-lowest test-install lint oracles

demo: $(PLAIN)/installed
	$(PLAIN)/earmark verify --model $${EARMARK_MODEL:-builtin} examples/ljspeech-1.flac examples/ljspeech-2.flac
	$(PLAIN)/earmark verify --model $${EARMARK_MODEL:-builtin} examples/ljspeech-1.flac examples/john-1.flac; test $$? = 1

test: lint
	$(ONE_THREAD) $(DEV)/python $(PYTEST)

# The same tests, with each dependency at the lowest version that pyproject.toml allows.
test-lowest: $(LOWEST)/installed
	$(ONE_THREAD) $(LOWEST)/python $(PYTEST)

test-install:
	PYTHON=$(PYTHON) tests/install/plain.sh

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

$(LOWEST)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-lowest
	$(LOWEST)/python tests/install/lowest.py > .venv-lowest/pins.txt
	$(LOWEST)/pip install --quiet --constraint .venv-lowest/pins.txt --constraint constraints.txt --editable '.[dev]'
	touch $@

$(PLAIN)/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	$(PLAIN)/pip install --quiet --editable .
	$(@D)/python -m compileall -q src
	touch $@
