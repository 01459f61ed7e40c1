# `make test` and `make test-long`. pytest runs everything, the C programs too, on all cores.
#
# TESTS="..." replaces the folders and adds options: make test TESTS="tests/e2e -k resume".
# Other files in make/ add what their tests need built to TEST_PRODUCTS.

TESTS ?= tests/unit tests/e2e tests/scripts
TEST_PRODUCTS += all emulation $(UNIT_TESTS) $(LOADER_DRIVER) $(ONNX_DRIVER) $(SLOW_MOUNT) $(UNPACK) \
    $(if $(SANITIZE),,test-thread-build)
TEST_NEEDS = $(BUILD_NEEDS) -lcmocka -lfuse3 -lz python ip ps zip chromium chromedriver
PYTEST = MILLRACE_BUILD=$(BUILD) MILLRACE_SANITIZE=$(SANITIZE) MILLRACE_CUDA=$(CUDA) \
    $(VENV)/bin/pytest --quiet --numprocesses=$(CORES) --dist=worksteal

.PHONY: test test-long test-sanitized test-products test-thread-build
test: test-products ## Install what is lacking, build, and run the tests
	@$(PYTEST) $(TESTS)

test-long: test-products ## Run the full-size tests, and then the others under the sanitizers
	@$(PYTEST) -m long --timeout=3600 $(TESTS)
	@$(if $(SANITIZE),,$(MAKE) --no-print-directory test-sanitized)

test-sanitized: ## Run the tests under AddressSanitizer and UBSan, in a build of their own
	@$(MAKE) --no-print-directory test BUILD=$(BUILD)/sanitize VENV=$(VENV) SANITIZE=address,undefined \
	    CFLAGS='-O1 -g1' CXXFLAGS='-O1 -g1'

test-products:
	@$(PACKAGES) install $(TEST_NEEDS)
	@$(MAKE) $(PARALLEL) $(if $(V),,--silent) $(VENV_READY) $(TEST_PRODUCTS)

# ThreadSanitizer cannot be combined with the other sanitizers, so it has a build of its own.
test-thread-build:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/thread SANITIZE=thread $(BUILD)/thread/tests/unit/ipc/stress
