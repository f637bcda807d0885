PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run test lint bench
.SECONDARY:

run: .venv/.base
	$(BIN)/demur assess examples/alerts.jsonl --history examples/history.jsonl --approvals examples/approvals.csv

test: .venv/.test
	$(BIN)/pytest

lint: .venv/.lint .venv/.local
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.local
	$(BIN)/python -m benchmarks.speed

.venv/.base: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

# Each extra has a stamp of its name.
.venv/.%: .venv/.base
	$(INSTALL) --editable '.[$*]'
	touch $@
