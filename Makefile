PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --constraint constraints.txt
FAST_TESTS := tests/core tests/importer/mapping tests/speed/formats tests/batch/test_builds.py tests/serving/search
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder

# Every role is a process of its own, and each would compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test test-fast test-bounds test-wheel lint bench chaos soak fuzz servers kernel

help:  ## List the targets
	@grep -E '^[a-z-]+:.*##' Makefile | sed -E 's/:.*## /\t/'

demo: .venv/installed  ## Run the sample shop, and keep serving it
	$(BIN)/adindex demo $(ARGS)

test: servers kernel  ## Run the tests, with the real servers where they can be installed
	$(PYTEST) $(ARGS)

test-fast: kernel  ## Test the index, the mapping and builds, with no server
	$(PYTEST) --no-servers -rfE $(or $(ARGS),$(FAST_TESTS))

test-bounds: .venv/installed-dev  ## Run the kernel's tests with Numba's bounds checks on
	$(BIN)/python -m tests.system.fuzz --only bounds

test-wheel:  ## Build the wheel, and run the demo from it
	PYTHON=$(PYTHON) scripts/test-wheel

lint: .venv/installed-dev  ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev  ## Measure; ARGS chooses the benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

chaos: servers kernel  ## Run the slow tests, and put the real stack through 1,000 random faults
	$(BIN)/pytest -m chaos
	$(BIN)/python -m tests.system.chaos $(ARGS)

soak: servers kernel  ## Watch memory, file handles, Redis and disk for 20 minutes
	$(BIN)/python -m tests.system.chaos.soak $(ARGS)

fuzz: .venv/installed-dev  ## Fuzz the readers, the API and whole deployments, and check the kernel's bounds
	$(PIP) --editable '.[fuzz]'
	$(BIN)/python -m tests.system.fuzz $(ARGS)

servers:
	scripts/install-servers

kernel: .venv/installed-dev
	$(BIN)/adindex compile

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "adindex needs Python 3.11 or later. Name one with make PYTHON=python3.11.")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing adindex into .venv"
	$(PIP) --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing adindex and its development tools into .venv"
	$(PIP) --editable '.[dev]'
	@touch $@ .venv/installed
