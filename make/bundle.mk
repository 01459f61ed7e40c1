# Tarballs for machines with no root and no network.

BUNDLE := millrace-$(VERSION)-linux-$(shell uname -m)
CHECK_BUNDLE := millrace-gpu-check
# libcurl and the libraries that it brings are 6 MB of this.
BUNDLE_LIMIT_BYTES = $(if $(PLUGINS_12),46000000,36000000)
CHECK_DRIVERS = $(PARITY_DRIVER) $(LOADER_DRIVER)
# What pytest consists of, for a node whose Python has PyTorch and not that.
PYTEST_PARTS := pytest _pytest py.py pluggy iniconfig packaging pygments
DRY_RUN_cpu := --cpu
DRY_RUN_emulation = --emulation $(BUILD)/emulation

# $(call pack,NAME): the recipe that turns the folder $(BUILD)/NAME into a tarball.
define pack
@tar --create --gzip --owner=0 --group=0 --exclude=__pycache__ --file=$(BUILD)/$(1).tar.gz -C $(BUILD) $(1)
@du --si --apparent-size $(BUILD)/$(1).tar.gz
@test $$(stat -c %s $(BUILD)/$(1).tar.gz) -lt $(BUNDLE_LIMIT_BYTES) || { echo "that is too large" >&2; exit 1; }
endef

.PHONY: bundle gpu-check gpu-check-bundle
bundle: ## Pack the programs and their libraries into a relocatable tarball
	@$(PACKAGES) install $(BUILD_NEEDS) patchelf
	@$(MAKE) $(PARALLEL) all
	@scripts/bundle.sh $(BUILD) $(BUILD)/$(BUNDLE) $(PRODUCTS)
	$(call pack,$(BUNDLE))

gpu-check-bundle:
	@$(PACKAGES) install $(BUILD_NEEDS) patchelf python
	@$(MAKE) $(PARALLEL) all $(CHECK_DRIVERS) $(VENV_READY) $(filter emulation,$(DRY_RUN))
	@scripts/bundle.sh $(BUILD) $(BUILD)/$(CHECK_BUNDLE) $(PRODUCTS) $(CHECK_DRIVERS)
	@cp --parents pyproject.toml bench/*.py bench/twins/*.py $(patsubst %,tests/e2e/%.py,harness detection loader_driver masks) \
	    tests/parity/*.py python/millrace/*.py python/millrace/*/*.py $(BUILD)/$(CHECK_BUNDLE)
	@cp scripts/gpu-check.sh $(BUILD)/$(CHECK_BUNDLE)/gpu-check
	@cp -r $(addprefix $(VENV)/lib/python*/site-packages/,$(PYTEST_PARTS)) $(BUILD)/$(CHECK_BUNDLE)/python
	$(call pack,$(CHECK_BUNDLE))

# The script's status 77 says that this machine has no GPU.
gpu-check: gpu-check-bundle ## Bundle a check of the GPU, and run it if there is one (DRY_RUN=cpu or emulation)
	@PYTHON=$(PYTHON) $(BUILD)/$(CHECK_BUNDLE)/gpu-check $(DRY_RUN_$(DRY_RUN)) $(CHECKS) || { test $$? = 77 && \
	    echo "Unpack $(BUILD)/$(CHECK_BUNDLE).tar.gz on a machine that has one, and run $(CHECK_BUNDLE)/gpu-check"; }
