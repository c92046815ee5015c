PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
DATA ?= demo/shapes

.PHONY: test lint demo

test: .venv/installed
	$(BIN)/python -m pytest -q

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: .venv/installed demo/shapes
	$(BIN)/boxwood train "$(DATA)" --out demo/run --time 60s --overwrite
	rm -rf demo/found
	$(BIN)/boxwood predict --model demo/run "$(DATA)" --out demo/found

demo/shapes: | .venv/installed
	$(BIN)/python examples/draw_shapes.py $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
