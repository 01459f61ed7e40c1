# Fuzzing. tests/fuzz/PART/NAME.c is one libFuzzer program, linked with that part of the product.
#
# The programs have a build of their own, by clang. Beside each lies NAME.corpus/, which grows from run to run,
# and NAME.log. An input that fails is kept as NAME-crash-HASH; given that file, the program repeats it.

trainer_FUZZED := $(addprefix tasks/compress/trainer/codec/,bitstream.c distributions.c rans.c scales.c) \
    $(filter-out %/initial.c %/bind.c,$(call sources,$(addprefix trainer/,calls compiler imported models network operations program)))
$(BUILD)/obj/tests/fuzz/trainer/network.o: FOLDER_FLAGS = \
    -DNETWORK_SAMPLE='"$(CURDIR)/tests/formats/network-1/every-step.safetensors"'
$(BUILD)/obj/tests/fuzz/storage/%.o: FOLDER_FLAGS = -DSAMPLES='"$(CURDIR)/tests"'

FUZZ_CC ?= clang
FUZZ_CXX ?= clang++
FUZZ_SECONDS ?= 600
FUZZ ?= $(patsubst tests/fuzz/%.c,%,$(wildcard tests/fuzz/*/*.c))
FUZZ_BUILD := $(BUILD)/fuzz
FUZZ_RUNS := $(addprefix fuzz-run/,$(FUZZ))
FUZZ_LINK := -fsanitize=fuzzer -fsanitize-link-c++-runtime -fopenmp

# What a part's targets are linked with, where that is not the whole of it.
fuzzed_code = $(if $($(1)_FUZZED),$(call objects,$($(1)_FUZZED)),$(call archive,$(1)))

define fuzz_rule
$(BUILD)/$(1)/%.fuzzer: $(BUILD)/obj/tests/fuzz/$(1)/%.o $(BUILD)/obj/tests/fuzz/fuzz.o $(call fuzzed_code,$(1)) \
        $(COMMON_ARCHIVES)
	$$(call link,$(FUZZ_LINK) $(if $($(1)_FUZZED),,$($(1)_LIBS)))
endef
$(foreach part,$(PARTS),$(eval $(call fuzz_rule,$(part))))

.PHONY: fuzz fuzz-programs $(FUZZ_RUNS)
fuzz: ## Fuzz each parser for ten minutes (FUZZ="loader/csv ..." FUZZ_SECONDS=N)
	@$(PACKAGES) install $(BUILD_NEEDS) clang clang-omp libfuzzer
	@$(MAKE) $(PARALLEL) --keep-going $(FUZZ_RUNS)

fuzz-programs:
	@$(MAKE) $(PARALLEL) BUILD=$(FUZZ_BUILD) CC='$(FUZZ_CC)' CXX='$(FUZZ_CXX)' CFLAGS='-O1 -g1' CXXFLAGS='-O0 -g1' \
	    CUDA=0 SANITIZE=fuzzer-no-link,address,undefined $(FUZZ:%=$(FUZZ_BUILD)/%.fuzzer)

$(FUZZ_RUNS): fuzz-run/%: fuzz-programs
	@cd $(FUZZ_BUILD) && mkdir -p $*.corpus && if ./$*.fuzzer -max_total_time=$(FUZZ_SECONDS) -timeout=60 \
	    -close_fd_mask=3 -artifact_prefix=$*- $*.corpus 2>$*.log; \
	    then echo "$*: $$(tail -n 1 $*.log)"; else tail -n 60 $*.log; exit 1; fi
