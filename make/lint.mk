# Formatting and static checks, of the whole tree or of FILES="...".

FILES ?= $(wildcard $(shell git ls-files --cached --others --exclude-standard))
LINT_C = $(filter %.c %.h %.cpp %.hpp %.cu %.cuh,$(FILES))
LINT_PYTHON = $(filter %.py,$(FILES))
LINT_TYPED = $(filter-out tests/%,$(LINT_PYTHON))
LINT_SHELL = $(filter %.sh %.bash %.sbatch .ci/run,$(FILES))
LINT_UNITS = $(filter %.c %.cpp,$(FILES))

.PHONY: lint lint-format lint-tidy lint-layers lint-python lint-shell format
lint: ## Check formatting, clang-tidy, layering, Python and shell (FILES="..." for some files)
	@$(PACKAGES) install $(BUILD_NEEDS) -lcmocka -lfuse3 python git clang-format clang-tidy clang-omp shellcheck
	@$(MAKE) $(PARALLEL) --silent --keep-going lint-format lint-layers lint-python lint-shell lint-tidy

lint-format:
	@$(if $(LINT_C),clang-format --dry-run --Werror $(LINT_C))

# clang-tidy takes the compiler's place in a build of its own, so each file is checked with the flags that it
# is built with, and again only when it has changed.
lint-tidy:
	@$(if $(LINT_UNITS),$(MAKE) $(PARALLEL) --silent V=1 BUILD=$(BUILD)/lint .EXTRA_PREREQS=.clang-tidy \
	    CCACHE= CC='scripts/tidy.sh gcc' CXX='scripts/tidy.sh g++' \
	    $(patsubst $(BUILD)/%,$(BUILD)/lint/%,$(call objects,$(LINT_UNITS))))

lint-layers:
	@scripts/check-layers.sh $(LINT_C)

lint-python: $(VENV_READY)
	@$(if $(LINT_PYTHON),$(VENV)/bin/ruff check --quiet $(LINT_PYTHON))
	@$(if $(LINT_PYTHON),$(VENV)/bin/ruff format --quiet --diff $(LINT_PYTHON))
	@$(if $(LINT_TYPED),$(VENV)/bin/mypy --no-error-summary $(LINT_TYPED))

lint-shell:
	@$(if $(LINT_SHELL),shellcheck --external-sources $(LINT_SHELL))

format: $(VENV_READY) ## Format the C, C++, CUDA and Python (FILES="..." for some files)
	@$(if $(LINT_C),clang-format -i $(LINT_C))
	@$(if $(LINT_PYTHON),$(VENV)/bin/ruff check --quiet --select I --fix $(LINT_PYTHON))
	@$(if $(LINT_PYTHON),$(VENV)/bin/ruff format --quiet $(LINT_PYTHON))
