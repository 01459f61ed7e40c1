# Pages that are generated from the code.

$(BUILD)/scripts/settings_page: $(BUILD)/obj/scripts/settings_page.o $(call archive,base)
	$(call link)

.PHONY: docs
docs: $(BUILD)/scripts/settings_page ## Write docs/settings.md from the schema
	$< > docs/settings.md
