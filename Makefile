PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
MANIFEST ?= ../shared/corpus/corpus.csv

.PHONY: demo test test-system lint bench scaling

demo: $(VENV)/.installed  ## The main job on generated voices
	$(BIN)/spkdask corpus synth runs/voices --speakers 24 --background-speakers 60 --tests 144
	$(BIN)/spkdask run jobs/demo.toml --out runs/demo
	$(BIN)/spkdask report runs/demo

test: $(VENV)/.installed-test
	$(BIN)/pytest -n 2 --dist loadscope -m "not system"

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
