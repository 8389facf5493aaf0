# Needs only Python (3.11 to 3.13) and make. Choose another interpreter with `make PYTHON=python3.13 ...`.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
PEERS := .venv/peers

.PHONY: demo test test-lowest lint docs bench install lock

demo: $(INSTALLED)
	$(BIN)/python examples/demo.py

test: $(INSTALLED)
	$(BIN)/python -m pytest -n 2

# The oldest releases that pyproject.toml allows, which are those for Python 3.11.
test-lowest: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python 3.11 .venv/lowest
	$(BIN)/uv pip install --quiet --python .venv/lowest --resolution lowest-direct --group dev --all-extras \
		--requirements pyproject.toml --editable .
	.venv/lowest/bin/python -m pytest -n 2

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --group docs
	$(BIN)/mkdocs build --strict

# The peers need Python 3.12 or newer, and have an environment of their own.
# For example: make bench PYTHON=python3.13 BENCH_FLAGS="--only loo"
bench: $(PEERS)/installed
	$(PEERS)/bin/python benchmarks/features.py --json $(PEERS)/features.json $(BENCH_FLAGS)

install: $(INSTALLED)

# Keeps the present pins; `make lock LOCK_FLAGS=--upgrade` moves them to the newest releases.
lock: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --group dev --all-extras --universal --python-version 3.11 \
		--custom-compile-command "make lock" --no-annotate --quiet --output-file requirements.lock $(LOCK_FLAGS)

$(INSTALLED): requirements.lock pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-deps --requirement requirements.lock --editable .
	touch $@

$(PEERS)/installed: benchmarks/requirements.txt pyproject.toml
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet --requirement benchmarks/requirements.txt --editable .
	touch $@

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv

$(BIN)/python:
	$(PYTHON) -m venv .venv
