# Every target does the set-up that it needs.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4

.PHONY: setup build browser demo test test-models test-install test-matrices test-firefox test-pages test-generate test-executorch conformance fuzz bench tune lint format

setup: browser

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

node_modules/.package-lock.json: package-lock.json
	npm install --no-audit --no-fund
	touch $@

build: node_modules/.package-lock.json
	npm run --silent build

browser: .venv/installed build
	$(BIN)/webpte doctor || { $(BIN)/playwright install --with-deps chromium && $(BIN)/webpte doctor; }

demo: setup
	$(BIN)/webpte demo

test: setup
	npm test
	$(PYTEST)

# Downloads pretrained models.
test-models: setup
	$(PYTEST) -m slow e2e/test_real_models.py e2e/formats/test_real_files.py

# Installs a wheel, and the last commit by its git URL, into new environments.
test-install: setup
	$(PYTEST) -m slow e2e/test_install.py

# Subgroup matrices, on a software adapter that has them. Needs Linux and micromamba.
test-matrices: node_modules/.package-lock.json .cache/lavapipe/installed
	npm install --no-audit --no-fund --no-package-lock --prefix web/test/dawn
	LD_LIBRARY_PATH=.cache/lavapipe/lib VK_DRIVER_FILES=$$(echo .cache/lavapipe/share/vulkan/icd.d/*.json) \
	  node web/test/run.mjs web/test/dawn/matrices.test.ts

.cache/lavapipe/installed:
	rm -rf $(@D)
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(@D)" --channel conda-forge 'mesa-lavapipe>=26.2' libvulkan-loader
	touch $@

test-firefox: setup
	$(PYTEST) e2e/test_ops.py --browser firefox
	$(PYTEST) -m slow e2e/pages/test_firefox.py e2e/test_faults.py

# Downloads and exports the demo's models; needs espeak-ng.
test-pages: setup
	$(BIN)/pytest -m slow e2e/pages --deselect e2e/pages/test_firefox.py

# Downloads SmolLM2, T5 and Whisper; needs espeak-ng.
test-generate: setup
	$(BIN)/pytest -m slow e2e/test_generate.py e2e/test_generate_real.py e2e/test_quantize.py e2e/test_export_command.py

# ExecuTorch 1.6 needs another torch than the one that .venv has.
test-executorch: setup
	$(PYTHON) -m venv .cache/executorch
	.cache/executorch/bin/pip install --quiet --editable '.[demo]' executorch==1.6.0 expecttest pytest-xdist scipy
	OMP_NUM_THREADS=1 WEBPTE_CASES=.cache/executorch/cases .cache/executorch/bin/pytest -n auto --maxprocesses 4 -m '' \
		e2e/test_ops.py e2e/test_llm_ops.py e2e/test_vulkan_export.py e2e/conformance/test_exported_ops.py \
		e2e/conformance/test_operators_doc.py::test_no_published_op_is_missing e2e/formats/test_upstream.py::test_catalog \
		e2e/conformance/test_rewrites.py::test_quick e2e/conformance/test_rewrites.py::test_further \
		e2e/formats/test_quantized.py e2e/formats/test_rounding.py e2e/formats/test_single_ops.py

conformance: setup
	$(PYTEST) -m slow e2e/conformance e2e/formats --ignore e2e/formats/test_real_files.py --junitxml .cache/conformance.xml
	$(BIN)/python e2e/conformance/operators_doc.py .cache/conformance.xml

fuzz: build
	WEBPTE_FUZZ=100000 node web/test/run.mjs web/test/fuzz.test.ts

bench: setup
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	node bench/build.mjs
	$(BIN)/python -m bench.prepare $(BENCH)
	$(BIN)/python -m bench.run --cold $(BENCH) $(ARGS)

# Times tilings on this GPU, and fits the weights of web/src/codegen/cost.ts to them.
tune: setup
	npx esbuild bench/tune/search.ts --bundle --global-name=tune --loader:.wgsl=text --outdir=bench/tune/dist
	npx esbuild bench/tune/fit.ts --bundle --platform=node --loader:.wgsl=text --outfile=bench/tune/dist/fit.cjs
	$(BIN)/python -m bench.tune
	node bench/tune/dist/fit.cjs artifacts/tune.json

lint: .venv/installed node_modules/.package-lock.json
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	npm run --silent check

format: .venv/installed node_modules/.package-lock.json
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	npx biome check --write .
