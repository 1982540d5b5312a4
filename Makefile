PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# NVIDIA's wheels let the CUDA tests run with no GPU, on Linux.
CUDA ?= $(if $(filter Linux,$(shell uname -s)),cuda13)
comma := ,

.PHONY: demo test test-all lint docs bench gpu-wheels gpu-check

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

$(VENV)/.test $(VENV)/.bench $(VENV)/.docs: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[$*$(if $(CUDA),$(comma)$(CUDA))]"
	touch $@ $(VENV)/.demo

demo: $(VENV)/.demo
	$(BIN)/python examples/demo.py out

test: $(VENV)/.test
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal -m "not slow" $(PYTEST_ARGS)

test-all: $(VENV)/.test
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal $(PYTEST_ARGS)

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p colorsweep

docs: $(VENV)/.docs
	$(BIN)/python -m sphinx --quiet --fail-on-warning --conf-dir docs . out/manual
	@echo "The manual is out/manual/README.html."

# NAMES="cloth solids" runs only those.
bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(NAMES)

# For a machine with no network. Gather them with the Python version and platform that it has, which
# PIP_ARGS can name. ONLY="array-api-compat" takes just those packages, without what they need.
WHEELS ?= wheels
gpu-wheels:
	$(PYTHON) -m tests.gpu_wheels --into "$(WHEELS)" --cuda $(or $(CUDA),cuda13) $(if $(ONLY),--only $(ONLY)) -- $(PIP_ARGS)

# It uses the project's environment if there is one, and $(PYTHON) if not. STEPS="tests memcheck" runs only those.
FIGURES ?= out/gpu-check
gpu-check:
	$(or $(wildcard $(BIN)/python),$(PYTHON)) -m tests.gpu_check --wheels "$(WHEELS)" --figures "$(FIGURES)" $(STEPS)
