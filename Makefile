PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
BYTECODE := $(BIN)/python -m compileall -q cli compiler migrations runtime sdk service tuner

.PHONY: run test test-long fuzz lint gpu-visit gpu-check gpu-bench

run: .venv/.run
	$(BIN)/warptune tune examples/small_row_sum.yaml examples/rmsnorm.yaml examples/bias_gelu.yaml
	$(BIN)/warptune serve

test: .venv/.test
	CUDA_VISIBLE_DEVICES= $(BIN)/python -m pytest -q -n auto --maxprocesses 8 --dist worksteal

test-long: .venv/.test
	CUDA_VISIBLE_DEVICES= $(BIN)/python -m pytest -q -n auto --maxprocesses 8 --dist worksteal -m long

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu-visit:
	@tools/gpu-python -m benchmarks.gpu_visit $(ARGS)

gpu-check:
	@tools/gpu-python -m tests.gpu.check $(ARGS)

gpu-bench:
	@tools/gpu-python -m benchmarks.gpu_bench $(ARGS)

fuzz: .venv/.test
	$(BIN)/python -m tests.language.fuzz $(if $(CASES),--cases $(CASES)) $(if $(SEED),--seed $(SEED)) $(if $(JOBS),--jobs $(JOBS))

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	$(BYTECODE)
	touch $@

.venv/.test .venv/.lint: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[$*]'
	$(BYTECODE)
	touch $@
