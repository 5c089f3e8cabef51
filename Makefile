PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test lint proto

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[cloud,dev]'
	touch $@

demo: setup
	$(BIN)/cloud-trainer demo

test: setup
	$(BIN)/pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python proto/generate.py --check

proto: setup
	$(BIN)/python proto/generate.py
