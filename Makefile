PYTHON ?= python3
BIN := .venv/bin
WINDOWS := .venv-windows
LOWEST := .venv-lowest
SHELL := bash
# uv can install for another system, and at the lowest versions. pip can do neither.
UV_INSTALL := $(BIN)/uv pip install --quiet --system-certs
# Each environment keeps its compiled modules and kernels to itself.
caches = env -u PYTHONDONTWRITEBYTECODE PYTHONPYCACHEPREFIX="$1/modules" NUMBA_CACHE_DIR="$1/kernels"
# Without Wine's device manager, a file's status is read five times as fast.
WINE := $(call caches,Z:$(CURDIR)/$(WINDOWS)) WINEPREFIX="$(CURDIR)/$(WINDOWS)/wine" WINEDEBUG=-all \
	WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml,winedevice.exe=" \
	WINEPATH="Z:$(CURDIR)/$(WINDOWS)/python/Library/bin" wine

.PHONY: demo serve test test-windows test-lowest lint check-install bench

demo: .venv/has-core
	$(BIN)/gemdb demo $(if $(HUM),"$$HUM")

serve: .venv/has-web
	$(BIN)/gemdb serve

test: .venv/has-dev
	$(BIN)/pytest -q -n 2 $(TESTS)

# Wine starts Python only if its standard streams are pipes or a terminal.
test-windows: $(WINDOWS)/has-test
	set -o pipefail; true | $(WINE) $(WINDOWS)/python/python.exe -m pytest -q $(TESTS) 2>&1 | cat

test-lowest: $(LOWEST)/has-test
	$(call caches,$(CURDIR)/$(LOWEST)) $(LOWEST)/bin/pytest -q $(TESTS)

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

check-install:
	$(PYTHON) -m tools.check_install

bench: .venv/has-bench
	$(BIN)/python -m bench

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check "uv>=0.14"

$(WINDOWS)/python:
	@command -v wine >/dev/null || { apt-get update -qq && DEBIAN_FRONTEND=noninteractive \
		apt-get install -y -qq --no-install-recommends wine wine64 binutils; }
	mkdir -p $(WINDOWS)
	$(WINE) winecfg -v win10
	micromamba create --yes --quiet --prefix "$(CURDIR)/$@" --platform win-64 \
		--channel conda-forge python=3.11

# Modules written in Rust need this library, which Wine 8 lacks. It only forwards one function.
$(WINDOWS)/python/bcryptprimitives.dll: | $(WINDOWS)/python
	echo "EXPORTS ProcessPrng = advapi32.SystemFunction036" > $(WINDOWS)/forward.def
	ld -m i386pep --shared --entry 0 $(WINDOWS)/forward.def -o $@

# Windows's clock ticks 64 times a second. Dask waits for ever for Wine's to give one time twice.
COARSE_CLOCK := import time; time.time = lambda exact=time.time_ns: exact() // 15_625_000 / 64

$(WINDOWS)/has-test: pyproject.toml | $(BIN)/uv $(WINDOWS)/python/bcryptprimitives.dll
	$(UV_INSTALL) --python $(BIN)/python --target $(WINDOWS)/python/Lib/site-packages \
		--python-platform windows --python-version 3.11 --only-binary :all: \
		--requirements pyproject.toml --extra test
	echo "Z:$(CURDIR)" > $(WINDOWS)/python/Lib/site-packages/gemdb.pth
	echo "$(COARSE_CLOCK)" > $(WINDOWS)/python/Lib/site-packages/clock.pth
	@touch $@

# The core is pinned at its lowest versions first, so that the test tools cannot raise them.
$(LOWEST)/has-test: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip compile --quiet --system-certs --python $(LOWEST) --resolution lowest-direct \
		--only-binary :all: --no-deps pyproject.toml > $(LOWEST)/pins.txt
	$(UV_INSTALL) --python $(LOWEST) --constraints $(LOWEST)/pins.txt --editable ".[test]"
	@touch $@

# One stamp for each extra, so that the demo does not wait for the test tools.
.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check \
		--editable ".$(if $(filter-out core,$*),[$*])"
	@touch $@
