PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

SIZE ?= small
LOGS := runs/bench
APT := $(if $(filter 0,$(shell id -u)),,sudo) env DEBIAN_FRONTEND=noninteractive apt-get -qq

.PHONY: install programs demo test lint bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# The tests start a real database and a real browser, and a benchmark loads the endpoint with wrk.
programs:
	@{ command -v chromedriver && command -v wrk && \
	   { command -v initdb || ls /usr/lib/postgresql/*/bin/initdb; }; } >/dev/null 2>&1 || \
	 { $(APT) update && $(APT) install -y chromium chromium-driver postgresql wrk; }

demo: install
	$(BIN)/decocdr demo

test: install programs
	$(BIN)/python -m pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install programs
	$(BIN)/python benchmarks/scale.py $(LOGS) --sizes small $(filter full,$(SIZE))
	$(BIN)/python benchmarks/sharding.py --rows $(if $(filter full,$(SIZE)),10000000,1000000)
	$(BIN)/python benchmarks/training.py $(LOGS)/$(SIZE) $(if $(filter full,$(SIZE)),--tune-on $(LOGS)/small)
	$(BIN)/python benchmarks/recall.py $(LOGS)/$(SIZE)/run
	$(BIN)/python benchmarks/endpoint.py --run $(LOGS)/$(SIZE)/run
	$(BIN)/python benchmarks/fleet.py
	$(BIN)/python benchmarks/speed.py
