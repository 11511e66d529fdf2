PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
DATA ?= ../shared/data
FUZZ_S ?= 600
# Some pinned versions have no wheels for an Intel Mac.
PINNED := $(if $(findstring Darwin x86_64,$(shell uname -sm)),,-c constraints.txt)
# The tests run the same portable kernels that they put in the bundle, so none is compiled twice.
PYTEST := NUMBA_CPU_NAME=generic $(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist worksteal

.PHONY: demo test test-quick lint bundle bench fuzz peers

demo: $(INSTALLED)
	$(BIN)/coilwarden demo

test: $(INSTALLED)
	$(PYTEST)

test-quick: $(INSTALLED)
	$(PYTEST) -m 'not slow and not browser and not data'

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bundle: $(INSTALLED)
	$(BIN)/python deploy/bundle.py dist/bundle

# PARTS chooses some; `$(BIN)/python benchmarks/bench.py --help` lists them.
bench: $(INSTALLED) .venv-peers/.installed
	$(BIN)/python benchmarks/bench.py --data $(DATA) $(PARTS)

fuzz: $(INSTALLED)
	$(BIN)/python tests/fuzzing.py all $(FUZZ_S)

# The programs that benchmarks/ compares with. They are no dependency of the product.
peers: .venv-peers/.installed

.venv-peers/.installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet -r $<
	touch $@

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(PINNED) -e '.[train,test]'
	touch $@
