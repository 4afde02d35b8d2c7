PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint benchmark-tools

run: .venv/.installed
	$(BIN)/shoalwork run jobs/flights.toml --overwrite

test: .venv/.installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark-tools: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[benchmark]'

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
