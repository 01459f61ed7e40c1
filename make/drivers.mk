# Small programs through which Python sees inside the stages.

# The loader's index, pixels and batches.
LOADER_DRIVER := $(BUILD)/tests/drivers/loader
$(LOADER_DRIVER): $(call objects,tests/drivers/loader.c tests/support/loader_rig.c) $(call archive,loader) \
        $(COMMON_ARCHIVES)
	$(call link,$(loader_LIBS))

# A distant file server, for the loader to read from.
SLOW_MOUNT := $(BUILD)/tests/drivers/slow_mount
$(SLOW_MOUNT): $(call objects,tests/drivers/slow_mount.c)
	$(call link,-lfuse3)

# Networks of operations that no model has, computed and exported.
ONNX_DRIVER := $(BUILD)/tests/drivers/onnx
$(ONNX_DRIVER): $(call objects,tests/drivers/onnx.c) $(call archive,trainer) $(COMMON_ARCHIVES)
	$(call link,$(trainer_LIBS))

# The trainer's outputs, gradients and updates.
PARITY_DRIVER := $(BUILD)/tests/parity/driver
$(PARITY_DRIVER): $(call objects,tests/parity/driver.c) $(call archive,trainer) $(COMMON_ARCHIVES)
	$(call link,$(trainer_LIBS))
