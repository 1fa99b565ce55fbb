PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo lab test lint

setup: .venv/installed

.venv/installed: requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-deps -r requirements.lock -e .
	touch $@

demo: setup
	$(BIN)/toolexp run data/grids/demo.toml --results demo

lab: setup
	$(BIN)/jupyter lab

test: setup
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
