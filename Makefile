# Every target sets up what it needs in a virtual environment. Python 3.11 or later and make are enough.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
PYTEST := $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: quickstart test test-real lint bench

quickstart: $(VENV)/.base
	$(BIN)/python -m cgjax.launch --grid quickstart

# Needs no data set, no model download and no PyTorch.
test: $(VENV)/.dev
	$(PYTEST) -m "not (real_data or reference or slow or install)"

# The other tests. Needs CGJAX_DATA, and downloads T5. A skipped test fails.
test-real: $(VENV)/.dev $(VENV)/.reference
	$(PYTEST) --no-skips -m "(real_data or slow or install) and not reference"
	$(PYTEST) --no-skips --optimized -m reference

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/.bench
	$(BIN)/python -m bench.interfaces

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "cgjax needs Python 3.11 or later: set PYTHON=")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.bench $(VENV)/.dev $(VENV)/.reference: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]"
	touch $@
