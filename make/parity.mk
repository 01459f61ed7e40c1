# Comparisons with live PyTorch. PYTHON names an interpreter that has torch, torchvision, scikit-learn,
# safetensors, Pillow and pytest; PARITY_FLAGS go to pytest, such as "-m long" or "--device cuda".

PYTHON ?= python3
PARITY_DRIVER := $(BUILD)/tests/parity/driver

$(PARITY_DRIVER): $(BUILD)/obj/tests/parity/driver.o $(call archive,trainer) $(COMMON_ARCHIVES)
	$(call link,$(trainer_LIBS))

.PHONY: parity
parity: $(PRODUCTS) $(PARITY_DRIVER) ## Compare with PyTorch (PYTHON=an interpreter that has it)
	@$(PYTHON) -c 'import torch' 2>/dev/null || \
	    { echo "$(PYTHON) has no PyTorch; name an interpreter that has, with PYTHON=..." >&2; exit 2; }
	MILLRACE_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest tests/parity $(PARITY_FLAGS)
