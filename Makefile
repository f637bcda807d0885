PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run test lint bench

run: .venv/.base
	$(BIN)/demur assess examples/alerts.jsonl --history examples/history.jsonl --approvals examples/approvals.csv

test: .venv/.test
	$(BIN)/pytest

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.base
	$(BIN)/python -m benchmarks.speed

.venv/.base: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

# Each extra has a stamp of its name.
.venv/.%: .venv/.base
	$(INSTALL) --editable '.[$*]'
	touch $@
