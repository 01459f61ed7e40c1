# The five programs. Each is its folder's main.c, the rest of that folder, its side of each task, and what it
# uses of storage/, ipc/ and base/.

base_FOLDERS := base $(wildcard tasks/*)
ipc_FOLDERS := ipc ipc/stage
storage_FOLDERS := storage $(addprefix storage/,archive mirror remote)
launch_FOLDERS := launch $(addprefix launch/,commands hub init report study supervisor sweep) $(wildcard tasks/*/launch)
loader_FOLDERS := loader $(addprefix loader/,datasets image review) $(wildcard tasks/*/loader)
trainer_FOLDERS := trainer $(addprefix trainer/,calls compiler cpu imported learner models network onnx operations outputs \
    program selftest selftest/cases stage) \
    $(wildcard tasks/*/trainer)
logger_FOLDERS := logger
checkpointer_FOLDERS := checkpointer

COMMON_LIBS := -lzmq -ljansson -lxxhash -lpng -ltomlplusplus -lutf8proc -lstdc++ -ldl -lm
# Only libarchive's reader of tar is linked in. The shared library would bring XML and 30 MB of Unicode tables along.
LIBARCHIVE ?= -l:libarchive.a
storage_LIBS := -lcurl -lcrypto -lexpat -lzip -ldeflate $(LIBARCHIVE)
checkpointer_LIBS := $(storage_LIBS)
launch_LIBS := $(storage_LIBS) -ljpeg
loader_LIBS := $(storage_LIBS) -luring -ljpeg -lwebp -lwebpdemux -ltiff -lgif -lyajl -lcsv -lyaml
trainer_LIBS := -luring -ldnnl -lgloo -ljpeg -lprotobuf-c -fopenmp

# The loops over pixels are left to the compiler to unroll and vectorise.
$(call objects,$(addprefix loader/,erase.c image/colour.c image/focus.c image/levels.c image/warp.c)): \
    FOLDER_FLAGS = -O3 -fno-trapping-math

$(BUILD)/obj/launch/report/page.o: launch/report/style.css

# Initial weights are drawn on all threads.
$(BUILD)/obj/trainer/network/initial.o: FOLDER_FLAGS = -fopenmp

# A task may add folders and flags of its own.
include $(wildcard tasks/*/build.mk)

STAGES := loader trainer logger checkpointer
PARTS := base ipc storage launch $(STAGES)

# Everything but main.c goes into an archive, which the unit tests link too. A task's batch.c is part of ipc.
archive = $(BUILD)/lib/$(1).a
BATCHES := $(wildcard tasks/*/batch.c)
$(foreach part,$(PARTS),$(eval \
    $(call archive,$(part)): $(call objects,$(filter-out %/main.c $(BATCHES),$(call sources,$($(part)_FOLDERS))))))
$(call archive,ipc): $(call objects,$(BATCHES))
COMMON_ARCHIVES := $(call archive,storage) $(call archive,ipc) $(call archive,base)

# $(call link,LIBRARIES): the recipe that links a program from its prerequisites.
link = $(call step,LINK,$@) $(CC) $(LINK_FLAGS) $(filter %.o %.a,$^) $(1) $(COMMON_LIBS) -o $@
# $(call link_test,LIBRARIES): the same for a cmocka program, whose archives call each other.
link_test = $(call step,LINK,$@) $(CC) $(LINK_FLAGS) $(filter %.o,$^) -Wl,--start-group $(filter %.a,$^) -Wl,--end-group \
    -lcmocka $(1) $(COMMON_LIBS) -o $@

$(BIN)/launch: $(BUILD)/obj/launch/main.o $(call archive,launch) $(COMMON_ARCHIVES)
	$(call link,$(launch_LIBS))

$(addprefix $(LIBEXEC)/,$(STAGES)): $(LIBEXEC)/%: $(BUILD)/obj/%/main.o $(BUILD)/lib/%.a $(COMMON_ARCHIVES)
	$(call link,$($*_LIBS))

PRODUCTS := $(BIN)/launch $(addprefix $(LIBEXEC)/,$(STAGES))

# `launch import` looks for the converter beside itself too.
CONVERTER := $(addprefix share/millrace/,$(wildcard python/millrace/py.typed python/millrace/*.py python/millrace/*/*.py))
$(BUILD)/share/millrace/%: %
	@install -D -m 644 $< $@
$(BIN)/launch: | $(addprefix $(BUILD)/,$(CONVERTER))
