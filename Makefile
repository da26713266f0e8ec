PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/installed
	$(BIN)/isaxc examples/potts.isx --plot

test: $(VENV)/installed $(VENV)/cuda
	$(BIN)/pytest -q -n auto

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/installed
	$(BIN)/uv pip install --quiet --python $(BIN)/python --group bench
	$(BIN)/python -m benchmarks $(ONLY)

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable ".[all]" --group dev
	$(BIN)/python -m compileall -q isaxc
	touch $@

# JAX's CUDA plugin, with which the tests compile for a GPU. It is kept off the path, where JAX would look for a device.
$(VENV)/cuda: $(VENV)/installed
	rm -rf $@
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target $@ --group cuda
