# Everything is installed into .venv. `make dev` is the quick build for daily work.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

CPP := $(shell find cpp -name '*.cpp' -o -name '*.hpp')
INSTALL = $(BIN)/pip install --quiet --no-build-isolation --editable '.[plot]'
ALL_LEVELS = -Cbuild-dir=build/all -Ccmake.define.LSQ_WARNINGS_AS_ERRORS=ON -Ccmake.define.LSQ_TESTS=ON
BEST_LEVEL = -Ccmake.define.LSQ_LEVELS=best
CTEST = ctest --output-on-failure --no-tests=error
SPHINX = $(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . build/docs
COMMA = ,

.PHONY: demo test search docs dev build lint format check-wheel dist sanitize bench clean
.PHONY: test-baseline test-avx2 test-avx512 test-arm test-clang test-sklearn
.NOTPARALLEL:

demo: dev
	$(BIN)/python examples/demo.py

test: .venv/test.installed .venv/docs.installed build lint check-wheel
	$(SPHINX)
	$(CTEST) --test-dir build/all
	$(BIN)/pytest -q

search: .venv/test.installed dev
	LSQ_FULL_SEARCH=1 $(BIN)/pytest -q -m search

test-sklearn: .venv/test.installed dev
	$(BIN)/python tools/sklearn_tests.py

docs: .venv/docs.installed dev
	$(SPHINX)

# Builds the core and its test program without the Python modules, and runs it. $(1) is the level,
# and $(2) holds further CMake options.
define test_core
	$(BIN)/cmake -S . -B build/$@ -G Ninja -DCMAKE_BUILD_TYPE=Release -DPython_EXECUTABLE=$(BIN)/python \
		-DLSQ_MODULES=OFF -DLSQ_TESTS=ON -DLSQ_WARNINGS_AS_ERRORS=ON -DLSQ_LEVELS=$(1) $(2) $(CMAKE_ARGS)
	$(BIN)/cmake --build build/$@
	$(CTEST) --test-dir build/$@ --verbose
endef

test-baseline: .venv/build.installed
	$(call test_core,baseline)

test-avx2: .venv/build.installed
	$(call test_core,v3)

test-avx512: .venv/build.installed
	$(call test_core,v4)

test-arm: .venv/build.installed
	$(call test_core,baseline,-DCMAKE_TOOLCHAIN_FILE=cmake/aarch64-qemu.cmake)

test-clang: .venv/build.installed
	$(call test_core,best,-DCMAKE_CXX_COMPILER=clang++)

dev: .venv/build.installed
	$(INSTALL) -Cbuild-dir=build/dev $(BEST_LEVEL)

build: .venv/build.installed
	$(INSTALL) $(ALL_LEVELS)

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@$(BIN)/clang-format --dry-run --Werror $(CPP)
	@! grep -n dynamic_cast $(CPP)  # a storage chooses its own kernels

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
	$(call sanitized,address$(COMMA)undefined,asan,$(addprefix tests/,core/test_storage.py linear glm shrinkage mixed genomics polygenic))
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
