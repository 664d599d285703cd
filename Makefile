PYTHON ?= python3
SEED ?= 1
RUNS ?= 1000
BENCH ?= steps turns gateway approvals crowded starts idle in_flight timers board lists
BIN := .venv/bin
PIP_INSTALL := python -m pip install --quiet --disable-pip-version-check
PIP := $(BIN)/$(PIP_INSTALL)

# The tests start Python some hundred times, and each start would compile the project again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run install test test-thorough test-all test-upgrade test-image mcp-servers wheel-installs pytest lint crash-matrix chaos soak corpus test-local-model bench pins

run: install
	@exec $(BIN)/rulith up $(ARGS)

install: .venv/.run

test: .venv/.test
	@$(MAKE) --no-print-directory --jobs 2 --keep-going lint pytest

pytest: .venv/.test
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

# Those that `make test` leaves out. Most start several processes, so two at a time are enough.
test-thorough: .venv/.test mcp-servers wheel-installs
	$(BIN)/pytest -n 2 --dist worksteal -m 'thorough and not slow' $(ARGS)

test-all: .venv/.test mcp-servers wheel-installs
	@$(MAKE) --no-print-directory test ARGS="-m 'not slow'"

# Real servers, for thorough tests only. Without npm this fails, and the tests that need them are skipped.
mcp-servers:
	-PYTHON=$(PYTHON) tests/support/mcp_servers/install

# Rulith as users install it: from a wheel, beside nothing but one file of pins.
wheel-installs: .venv/only-run/.pins .venv/only-tool-worker/.pins
	rm -rf dist && $(BIN)/python -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir dist .
	for home in $(^D); do $$home/bin/$(PIP_INSTALL) --no-deps --force-reinstall dist/rulith-*.whl; done

.venv/only-%/.pins: requirements/%.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/$(PIP_INSTALL) --no-compile --no-deps -r $<
	@touch $@

# Needs root and debootstrap.
test-image: .venv/.test
	$(BIN)/pytest -m slow tests/launcher/test_image.py $(ARGS)

test-upgrade: .venv/.test
	$(BIN)/pytest -m thorough tests/upgrade $(ARGS)

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

crash-matrix: .venv/.test
	$(BIN)/pytest -n 2 -m slow --ignore tests/cases/test_storage.py tests/faults tests/gate tests/cases tests/console tests/api

chaos: .venv/.test
	$(BIN)/pytest -m slow tests/chaos -k 'not memory' --chaos-seed=$(SEED) --chaos-runs=$(RUNS) $(ARGS)

soak: .venv/.test
	$(BIN)/pytest -m slow tests/chaos -k memory

corpus: .venv/.test
	$(BIN)/pytest -v tests/corpus --corpus="$(DIR)"

test-local-model: .venv/.test
	$(BIN)/python -m tests.support.local_model .local-model
	$(BIN)/pytest -m slow tests/workers/test_local_model.py

bench: .venv/.bench .venv/fastmcp/.peer .venv/contextforge/.peer
	@for name in $(BENCH); do echo; echo "== $$name"; $(BIN)/python -m benchmarks.$$name; done
	$(BIN)/pytest -q -m slow tests/cases/test_storage.py
	$(if $(RETAIL),$(BIN)/python -m benchmarks.retail_cases "$(RETAIL)")

# Needs uv. The files hold versions and no addresses.
pins:
	uv export --quiet --no-header --no-hashes --no-annotate --no-emit-project --no-default-groups -o requirements/run.txt
	uv export --quiet --no-header --no-hashes --no-annotate --no-emit-project --only-group dev -o requirements/test.txt
	uv export --quiet --no-header --no-hashes --no-annotate --no-emit-project --only-group tool-worker -o requirements/tool-worker.txt

.venv/.run: pyproject.toml requirements/run.txt
	@$(PYTHON) requirements/check_platform.py
	@echo "Installing into .venv; this takes a minute or two, once."
	@$(PYTHON) -m venv .venv
	@$(PIP) -r requirements/run.txt
	@$(PIP) --no-deps -e .
	@touch $@

.venv/.test: .venv/.run requirements/test.txt tests/support/identity/package.json
	$(PIP) -r requirements/test.txt
	-npm install --silent --no-package-lock --no-audit --no-fund --prefix tests/support/identity
	@touch $@

.venv/.bench: .venv/.test benchmarks/requirements.txt
	$(PYTHON) -m venv .venv/peers
	.venv/peers/bin/python -m pip install --quiet --disable-pip-version-check -r benchmarks/requirements.txt
	@touch $@

# These two need different versions of the MCP SDK.
.venv/%/.peer: benchmarks/peers/%.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/$(PIP_INSTALL) -r $<
	@touch $@
