# `make test` and `make demo` set up everything they need, given Python 3.11 or newer and a POSIX
# shell. `make test` may call sudo for system packages. docs/maintainers/contributing.md has both, and Windows.

PYTHON ?= python3
PORT ?= 8000
JOBS ?= 2
WHEEL ?= build/runtime/*.whl
# Software adapters compile shaders slowly, so `make test` leaves these to `make test-all`.
BRIEF := -m "not slow"
FEW_EXAMPLES := --hypothesis-profile brief
FEW_MODELS := -k "decoding or memory"
NODE_TESTS := $(patsubst %,tests/suite/test_%.py,creation devices edge_cases interrupts isolation reads)
WEBGL_TESTS := $(NODE_TESTS) $(patsubst %,tests/suite/test_%.py,elementwise loops ndimage_devices products reductions vectorize)
CHROMIUM_TESTS := tests/suite $(patsubst %,--ignore=tests/suite/test_%.py,kernel_source ndimage_devices primitives rewrites scipy_devices)
WASM_TESTS := tests/suite tests/backends/wasm
UNNAMED_TESTS := $(patsubst %,tests/suite/test_%.py,elementwise gradients random_programs reductions views) \
	$(patsubst %,tests/api/test_%.py,indexing manipulation masked_selections shared_arrays sorting)

BIN := .venv/bin
NODE_BIN := PATH="$(CURDIR)/node_modules/.bin:$$PATH"
PYTEST := $(BIN)/python -m pytest -q -p no:cacheprovider $(PYTEST_ARGS)
OUTPUT_SYNC := $(if $(filter output-sync,$(.FEATURES)),--output-sync=target)

# These need no browser and compile no shader, so most mistakes show within two minutes.
QUICK_CHECKS := lint types suite-cpu training-cpu test-unit
# Longest first, so that the jobs end at about the same time.
CHECKS := test-pages test-torch suite-webgl test-faults suite-chromium test-cli suite-wgpu test-pipelines \
	suite-wgpu-portable suite-wasm suite-node test-scipy test-onnx test-benchmarks test-ecosystem suite-unnamed test-hosts
RUN_CHECKS = $(MAKE) --no-print-directory --keep-going --jobs=$(JOBS) $(OUTPUT_SYNC)

.PHONY: test test-all test-models demo site setup runtime wheel compiled-wheel format clean $(QUICK_CHECKS) $(CHECKS)

# The runtime is built first, or make would put off every check that needs it until the end.
test: setup
	$(RUN_CHECKS) $(QUICK_CHECKS)
	$(MAKE) --no-print-directory runtime
	$(RUN_CHECKS) --assume-old=runtime $(CHECKS)

# The BLAS tests compare with SciPy, which is not among the wheels for Pyodide.
test-all:
	$(MAKE) --no-print-directory test BRIEF= FEW_EXAMPLES= FEW_MODELS= NODE_TESTS=tests/suite \
		CHROMIUM_TESTS=tests/suite WEBGL_TESTS=tests/suite \
		WASM_TESTS="$(WASM_TESTS) tests/api --ignore=tests/api/test_blas.py"

demo: .venv/build.stamp
	$(BIN)/python site/build.py --examples-only --out build/demo
	$(BIN)/pyweb-tensor serve build/demo --port $(PORT)

site: .venv/site.stamp node_modules/.stamp
	$(NODE_BIN) $(BIN)/python site/build.py

# Set-up

setup: .venv/dev.stamp .venv/system.stamp node_modules/.stamp

.venv/build.stamp: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --group build --editable ".[cli]"
	touch $@

.venv/site.stamp: .venv/build.stamp
	$(BIN)/python -m pip install --quiet --group site
	touch $@

# timm comes without its dependencies, since they include the real torchvision.
.venv/dev.stamp: .venv/build.stamp
	$(BIN)/python -m pip install --quiet --group dev --editable ".[all]"
	$(BIN)/python -m pip install --quiet --no-deps "timm~=1.0.32"
	touch $@

.venv/system.stamp: tests/hosts/install-system.sh .venv/build.stamp
	tests/hosts/install-system.sh $(BIN)/python
	touch $@

node_modules/.stamp: package-lock.json
	npm ci
	touch $@

# Builds

runtime: .venv/build.stamp
	$(BIN)/python tests/hosts/fill_runtime.py build/runtime

wheel: .venv/build.stamp
	$(BIN)/python -m hatchling build --target wheel --directory dist

compiled-wheel: .venv/build.stamp
	mkdir -p dist
	$(BIN)/python -c "from pathlib import Path; from pyweb_tensor.cli import _wheel; \
		print(_wheel.compiled_package(Path('dist')))"

clean:
	rm -rf build dist

# Checks

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(NODE_BIN) biome ci --error-on-warnings

format: setup
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(NODE_BIN) biome check --write

types: setup
	$(BIN)/mypy
	$(NODE_BIN) tsc

test-ecosystem test-unit: test-%: setup
	$(PYTEST) tests/$*

test-benchmarks test-cli test-faults test-hosts test-pages: test-%: setup runtime
	$(NODE_BIN) $(PYTEST) $(BRIEF) tests/$*

# Tiny random models of every architecture, and MiniLM from the Hub.
test-pipelines: setup
	$(PYTEST) -m "not pretrained" tests/pipelines --device cpu
	$(PYTEST) -m "not pretrained" tests/pipelines --device webgpu $(FEW_MODELS)

# Its slow tests are thousands of cases, each with shaders of its own, so only NumPy runs them.
test-torch: setup runtime
	$(PYTEST) $(FEW_EXAMPLES) tests/torch --device cpu
	$(PYTEST) -m "not slow" $(FEW_EXAMPLES) tests/torch --device webgpu

# Its slow tests draw random arguments, each with shaders of its own.
test-scipy: setup
	$(PYTEST) tests/scipy --device cpu
	$(PYTEST) $(BRIEF) $(FEW_EXAMPLES) tests/scipy --device webgpu

test-onnx: setup
	$(PYTEST) $(BRIEF) tests/onnx --device webgpu

# The other pretrained models, which are 2 GB to download.
test-models: setup
	$(PYTEST) -m pretrained tests/pipelines --device cpu

suite-cpu: setup
	$(PYTEST) tests/suite tests/api tests/desktop --device cpu

# With no device named, as most programs run, tiny graphs are computed on the host.
suite-unnamed: setup
	$(PYTEST) $(BRIEF) $(FEW_EXAMPLES) $(UNNAMED_TESTS) --device unnamed

training-cpu: setup
	$(PYTEST) tests/training tests/io --device cpu

# The finite differences always run on NumPy, so training-cpu has them.
suite-wgpu: setup
	$(PYTEST) $(FEW_EXAMPLES) tests/suite tests/api tests/desktop tests/training tests/io \
		--device webgpu --ignore tests/training/test_gradients_numeric.py

suite-wgpu-portable: setup
	$(PYTEST) $(BRIEF) $(FEW_EXAMPLES) tests/suite --device webgpu-portable

suite-chromium: setup runtime
	$(PYTEST) $(BRIEF) $(FEW_EXAMPLES) $(CHROMIUM_TESTS) --device webgpu --in-browser \
		$$(printf -- '--browser-with=%s ' build/runtime/*.whl build/runtime/wheels/*.whl)

suite-wasm: setup runtime
	NODE_OPTIONS=--import=./tests/hosts/isolation.mjs PYWEB_TENSOR_THREADS=1 \
		$(BIN)/python tests/hosts/node_host.py -q -p no:cacheprovider $(PYTEST_ARGS) \
		$(BRIEF) $(FEW_EXAMPLES) $(WASM_TESTS) --device wasm

suite-webgl: setup runtime
	$(PYTEST) $(BRIEF) $(FEW_EXAMPLES) tests/backends/webgl $(WEBGL_TESTS) --device webgl --in-browser \
		$$(printf -- '--browser-with=%s ' build/runtime/*.whl build/runtime/wheels/*.whl)

suite-node: setup runtime
	$(BIN)/python tests/hosts/node_host.py -q -p no:cacheprovider -m "not large" $(PYTEST_ARGS) \
		$(NODE_TESTS) --device webgpu-portable

# Measurements (benchmarks/README.md). Give options as ARGS="...".

.PHONY: bench bench-webgl soak

bench: runtime build/bench/kit/versions.json
	$(BIN)/python -m benchmarks --kit build/bench/kit --wheel $(WHEEL) $(ARGS)

build/bench/kit/versions.json: benchmarks/kit.py benchmarks/package.json \
		$(wildcard benchmarks/onnx/*) | .venv/build.stamp
	$(BIN)/python -m pip install --quiet --group bench
	$(BIN)/python -m benchmarks.kit build/bench

bench-webgl: .venv/system.stamp build/bench/kit/versions.json
	$(BIN)/pyweb-tensor run benchmarks/webgl.py build/bench/downloads/node_modules $(ARGS)

soak: .venv/system.stamp
	$(BIN)/pyweb-tensor run benchmarks/soak.py $(ARGS)
