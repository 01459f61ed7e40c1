# The CPU backend. DNNL_PREFIX=DIR takes oneDNN (2.x or 3.x) from DIR instead of the system.

DNNL_FLAGS := $(if $(DNNL_PREFIX),-isystem $(DNNL_PREFIX)/include)
ifdef DNNL_PREFIX
trainer_LIBS := -L$(DNNL_PREFIX)/lib -Wl,-rpath,$(DNNL_PREFIX)/lib $(trainer_LIBS)
endif
$(BUILD)/obj/trainer/cpu/%.o: FOLDER_FLAGS = -fopenmp $(DNNL_FLAGS)

# trainer/cpu/kernels/ is compiled once for each instruction set. Each set becomes one object whose only
# visible symbol is its table, cpu_kernels_SET, so the sources need no decorated names.
INSTRUCTION_SETS := baseline $(if $(filter x86_64%,$(shell $(CC) -dumpmachine 2>/dev/null)),avx2 avx512 avx512_bf16)
avx2_FLAGS := -mavx2 -mfma -mf16c
avx512_FLAGS := $(avx2_FLAGS) -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512
avx512_bf16_FLAGS := $(avx512_FLAGS) -mavx512bf16
# These free the vectoriser and allow fused multiply-adds. None lets it reorder a sum or assume away a NaN.
KERNEL_FLAGS := $(if $(SANITIZE),-O1,-O3) -fopenmp -ffp-contract=fast -fno-math-errno -fno-trapping-math -fno-lto
KERNEL_SOURCES := $(call sources,trainer/cpu/kernels)
OBJCOPY ?= objcopy

define instruction_set_rules
$(BUILD)/obj/$(1)/%.o: %.c | $(CALL_FAMILIES)
	$$(call step,CC,$$< ($(1))) $$(CCACHE) $$(CC) $$(C_FLAGS) $$(KERNEL_FLAGS) $$($(1)_FLAGS) -c $$< -o $$@

$(BUILD)/obj/kernels-$(1).o: $(call objects,$(addprefix $(1)/,$(KERNEL_SOURCES)))
	$$(call step,LINK,$$@) $$(LD) -r $$^ -o $$@ && \
	    $$(OBJCOPY) --redefine-sym cpu_kernels=cpu_kernels_$(1) --keep-global-symbol cpu_kernels_$(1) $$@

$(call archive,trainer): $(BUILD)/obj/kernels-$(1).o
endef
$(foreach set,$(INSTRUCTION_SETS),$(eval $(call instruction_set_rules,$(set))))
