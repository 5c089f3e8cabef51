PYTHON ?= python3
BIN := .venv/bin
PLAIN ?= build/plain-$(notdir $(PYTHON))

.PHONY: setup demo test test-plain chaos bench lint proto

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[cloud,dev]'
	touch $@

demo: setup
	$(BIN)/cloud-trainer demo

test: setup
	$(BIN)/pytest -n 2

chaos: setup
	$(BIN)/python -m tests.chaos

bench: setup
	$(BIN)/python -m benchmarks.speed

# The device's and the gateway's tests, with only what a clinic installs: make test-plain PYTHON=python3.10
test-plain:
	test -x $(PLAIN)/bin/pip || $(PYTHON) -m venv $(PLAIN)
	$(PLAIN)/bin/pip install --quiet --editable '.[test]'
	$(PLAIN)/bin/python -m compileall -q edge_agent cloud_trainer
	$(PLAIN)/bin/pytest tests/edge_agent

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python proto/generate.py --check

proto: setup
	$(BIN)/python proto/generate.py
