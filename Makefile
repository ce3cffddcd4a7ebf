PYTHON ?= python3
BIN := .venv/bin
INSTALL := --quiet --constraint constraints.txt --editable '.[dev]'
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadgroup
PROTOS := $(shell find protos -name "*.proto")
# Modules are compiled when first imported, which is quicker than compiling them all at install.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo test tiers unit cluster e2e soak lint browser protos notebooks screenshots bench
.PHONY: evaluate guards reference test-installs test-oldest

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	@# uv takes a sixth of pip's time, but knows nothing of a mirror that only pip is told about.
	$(BIN)/pip install --quiet --constraint constraints.txt uv \
	  && $(BIN)/uv pip install --python .venv $(INSTALL) || $(BIN)/pip install --no-compile $(INSTALL)
	@# jsonschema works without this, and with it every kernel and Jupyter process starts 2 s later.
	$(BIN)/pip uninstall --quiet --yes rfc3987-syntax
	touch $@

demo: setup
	$(BIN)/opskit lab --demo

test: lint tiers

tiers: browser
	$(PYTEST)

unit cluster soak: setup
	$(PYTEST) -m $@

e2e: browser
	$(PYTEST) -m 'e2e and not soak'

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/deptry opskit

# Failure is not fatal here: without a browser its tests skip loudly, and under CI they fail.
browser: setup
	-@command -v chromium || command -v chromium-browser || command -v google-chrome \
	  || { [ "$$(id -u)" = 0 ] && apt-get update -qq \
	       && apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core >/dev/null; } \
	  || $(BIN)/playwright install chromium

# Generated code refuses a protobuf that is older than its generator, so that is an old one too.
protos: setup
	$(BIN)/uv run --no-project --isolated --with grpcio-tools==1.76.0 \
	  python -m grpc_tools.protoc -Iprotos --python_out=. --pyi_out=. $(PROTOS)

notebooks: setup
	$(BIN)/python -m scripts.refresh

reference: setup
	$(BIN)/python -m scripts.reference

screenshots: browser
	$(BIN)/python -m scripts.screenshots

bench: browser
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.cold
	$(BIN)/python -m benchmarks.big_job
	$(BIN)/python -m benchmarks.metrics
	$(BIN)/python -m benchmarks.recorder
	$(BIN)/python -m benchmarks.rollout
	$(BIN)/python -m benchmarks.screens

guards: setup
	$(BIN)/python -m scripts.guards $(ONLY)

# TRACE is the InfiniteHBD fault trace.
evaluate: setup
	$(BIN)/python -m benchmarks.incidents
	$(BIN)/python -m benchmarks.pace
	$(if $(TRACE),$(BIN)/python -m benchmarks.offenders $(TRACE))

test-oldest: setup
	$(BIN)/python -m scripts.oldest

test-installs: browser
	$(BIN)/python -m scripts.installs
