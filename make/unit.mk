# Unit tests: tests/unit/PART/NAME.c is one cmocka program, linked with that part of the product.

UNIT_TESTS := $(filter-out $(UNIT_TESTS_LEFT_OUT),$(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*/*.c)))
UNIT_SUPPORT := $(call archive,unit-support)
$(UNIT_SUPPORT): $(call objects,$(call sources,tests/support))

define unit_rule
$(BUILD)/tests/unit/$(1)/%: $(BUILD)/obj/tests/unit/$(1)/%.o $(UNIT_SUPPORT) $(call archive,$(1)) $(COMMON_ARCHIVES)
	$$(call link_test,$$($(1)_LIBS))
endef
$(foreach part,$(PARTS),$(eval $(call unit_rule,$(part))))

$(BUILD)/obj/tests/unit/trainer/courtesy.o: FOLDER_FLAGS = -fopenmp

.PHONY: test-unit
test-unit: $(UNIT_TESTS) ## Run the C unit tests
	@failed=0; for test in $(UNIT_TESTS); do echo "$$test"; $$test || failed=1; done; exit $$failed
