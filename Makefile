# Everything is installed into .venv. `make dev` is the quick build for daily work.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

CPP := $(shell find cpp -name '*.cpp' -o -name '*.hpp')
INSTALL = $(BIN)/pip install --quiet --no-build-isolation --editable '.[plot]'
ALL_LEVELS = -Cbuild-dir=build/all -Ccmake.define.LSQ_WARNINGS_AS_ERRORS=ON
BEST_LEVEL = -Ccmake.define.LSQ_LEVELS=best
COMMA = ,

.PHONY: demo test dev build lint format check-wheel dist sanitize bench clean
.NOTPARALLEL:

demo: dev
	$(BIN)/python examples/demo.py

test: .venv/test.installed build lint check-wheel
	$(BIN)/pytest -q

dev: .venv/build.installed
	$(INSTALL) -Cbuild-dir=build/dev $(BEST_LEVEL)

build: .venv/build.installed
	$(INSTALL) $(ALL_LEVELS)

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(CPP)

format: .venv/test.installed
	$(BIN)/ruff format --quiet .
	$(BIN)/ruff check --quiet --fix .
	@$(BIN)/clang-format -i $(CPP)

# Runs the demo from the wheel, in a new environment outside the checkout.
check-wheel: .venv/build.installed
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(BIN)/pip wheel --quiet --no-build-isolation --no-deps $(ALL_LEVELS) --wheel-dir "$$scratch" .; \
	cp examples/demo.py "$$scratch"; cd "$$scratch"; \
	$(BIN)/python -m venv env; env/bin/pip install --quiet *.whl; env/bin/python demo.py | tail -4

dist: .venv/build.installed
	$(BIN)/python -m build

# $(1) names the sanitizers, $(2) their runtime, and $(3) the tests. Python itself is not
# instrumented, so the runtime is preloaded, and its leaks at exit are not counted.
define sanitized
	$(INSTALL) -Cbuild-dir=build/$(2) $(BEST_LEVEL) -Ccmake.define.LSQ_SANITIZE=$(1) -Cinstall.strip=false
	ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=halt_on_error=1 OPENBLAS_NUM_THREADS=1 \
	LD_PRELOAD="$$($(CXX) -print-file-name=lib$(2).so) $$($(CXX) -print-file-name=libstdc++.so)" \
	setarch -R $(BIN)/python -m pytest -q --capture=sys $(3)
endef

sanitize: .venv/test.installed .venv/build.installed
	$(call sanitized,address$(COMMA)undefined,asan,$(addprefix tests/,core/test_storage.py linear shrinkage mixed genomics))
	$(call sanitized,thread,tsan,tests/core/test_threads.py)
	$(MAKE) dev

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
