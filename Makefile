# Needs only Python 3.11 or later. Each target sets up what it uses, inside this folder.
PYTHON ?= python3
PORT ?= 8000
PYTEST_ARGS ?= --numprocesses 2
BIN := .venv/bin
UV := $(BIN)/uv
PARTS := builder evolver intake learner service
TREE := .venv/tree
INSTALL := $(UV) pip install --quiet --compile-bytecode --python .venv --constraint pins/livegraft.txt

.PHONY: demo test test-lowest lint install kernels pins bench-serving

demo: kernels
	$(BIN)/livegraft demo --port $(PORT)

test: kernels .venv/.dev .venv-protocol/.installed
	$(BIN)/pytest $(PYTEST_ARGS)

# The same tests, with the oldest version of each dependency that pyproject.toml allows.
test-lowest: .venv-lowest/.installed .venv-protocol/.installed
	.venv-lowest/bin/livegraft compile
	.venv-lowest/bin/pytest $(PYTEST_ARGS)

# mypy and import-linter read folders, so they are given links in the shape of the installed package.
lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	@rm -rf $(TREE)/livegraft && mkdir -p $(TREE)/livegraft
	@ln -s $(abspath $(wildcard livegraft/*.py) $(PARTS)) $(TREE)/livegraft
	cd $(TREE) && $(abspath $(BIN))/mypy --config-file $(abspath pyproject.toml)
	cd $(TREE) && $(abspath $(BIN))/lint-imports --no-logo $(abspath pyproject.toml)

install: .venv/.installed

kernels: install
	$(BIN)/python -m compileall -q livegraft $(PARTS)
	$(BIN)/livegraft compile

# Needs wrk, and DATA=the folder of the benchmark streams.
bench-serving: kernels
	$(UV) venv --quiet --allow-existing --python $(BIN)/python .venv-peers
	$(UV) pip install --quiet --python .venv-peers --group serving-peers
	$(BIN)/python -m benchmarks.serving $(DATA) --peers .venv-peers/bin/python

# After a change to the dependencies. Add ARGS=--upgrade to move to newer versions.
COMPILE = $(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate $(ARGS)
pins: $(UV)
	$(COMPILE) pyproject.toml --extra dev --extra cluster --output-file pins/livegraft.txt
	$(COMPILE) --group protocol-clients --output-file pins/protocol-clients.txt

$(UV):
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint pins/livegraft.txt uv

.venv/.installed: pyproject.toml pins/livegraft.txt | $(UV)
	$(INSTALL) --editable .
	@touch $@

.venv/.dev: .venv/.installed
	$(INSTALL) --editable '.[dev,cluster]'
	@touch $@

.venv-lowest/.installed: pyproject.toml | $(UV)
	$(UV) venv --quiet --clear --python $(BIN)/python .venv-lowest
	$(UV) pip compile --quiet --python .venv-lowest --resolution lowest-direct $< --extra cluster >.venv-lowest/lowest.txt
	$(UV) pip install --quiet --python .venv-lowest --constraint .venv-lowest/lowest.txt --editable '.[dev,cluster]'
	@touch $@

.venv-protocol/.installed: pins/protocol-clients.txt | $(UV)
	$(UV) venv --quiet --clear --python $(BIN)/python .venv-protocol
	$(UV) pip install --quiet --python .venv-protocol --requirement $<
	@touch $@
