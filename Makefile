PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: run test quick lint docs format postgresql chromium

run: .venv/.core
	$(BIN)/parl demo
	@echo "To type these commands, first run: . $(BIN)/activate"

test: lint docs postgresql chromium
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

quick: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not slow and not release'

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Builds the manual into site/. A broken link or anchor fails the build.
docs: .venv/.dev
	$(BIN)/mkdocs build

# The tests of a shared log start a server of their own. Without these programs they are skipped, and say why.
postgresql: .venv/.dev
	@$(BIN)/python -c 'from tests.postgres import find_programs; exit(not find_programs())' \
		|| micromamba create --yes --quiet --prefix $(CURDIR)/.venv/postgresql --channel conda-forge postgresql \
		|| apt-get install --yes --no-install-recommends postgresql \
		|| echo "PostgreSQL could not be installed, so its tests will be skipped."

# The same for the tests of the chat page.
chromium:
	@command -v chromium > /dev/null \
		|| (apt-get update --quiet && apt-get install --yes --no-install-recommends chromium) \
		|| echo "Chromium could not be installed, so its tests will be skipped."

format: .venv/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ .venv/.core
