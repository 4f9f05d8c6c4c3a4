PYTHON ?= python3
BIN := .venv/bin
# Without compiled bytecode, every command would take two to three times as long to start.
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraints constraints.txt

.PHONY: demo test lint docs pins

demo: .venv/core.installed
	$(BIN)/edrisk demo demo
	@echo "To use these commands, first run: source $(BIN)/activate. Then go on with docs/tutorial.md."

test: .venv/dev.installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

docs: .venv/core.installed
	$(BIN)/python tools/reference.py

pins: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --group dev --no-header --no-annotate \
		--output-file constraints.txt pyproject.toml

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "edrisk needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

.venv/core.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

.venv/dev.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable . --requirements pyproject.toml --all-extras --group dev
	touch $@
