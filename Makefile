PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
NEEDED := $(shell sed -n 's/^requires-python = ">=\(.*\)"/\1/p' pyproject.toml)
IS_NEW_ENOUGH := import sys; sys.version_info >= tuple(map(int, "$(NEEDED)".split("."))) or sys.exit(1)

.PHONY: run test lint figures bench clean new-venv

run: .venv/installed
	$(BIN)/simnet sweep scenarios/ring6.yaml

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto --maxprocesses 4

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

figures: .venv/installed-dev
	$(BIN)/python results/draw.py

bench: .venv/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[bench]"
	$(BIN)/python benchmarks/run.py
	$(BIN)/python benchmarks/tuning.py

clean:
	rm -rf .venv

new-venv:
	@$(PYTHON) -c '$(IS_NEW_ENOUGH)' || { \
	    echo "simnet needs Python $(NEEDED) or later; $(PYTHON) is $$(command -v $(PYTHON) >/dev/null && $(PYTHON) -V 2>&1 || echo missing)." >&2; \
	    echo "Name another, as in: make run PYTHON=python$(NEEDED)" >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv || { rm -rf .venv; exit 1; }

.venv/installed: pyproject.toml
	@$(BIN)/python -c '$(IS_NEW_ENOUGH); import pip' 2>/dev/null || $(MAKE) --no-print-directory new-venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[dev]"
	touch $@
