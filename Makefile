# Everything is installed into .venv. `make dev` is the quick build for daily work.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

CPP := $(shell find cpp -name '*.cpp' -o -name '*.hpp')
INSTALL = $(BIN)/pip install --quiet --no-build-isolation --editable '.[plot]'
STRICT = -Ccmake.define.LSQ_WARNINGS_AS_ERRORS=ON

.PHONY: demo test dev build lint format bench clean

demo: dev
	$(BIN)/python examples/demo.py

test: build lint
	$(BIN)/pytest -q

dev: .venv/build.installed
	$(INSTALL) -Cbuild-dir=build/dev -Ccmake.define.LSQ_LEVELS=best

build: .venv/build.installed
	$(INSTALL) $(STRICT) -Cbuild-dir=build/all

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(CPP)

format: .venv/test.installed
	$(BIN)/ruff format --quiet .
	$(BIN)/ruff check --quiet --fix .
	@$(BIN)/clang-format -i $(CPP)

bench: dev .venv/bench.installed
	$(BIN)/python bench/run.py $(CASES)

clean:
	rm -rf .venv build dist

$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'pip>=25.1'

.venv/%.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --group $*
	touch $@
