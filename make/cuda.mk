# The two CUDA plug-ins, and their emulation for tests. They are built where nvcc and the headers of cuDNN and
# NCCL are found; CUDA=0 leaves them out, and CUDA=1 insists. CUDA_HEADERS names folders to look in first.

NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard $(CUDA_HOME)/bin/nvcc /usr/local/cuda/bin/nvcc))
CUDA_ROOT := $(if $(NVCC),$(abspath $(dir $(realpath $(shell command -v $(NVCC))))..))
CUDA_INCLUDES := $(CUDA_HEADERS) $(wildcard $(CUDA_ROOT)/include $(CUDA_ROOT)/targets/*-linux/include)
cuda_header = $(firstword $(wildcard $(addsuffix /$(1),$(CUDA_INCLUDES) /usr/local/include /usr/include /usr/include/*-linux-gnu)))
CUDA_FOUND := $(and $(NVCC),$(call cuda_header,cudnn.h),$(call cuda_header,nccl.h),$(call cuda_header,cublas_v2.h), \
    $(call cuda_header,nvrtc.h))
CUDA ?= $(if $(CUDA_FOUND),1,0)

EMULATION := $(BUILD)/emulation
CUDA_UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/cuda/*.c))

.PHONY: emulation
emulation: ## Build the CUDA plug-ins for the host, against tests/emulation

ifeq ($(CUDA),0)

UNIT_TESTS_LEFT_OUT += $(CUDA_UNIT_TESTS)

emulation:
	@echo "skipped the CUDA emulation: it needs the headers of the CUDA Toolkit, cuDNN and NCCL, and CUDA=1"

else

$(if $(CUDA_FOUND),,$(error CUDA=1 needs nvcc and the headers of cuBLAS, NVRTC, cuDNN 9 and NCCL))

CUDA_MAJOR := $(shell sed -n 's/.*define CUBLAS_VER_MAJOR *//p' $(call cuda_header,cublas_api.h))

# Native code for Turing, and for those of Ampere, Hopper and the two Blackwells that this nvcc knows. Each also
# serves the later cards of its generation, and the driver compiles the PTX for any other. The kernels use nothing
# newer than Ampere's instructions, so one PTX is the source of all but Turing's.
LATER_CARDS = $(filter sm_80 sm_90 sm_100 sm_120,$(shell $(NVCC) --list-gpu-code))
CUDA_ARCHITECTURES ?= -gencode=arch=compute_75,code=sm_75 \
    $(foreach code,$(LATER_CARDS) compute_80,-gencode=arch=compute_80,code=$(code))
CUDA_FLAGS := $(addprefix -isystem ,$(filter-out /usr/include,$(CUDA_INCLUDES)))
CUDA_RUNTIME := $(addprefix -L,$(wildcard $(CUDA_ROOT)/lib64 $(CUDA_ROOT)/lib $(CUDA_ROOT)/targets/*-linux/lib)) \
    -lcudart_static -lrt
# The tighter packing, which takes a quarter off the kernels, needs a later driver than the rest of CUDA 12 does.
NVCC_PACKING := -Xfatbin=-compress-all $(if $(filter 12,$(CUDA_MAJOR)),,--compress-mode=size)
# A spill, or any other use of local memory, is a warning.
NVCC_FLAGS = -std=c++17 -O2 $(INCLUDES) $(CUDA_ARCHITECTURES) -MMD -MP -Xcompiler=-fPIC,-fvisibility=hidden \
    $(NVCC_PACKING) -Xptxas=-warn-spills,-warn-lmem-usage $(if $(WERROR),--Werror=all-warnings -Xptxas=-Werror)

$(BUILD)/obj/trainer/cuda/%.o $(BUILD)/obj/ipc/cuda/%.o: FOLDER_FLAGS = $(CUDA_FLAGS) -fvisibility=hidden
$(BUILD)/obj/tests/emulation/%.o $(BUILD)/obj/tests/unit/cuda/%.o: FOLDER_FLAGS = $(CUDA_FLAGS)

# The plug-in holds the text of these, for the kernels that it compiles as it runs.
EMBEDDED_HEADERS := $(shell sed -n 's/^ *HEADER([a-z_]*, "\(.*\)").*/\1/p' trainer/cuda/translate.c)
$(BUILD)/obj/trainer/cuda/translate.o: $(EMBEDDED_HEADERS)

KERNELS := $(wildcard trainer/cuda/*.cu)
BACKEND_OBJECTS := $(call objects,$(call sources,trainer/cuda trainer/calls))
SLOTS_OBJECTS := $(call objects,$(call sources,ipc/cuda))

# $(call link_shared,LIBRARIES): the recipe that links a shared object from its prerequisites.
link_shared = $(call step,LINK,$@) $(CC) -shared $(LINK_FLAGS) -Wl,-z,defs,-Bsymbolic,--exclude-libs,ALL \
    $(filter %.o %.a,$^) $(1) -lxxhash -lstdc++ -ldl -lm -o $@

# ccache must go by the files themselves: the preprocessor shows it the code of only one architecture.
$(BUILD)/obj/%.o: %.cu | $(CALL_FAMILIES)
	$(call step,NVCC,$<) CCACHE_DEPEND=1 $(CCACHE) $(NVCC) $(NVCC_FLAGS) -c $< -o $@

$(LIBEXEC)/millrace-cuda.so: $(BACKEND_OBJECTS) $(call objects,$(KERNELS)) $(call archive,base)
	$(call link_shared,$(CUDA_RUNTIME))

$(LIBEXEC)/millrace-cuda-ipc.so: $(SLOTS_OBJECTS) $(call archive,base)
	$(call link_shared,$(CUDA_RUNTIME))

PLUGINS := millrace-cuda.so millrace-cuda-ipc.so

.PHONY: plugins
plugins: $(addprefix $(LIBEXEC)/,$(PLUGINS))

# Code from CUDA 13 needs a driver of 2025 or later. Where a CUDA 12 toolkit is installed too, or NVCC_12 names its
# compiler, the plug-ins are built a second time with it, and a run takes those that work.
NVCC_12 ?= $(if $(filter 12,$(CUDA_MAJOR)),,$(lastword $(sort $(wildcard /usr/local/cuda-12*/bin/nvcc))))
PLUGINS_12 := $(if $(NVCC_12),$(addprefix $(LIBEXEC)/cuda12/,$(PLUGINS)))

.PHONY: plugins-12
plugins-12:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/cuda12 NVCC=$(NVCC_12) NVCC_12= CUDA=1 plugins

$(PLUGINS_12): plugins-12
	@install -D --compare $(BUILD)/cuda12/libexec/millrace/$(@F) $@

# Sanitizers see nothing of device code, and the emulation runs the same host code.
PRODUCTS += $(if $(SANITIZE),,$(addprefix $(LIBEXEC)/,$(PLUGINS)) $(PLUGINS_12))

# ---- The emulation: the same host objects, the kernels compiled as C++, and one library for all of NVIDIA's ----

CHECK_ALIGNMENT := -fsanitize=alignment -fno-sanitize-recover=alignment
LINK_EMULATED := -L$(EMULATION) -lemulation -Wl,-rpath,'$$ORIGIN' $(CHECK_ALIGNMENT)

# The plain convolution runs at the full size of every one that is tuned, and reads only single elements.
EMULATED_FLAGS := -O1 $(CHECK_ALIGNMENT)
$(BUILD)/obj/emulated/trainer/cuda/direct.o: EMULATED_FLAGS := -O2

$(BUILD)/obj/emulated/%.o: %.cu | $(CALL_FAMILIES)
	$(call step,CXX,$<) $(CCACHE) $(CXX) $(CXX_FLAGS) -g1 $(EMULATED_FLAGS) -fvisibility=hidden \
	    -iquote tests/emulation/include -Itests/emulation/include $(CUDA_FLAGS) -x c++ -c $< -o $@

# Its NVRTC is the host's compiler.
$(BUILD)/obj/tests/emulation/nvrtc.o: CPPFLAGS += -DHOST_COMPILER='"$(CXX) $(CUDA_FLAGS)"' -DPROJECT='"$(CURDIR)"'

$(EMULATION)/libemulation.so: $(call objects,$(call sources,tests/emulation)) $(call archive,trainer) $(COMMON_ARCHIVES)
	$(call link_shared,$(trainer_LIBS) $(COMMON_LIBS))
	@for name in cuda.so.1 cudnn.so.9 nccl.so.2 $(addsuffix .so.$(CUDA_MAJOR),cublas cublasLt nvrtc); do \
	    ln -sf $(@F) $(@D)/lib$$name; done

$(EMULATION)/millrace-cuda.so: $(BACKEND_OBJECTS) $(call objects,$(addprefix emulated/,$(KERNELS))) \
        $(call archive,base) | $(EMULATION)/libemulation.so
	$(call link_shared,$(LINK_EMULATED))

$(EMULATION)/millrace-cuda-ipc.so: $(SLOTS_OBJECTS) $(call archive,base) | $(EMULATION)/libemulation.so
	$(call link_shared,$(LINK_EMULATED))

emulation: $(addprefix $(EMULATION)/,libemulation.so $(PLUGINS))

# ---- Unit tests. They load the emulation; those of the real cuDNN and NVRTC link what calls them. ----

$(BUILD)/obj/tests/unit/cuda/%.o: CPPFLAGS += -DEMULATION_FOLDER='"$(abspath $(EMULATION))"'
$(BUILD)/obj/tests/unit/cuda/plans.o: CPPFLAGS += \
    -DSTUB_DRIVER='"$(firstword $(wildcard $(CUDA_ROOT)/lib*/stubs/libcuda.so) libcuda.so)"'
$(BUILD)/tests/unit/cuda/plans: $(call objects,$(addprefix trainer/cuda/,attention_graph.c conv_graph.c descriptors.c engines.c \
    epilogues.c libraries.c problem.c))

$(BUILD)/tests/unit/cuda/nvrtc: $(call objects,$(addprefix trainer/cuda/,libraries.c translate.c))

$(CUDA_UNIT_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(call archive,unit-support) $(call archive,trainer) \
        $(COMMON_ARCHIVES) | emulation
	$(call link_test,$(trainer_LIBS))

endif
