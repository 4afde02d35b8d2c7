PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The newest Numba has no wheel for Intel Macs.
INSTALL := $(BIN)/python -m pip install --quiet --prefer-binary

.PHONY: run test test-oldest lint benchmark-tools

run: $(VENV)/.installed
	$(BIN)/shoalwork run jobs/flights.toml --overwrite

# Three processes keep two cores busy, as the tests of faults mostly wait.
test: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses 3 --dist loadfile

# As in `make test-python3.15`.
test-python%:
	PYENV_VERSION=$* $(MAKE) test PYTHON=python$* VENV=.venv-$*

test-oldest:
	$(MAKE) test VENV=.venv-oldest CONSTRAINTS=.venv-oldest/floors.txt

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark-tools: $(VENV)/.installed-dev
	$(INSTALL) --editable '.[benchmark]'

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(VENV)/pyvenv.cfg
	$(INSTALL) --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml $(CONSTRAINTS) | $(VENV)/pyvenv.cfg
	$(INSTALL) --editable '.[dev]' $(addprefix --constraint ,$(CONSTRAINTS))
	touch $@ $(VENV)/.installed

$(VENV)/floors.txt: pyproject.toml | $(VENV)/pyvenv.cfg
	$(INSTALL) uv
	$(BIN)/uv pip compile $< --quiet --python $(BIN)/python --extra all --resolution lowest-direct --no-deps --upgrade --output-file $@
