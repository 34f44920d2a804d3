PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
PYTEST := $(BIN)/pytest --numprocesses 2 --dist worksteal
# The tests of the core. The rest start servers, browsers, workers or TensorFlow, or train models.
QUICK := checks devices gradients limits space store triage vnnlib

.PHONY: demo quick test lint docs

demo: .venv/.core
	$(BIN)/neurofuzz demo --fix

quick: .venv/.dev
	$(PYTEST) $(addprefix tests/,$(QUICK))

test: .venv/.dev
	$(PYTEST)

docs: .venv/.dev
	$(BIN)/mkdocs build --strict

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	@touch $@ .venv/.core
