# Every target sets up .venv by itself. ARGS goes to the command: make test ARGS='-k watch'
PYTHON ?= python3
BIN := .venv/bin

.PHONY: help demo test lint bench setup

help:
	@echo 'make demo   run the hub on three throwaway clusters'
	@echo 'make test   run the tests'
	@echo 'make lint   check style, types and import layers'
	@echo 'make bench  run the benchmarks'
	@echo 'make setup  only install the project and its tools in .venv'

demo: .venv/installed-demo
	$(BIN)/kubebraid demo $(ARGS)

test: setup
	$(BIN)/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup .venv/installed-bench
	$(BIN)/python -m bench $(ARGS)

setup: .venv/installed-dev

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	@touch $@

# Debian and Ubuntu leave ensurepip out of python3. The system's pip can do its job, if there is one.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo 'kubebraid needs Python 3.11 or later. Name one: make PYTHON=python3.11 $(MAKECMDGOALS)' >&2; \
		exit 1; }
	$(PYTHON) -m venv --without-pip .venv
	@$(BIN)/python -m ensurepip --default-pip >/dev/null 2>&1 \
		|| $(PYTHON) -m pip --python $(BIN)/python install --quiet pip 2>/dev/null || { \
		echo '$(PYTHON) cannot put pip in .venv. On Debian or Ubuntu: sudo apt install python3-venv' >&2; \
		exit 1; }
