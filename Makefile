PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
FLEET := $(BIN)/hermes-fleet --fleet .demo
LOCK := requirements.lock
INSTALL := $(BIN)/pip install --quiet --constraint $(LOCK) --editable

.PHONY: demo test lint molecule benchmark docs lock clean

demo: .venv/installed
	@test ! -d .demo || { $(FLEET) lab down && rm -r .demo; }
	$(BIN)/hermes-fleet init .demo
	$(FLEET) lab up --hand-built
	@# Exit status 3 means that the plan found drift.
	$(FLEET) plan; test $$? = 3
	$(FLEET) apply --yes
	$(FLEET) verify
	$(FLEET) plan

test: .venv/installed
	$(BIN)/pytest --numprocesses auto --dist loadgroup --no-loadscope-reorder $(PYTEST_OPTIONS)

lint: .venv/installed-for-ci
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Molecule first looks for a scenario called `default`, and says that there is none.
molecule: .venv/installed-for-ci
	cd tests && PATH="$(BIN):$$PATH" molecule test --all

benchmark: .venv/installed-for-benchmark
	$(BIN)/python -m benchmarks

docs: .venv/installed
	$(BIN)/python -m tools.generate

# This installs nothing of the project, which a stale lock could prevent.
lock:
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint $(LOCK) uv
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-annotate --custom-compile-command 'make lock' --output-file $(LOCK) $(UPGRADE)

clean:
	@test ! -d .demo || $(FLEET) lab down
	rm -rf .demo .venv

.venv/installed: pyproject.toml $(LOCK)
	$(PYTHON) -m venv .venv
	$(INSTALL) '.[test]'
	@touch $@

.venv/installed-for-%: .venv/installed
	$(INSTALL) '.[test,$*]'
	@touch $@
