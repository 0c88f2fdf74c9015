PYTHON ?= python3
BIN := .venv/bin
RUNS := .venv/runs
READY := .venv/ready

# The demo's install leaves it to Python to compile, and to keep, the few modules that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo test lint bench

setup: $(READY)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

$(RUNS): pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing streamfuse into .venv, without the tools for tests. This happens once."
	$(BIN)/pip install --no-compile --constraint constraints.txt --editable .
	@touch $@

$(READY): pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing streamfuse into .venv, with the tools for tests. This happens once."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	@touch $@ $(RUNS)

demo: $(RUNS)
	$(BIN)/streamfuse demo

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# libMR is a peer to time against, never a dependency. It builds only beside Cython and NumPy.
bench: $(READY)
	$(BIN)/pip install --quiet Cython setuptools wheel
	$(BIN)/pip install --quiet --no-build-isolation libmr==0.1.9
	$(BIN)/python -m tests.benchmarks $(ARGS)
