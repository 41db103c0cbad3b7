PYTHON ?= python3
BIN := .venv/bin
PIP = -m pip install --quiet --disable-pip-version-check
# The pinned versions have no wheels for Python 3.15.
PINS = $(shell $(BIN)/python -c 'import sys; print("--constraint constraints.txt" * (sys.version_info < (3, 15)))')
INSTALL = $(BIN)/python $(PIP) $(PINS) --editable

.PHONY: demo test test-minimum lint

demo: .venv/.product
	$(BIN)/stream-ecos demo $(ARGS)

test: .venv/.dev
	$(BIN)/python -m pytest $(ARGS)

# The tests with every dependency at the lowest version that pyproject.toml allows.
test-minimum:
	$(PYTHON) -m venv .venv/minimum
	grep -oE '"[a-z][a-z0-9-]*(\[[a-z,]*\])?>=[0-9.]+' pyproject.toml | sed -E 's/"|\[.*\]//g; s/>=/==/' >.venv/minimum/pins.txt
	.venv/minimum/bin/python $(PIP) --constraint .venv/minimum/pins.txt --editable '.[dev]'
	.venv/minimum/bin/python -m pytest $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	@touch $@ .venv/.product
