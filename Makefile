PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: demo test lint install kserve constraints

demo: $(READY)
	$(BIN)/flare demo

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# A model server to test against. Its dependencies stay apart from ours.
kserve:
	$(PYTHON) -m venv .venv-kserve
	.venv-kserve/bin/pip install --quiet --no-compile kserve==0.21.0 onnxruntime==1.32.0

# Pin what is installed. torch loses its +cpu suffix, so that any build of it fits.
constraints:
	$(BIN)/pip list --format freeze --exclude-editable --exclude pip | sed 's/+.*//' > constraints.txt
