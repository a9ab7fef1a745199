PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# Modules are compiled when they are first imported. If that is not kept, each process that a test starts repeats it.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test docs

run: .venv/installed
	$(BIN)/python train.py $(ARGS)

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

test: docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy --num-workers 2
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --no-compile -e '.[dev]'
	touch $@ .venv/installed
