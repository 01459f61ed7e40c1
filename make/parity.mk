# Comparisons with live PyTorch. PYTHON names an interpreter that has torch, torchvision, scikit-learn,
# safetensors, Pillow and pytest, and for all cases timm, transformers, segmentation-models-pytorch and
# onnxruntime; PARITY_FLAGS go to pytest, such as "-m long" or "--device cuda".

PARITY = MILLRACE_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest --quiet $(PARITY_WORKERS) tests/parity
PARITY_WORKERS = $(shell $(PYTHON) -c 'import xdist' 2>/dev/null && echo --numprocesses=2 --dist=worksteal)
# What the CPU backend cannot show: fp16, rounded weights, replay, and collectives that run late.
PARITY_EMULATED := fp16 or resnet_small or accumulation or nesterov or uneven_shards or multilabel-3-2 or spp \
    or test_operations or jitter

.PHONY: parity
parity: $(PRODUCTS) $(PARITY_DRIVER) $(LOADER_DRIVER) emulation ## Compare with PyTorch (PYTHON=an interpreter that has it)
	@$(PYTHON) -c 'import torch' 2>/dev/null || \
	    { echo "$(PYTHON) has no PyTorch; name an interpreter that has, with PYTHON=..." >&2; exit 2; }
	$(PARITY) $(PARITY_FLAGS)
ifeq ($(CUDA)$(PARITY_FLAGS),1)
	@echo "The CUDA backend, on its emulation:"
	MILLRACE_CUDA_DIR=$(abspath $(EMULATION)) $(PARITY) --device cuda -k '$(PARITY_EMULATED)'
endif
