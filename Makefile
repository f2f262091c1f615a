PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
INSTALL ?= $(BIN)/python -m pip install
# On Linux without nvcc, the CUDA tests get NVIDIA's wheels. Elsewhere they skip, and say why.
EXTRAS ?= dev$(shell [ "$$(uname)" = Linux ] && ! command -v nvcc >/dev/null && echo ,cuda)

.PHONY: test lint demo docs picture

# The tests start isomod hundreds of times, and some machines turn off Python's own caching.
test: lint
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Status 1 means that the preview has changes, as the demo's should.
demo: $(VENV)/.installed
	cd examples/legacy && $(BIN)/isomod fix --diff --python $(BIN)/python; test $$? -eq 1
	cd examples/research && $(BIN)/isomod fix --diff --python $(BIN)/python; test $$? -eq 1

docs: $(VENV)/.installed
	$(BIN)/python scripts/document_rules.py > docs/rules.md

picture: $(VENV)/.installed
	$(BIN)/python scripts/draw_preview.py > docs/preview.svg

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --quiet --constraint constraints.txt --editable '.[$(EXTRAS)]'
	touch $@
