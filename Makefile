PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST := .venv-lowest
PYTEST := -m pytest -q -n auto --maxprocesses 4 --dist worksteal

.PHONY: demo test test-lowest lint docs install-check lowest-check

demo: $(VENV)/.has-all
	mkdir -p demo
	cd demo && "$(abspath $(BIN))/python" ../examples/make_files.py
	cd demo && "$(abspath $(BIN))/python" ../examples/demo.py

test: $(VENV)/.has-test
	OMP_NUM_THREADS=1 $(BIN)/python $(PYTEST)

test-lowest: $(LOWEST)/.has-test
	OMP_NUM_THREADS=1 $(LOWEST)/bin/python $(PYTEST)

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.has-dev
	$(BIN)/mkdocs build

install-check: $(VENV)/.has-dev
	bash .ci/install-check $(BIN)/python

lowest-check: $(LOWEST)/.has-test
	bash .ci/lowest-check $(LOWEST)/bin/python

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@

$(LOWEST)/.has-test: pyproject.toml .ci/lowest.py
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python .ci/lowest.py > $(LOWEST)/pins.txt
	$(LOWEST)/bin/python -m pip install -q -c $(LOWEST)/pins.txt -e ".[test]"
	touch $@
