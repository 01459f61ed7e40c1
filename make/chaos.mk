# The proof of recovery: runs that are killed, stopped and restarted at random must end as an undisturbed one.

FAULTS_LIBRARY := $(BUILD)/tests/chaos/faults.so

# Never instrumented: it is loaded ahead of a sanitizer's own library.
$(FAULTS_LIBRARY): INSTRUMENT :=
$(FAULTS_LIBRARY): $(call objects,tests/chaos/faults.c)
	$(call step,LINK,$@) $(CC) -shared $(LINK_FLAGS) $< -ldl -o $@
TEST_PRODUCTS += $(FAULTS_LIBRARY)

SEED ?= 1
WEED ?= weed
CHAOS_PYTHON = MILLRACE_BUILD=$(BUILD) PYTHONPATH=tests/e2e $(VENV)/bin/python
CHAOS_COMMAND = $(CHAOS_PYTHON) tests/chaos/chaos.py --seed $(SEED)

.PHONY: chaos
chaos: all emulation $(FAULTS_LIBRARY) $(VENV_READY) ## Kill runs at random and compare the results (SEED=N; CHAOS="--help")
ifdef CHAOS
	$(CHAOS_COMMAND) $(CHAOS)
else
	$(CHAOS_COMMAND) --count 500
	$(CHAOS_COMMAND) --count 100 --ranks 2
	$(CHAOS_COMMAND) --count 100 --whole-recipe
	$(CHAOS_COMMAND) --count 60 --whole-recipe --ranks 2 --set data.batch=10
	$(CHAOS_COMMAND) --count 60 --place zip --mirror --task detect
	$(CHAOS_COMMAND) --count 60 --place web --mirror
	$(if $(shell command -v $(WEED)),WEED=$(WEED) $(CHAOS_COMMAND) --count 100 --place bucket --mirror, \
	    @echo "Leaving out the bucket, which needs SeaweedFS (WEED=...)")
	$(CHAOS_COMMAND) --count 30 --steps 60 --set 'model.arch="vit_tiny"' --set data.size=32 --set model.stochastic_depth=0.2
	$(CHAOS_COMMAND) --count 100 --ranks 2 --network tests/formats/network-1/vit.safetensors
	$(CHAOS_COMMAND) --count 50 --network tests/formats/network-1/every-step.safetensors
	$(CHAOS_COMMAND) --count 60 --steps 150 --task detect-fpn --ranks 2
	$(CHAOS_COMMAND) --count 60 --steps 150 --task semantic --ranks 2
	$(CHAOS_PYTHON) tests/chaos/sweeps.py --seed $(SEED) --count 60
	$(if $(filter 1,$(CUDA)),@$(MAKE) --no-print-directory chaos-emulated)
endif

# First with the methods that the tuner picks, and then with the others.
.PHONY: chaos-emulated
chaos-emulated: all emulation $(FAULTS_LIBRARY) $(VENV_READY)
	$(CHAOS_COMMAND) --count 60 --emulation
	MILLRACE_EMULATION_FAULT=jitter MILLRACE_EMULATION_CONCURRENT=1 \
	    $(CHAOS_COMMAND) --count 30 --steps 100 --emulation --whole-recipe
	MILLRACE_CUDA_METHODS=fold_batches,second_stream,warps,one_launch,depthwise_strips,cudnn,cublas,packs \
	    MILLRACE_EMULATION_CONCURRENT=1 MILLRACE_EMULATION_MULTIPROCESSORS=1 $(CHAOS_COMMAND) --count 10 --steps 16 \
	    --emulation --set 'model.arch="mobilenet_v2"' --set data.size=48 --set data.batch=12 --set 'run.precision="bf16"'
	MILLRACE_CUDA_METHODS=pairs,inverse_index,slices,tf32 \
	    $(CHAOS_COMMAND) --count 40 --steps 100 --emulation --task contrast --set 'run.precision="tf32"'
	MILLRACE_CUDA_METHODS=space_to_depth,split_batch,depthwise_slide,radix_select,tables \
	    $(CHAOS_COMMAND) --count 40 --steps 60 --emulation --task segment
