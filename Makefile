PYTHON ?= python3
LAB_TESTS ?= tests/lab
# CI takes a sample of the cases of each long test.
ONE_IN ?= 1
BIN := $(CURDIR)/.venv/bin
READY := .venv/.ready
PYTEST := $(BIN)/pytest -q -n auto --dist worksteal
COVER := --cov=fabric/planes --cov=fabric/verifier --cov=fabric/deploy --cov-branch --cov-report=term-missing:skip-covered
export PATH := $(BIN):$(PATH)
# With no bytecode on disk, each of the many fabctl processes that the tests start would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo serve lab lab-test netbox-test test slow sweeps coverage cases mutation lint golden bench setup

demo: $(READY)
	@scripts/demo.sh

serve: $(READY)
	@scripts/serve.sh

lab: $(READY)
	@scripts/lab.sh $(LAB)

lab-test: $(READY)
	$(BIN)/pytest -q --one-in=$(ONE_IN) $(LAB_TESTS)

netbox-test: $(READY)
	TEST_NETBOX_RECORD=$(RECORD) scripts/netbox.sh run $(BIN)/pytest -q tests/netbox

test: $(READY)
	$(PYTEST) -m 'not slow' $(if $(COVER_ONE_IN),$(COVER) --cover-one-in=$(COVER_ONE_IN))

slow: $(READY)
	$(PYTEST) -m slow --one-in=$(ONE_IN)

sweeps: $(READY)
	$(PYTEST) -m 'slow or whole_sweep' --whole-sweeps

coverage: $(READY)
	$(PYTEST) $(COVER)

cases: $(READY)
	../shared/check-cases ../shared/cases/eos ../shared/cases/linux ../shared/cases/opensm ../shared/cases/wrong-verdicts \
		../shared/cases/field ../shared/corpus
	../shared/check-repro ../shared/repro/verdict ../shared/repro/push ../shared/repro/planes ../shared/repro/input \
		../shared/repro/cloud

mutation: $(READY)
	$(PYTEST) tests/planes/ethernet/test_mutation.py --all-mutants

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict fabric
	$(BIN)/lint-imports

golden: $(READY)
	$(BIN)/python scripts/refresh_golden.py

bench: $(READY)
	$(BIN)/python -m benchmarks $(PARTS)

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fabctl needs Python 3.11 or newer: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	touch $@
