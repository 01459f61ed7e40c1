# The demo: a small ResNet on Fashion-MNIST. SET="--set key=value ..." is passed on to `launch`.

FASHION_MNIST ?= /usr/share/datasets/fashion-mnist
DEMO_DATA := $(BUILD)/fashion-mnist
DEMO_RUN := $(BUILD)/runs/demo
UNPACK := $(BUILD)/scripts/unpack-fashion-mnist

$(UNPACK): $(call objects,scripts/unpack-fashion-mnist.c) $(call archive,base)
	$(call link,-ljpeg -lz)

# The folder gets its name only when it is complete.
$(DEMO_DATA): | $(UNPACK)
	$(call step,DATA,$@) rm -rf $@.partial && $(UNPACK) $(FASHION_MNIST) $@.partial && mv $@.partial $@

.PHONY: demo
demo: ## Install what is lacking, build, and train on Fashion-MNIST
	@FASHION_MNIST='$(FASHION_MNIST)' $(PACKAGES) install $(BUILD_NEEDS) -lz fashion-mnist
	@$(MAKE) $(PARALLEL) all $(DEMO_DATA)
	$(BIN)/launch examples/demo.toml --set run.dir=$(DEMO_RUN) \
	    --set data.train=$(DEMO_DATA)/train --set data.val=$(DEMO_DATA)/val $(SET)
	@echo
	@echo "Scores by class:  $(BIN)/launch eval $(DEMO_RUN)"
	@echo "Train it again:   make demo SET=--fresh"
