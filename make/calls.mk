# The lists of calls and of their cases, which are gathered so that a new call needs no row in any table.

# It is written again only if it would differ, since all the trainer depends on it.
$(CALL_FAMILIES): $(shell scripts/list-calls.sh | cmp -s - $(CALL_FAMILIES) || echo families-differ)
	$(call step,GEN,$@) scripts/list-calls.sh >$@

.PHONY: families-differ
families-differ:

# trainer/selftest/cases/NAME.c defines NAME_cases. The folder's time changes when a file comes or goes.
CASE_FILES := $(basename $(notdir $(call sources,trainer/selftest/cases)))
$(BUILD)/obj/trainer/selftest/cases.o: FOLDER_FLAGS = -D'FOR_CASE_FILES(DO)=$(patsubst %,DO(%),$(CASE_FILES))'
$(BUILD)/obj/trainer/selftest/cases.o: trainer/selftest/cases/.
