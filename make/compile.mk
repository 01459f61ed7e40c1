# How C and C++ files become objects.

CFLAGS ?= -O2 -g
CXXFLAGS ?= -O2 -g

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 $(if $(WERROR),-Werror)
INSTRUMENT := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
# The one header that is generated (calls.mk).
CALL_FAMILIES := $(BUILD)/include/trainer/calls/families.h
INCLUDES := -I. -I$(BUILD)/include
PREPROCESS := $(INCLUDES) -D_GNU_SOURCE -DMILLRACE_VERSION='"$(VERSION)"'
COMMON_FLAGS = $(PREPROCESS) $(CPPFLAGS) $(WARNINGS) $(INSTRUMENT) -fPIC -pthread -MMD -MP
C_FLAGS = -std=c11 -Wvla -Wstrict-prototypes -Wmissing-prototypes $(COMMON_FLAGS) $(CFLAGS)
CXX_FLAGS = -std=c++17 $(COMMON_FLAGS) $(CXXFLAGS)
LINK_FLAGS = $(INSTRUMENT) -pthread -Wl,--as-needed $(LDFLAGS)

# $(call sources,DIR...): the C and C++ files directly in those folders.
sources = $(sort $(wildcard $(addsuffix /*.c,$(1)) $(addsuffix /*.cpp,$(1))))
# $(call objects,FILE...): where their objects go.
objects = $(patsubst %,$(BUILD)/obj/%.o,$(basename $(1)))

# `make V=1` shows whole commands.
step = $(if $(V),,@printf '  %-4s %s\n' '$(1)' '$(2)';) mkdir -p $(@D);

# CCACHE=ccache goes in front of every compiler.
# A folder adds flags of its own with: $(BUILD)/obj/FOLDER/%.o: FOLDER_FLAGS = ...
$(BUILD)/obj/%.o: %.c | $(CALL_FAMILIES)
	$(call step,CC,$<) $(CCACHE) $(CC) $(C_FLAGS) $(FOLDER_FLAGS) -c $< -o $@

$(BUILD)/obj/%.o: %.cpp | $(CALL_FAMILIES)
	$(call step,CXX,$<) $(CCACHE) $(CXX) $(CXX_FLAGS) $(FOLDER_FLAGS) -c $< -o $@

$(BUILD)/lib/%.a:
	$(call step,AR,$@) rm -f $@; $(AR) rcs $@ $^

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
