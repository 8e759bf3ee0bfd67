# Every target sets up what it needs in $(VENV). Only `test` and `lint` install torch.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
# Python compiles just the modules that get imported, which is much quicker than pip compiling all.
INSTALL := "$(BIN)/python" -m pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench corpus

# Check the examples of both founding bugs. Each is copied so that it is a project of its own.
demo: $(VENV)/.base
	@rm -rf build/demo && mkdir -p build/demo/generate
	@cp -R fixtures/hangs/packed_after_sampler build/demo/packing
	@cp fixtures/hangs/zero3_module_generate.py build/demo/generate/main.py
	@touch build/demo/packing/collint.toml build/demo/generate/collint.toml
	@$(call expect,packing,CLD101)
	@$(call expect,generate,CLD201)
	@echo "Both bugs were found. The examples are in build/demo."

expect = cd build/demo/$(1) && echo "== $(1)" \
	&& { "$(BIN)/collint" check --select $(2) --ignore CLD001; test $$? -eq 1; } && echo

# ARGS go to pytest.
test: lint
	"$(BIN)/python" -m pytest -n auto --dist worksteal $(ARGS)

lint: $(VENV)/.dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

# ARGS are SOURCE... [--edits N] [--seed N]. By default collint checks its own source.
bench: $(VENV)/.bench
	"$(BIN)/python" benchmarks/speed.py $(or $(ARGS),collint)

corpus: $(VENV)/.base
	"$(BIN)/python" benchmarks/corpus.py $(ARGS)

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(VENV)/pyvenv.cfg
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.bench: pyproject.toml | $(VENV)/pyvenv.cfg
	$(INSTALL) --editable '.[bench]'
	@touch $@ $(VENV)/.base

# torch goes in first, so that no other package chooses its version.
$(VENV)/.dev: pyproject.toml | $(VENV)/pyvenv.cfg
	$(INSTALL) $(shell grep -o 'torch==[0-9.]*' pyproject.toml)
	$(INSTALL) --editable '.[bench,dev,lsp]'
	@touch $@ $(VENV)/.base $(VENV)/.bench
