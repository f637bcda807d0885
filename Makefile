PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

EXTRAS := delegation,lab,langgraph,lint,local,mcp,openai-agents,postgres,server,test,test-extras,workers

.PHONY: run test lint bench

run: .venv/.base
	$(BIN)/demur assess examples/alerts.jsonl --history examples/routine.jsonl --approvals examples/approvals.csv

test: .venv/.test
	$(BIN)/pytest -n auto -m "not slow and not extra"

lint: .venv/.extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.extras
	$(INSTALL) --editable '.[bench]'
	$(BIN)/python -m benchmarks.speed

.venv/.base: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/.test: .venv/.base
	$(INSTALL) --editable '.[test]'
	touch $@

.venv/.extras: .venv/.base
	$(INSTALL) --editable '.[$(EXTRAS)]'
	touch $@
