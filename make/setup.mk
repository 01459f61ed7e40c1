# System packages. The README's commands install what they lack; a plain `make` only says what that is.

CORES := $(shell nproc)
# For a recursive make: all the cores, unless the caller has chosen.
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(CORES)) --no-print-directory

LIBRARIES = $(filter -l%,$(COMMON_LIBS) $(foreach part,$(PARTS),$($(part)_LIBS)))
BUILD_NEEDS = cc c++ protoc-c onnx-schema \
    $(sort $(filter-out -lstdc++ -ldl -lm $(if $(DNNL_PREFIX),-ldnnl),$(LIBRARIES)))
PACKAGES = CC='$(CC)' CXX='$(CXX)' CPPFLAGS='$(CPPFLAGS)' ONNX_SCHEMA_FOLDER='$(ONNX_SCHEMA_FOLDER)' scripts/packages.sh

.PHONY: setup
setup: ## Install the system packages that the build needs
	@$(PACKAGES) install $(BUILD_NEEDS)

ifeq ($(filter-out all install,$(MAKECMDGOALS)),)
ifneq ($(shell $(PACKAGES) check $(BUILD_NEEDS) && echo found),found)
$(error the build lacks what is listed above; where there is apt, `make setup` installs it)
endif
endif
