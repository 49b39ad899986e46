PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
MANIFEST ?= ../shared/corpus/corpus.csv

# The tests start many processes, and each would otherwise compile spkdask's source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-system lint bench scaling

demo: $(VENV)/.installed  ## The main job on generated voices
	$(BIN)/spkdask corpus synth runs/voices --speakers 24 --background-speakers 60 --tests 144
	$(BIN)/spkdask run jobs/demo.toml --out runs/demo
	$(BIN)/spkdask report runs/demo

test: $(VENV)/.installed-test
	$(BIN)/pytest -n 3 --dist loadgroup -m "not slow and not system"

test-slow: $(VENV)/.installed-test  ## The notebooks, S3, and runs that are killed or detached
	$(BIN)/pytest -n 2 --dist loadgroup -m slow

test-system: $(VENV)/.installed-test  ## Network namespaces and Slurm; needs root
	$(BIN)/pytest -m system

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-bench  ## Ratios to the peers, on the real speech in MANIFEST
	$(BIN)/python jobs/benchmarks/kernels.py $(MANIFEST)
	$(BIN)/python jobs/benchmarks/baselines.py $(MANIFEST)
	$(BIN)/python jobs/benchmarks/whole_job.py $(MANIFEST)
	$(BIN)/python jobs/benchmarks/cores.py $(MANIFEST)
	$(BIN)/python jobs/benchmarks/wide.py runs/wide

scaling: $(VENV)/.installed  ## Writes up to 25 GB under runs/scaling
	$(BIN)/python jobs/benchmarks/scaling.py runs/scaling
	for what in lists million long; do $(BIN)/python jobs/benchmarks/voxceleb.py runs/scaling $$what || exit; done

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed; name one with make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
