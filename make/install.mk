# Installing, and the Debian package. `launch` finds its stages beside itself, so no path is built in.

PREFIX ?= /usr/local
# Not every shell expands the ~ in PREFIX=~/.local.
INSTALL_ROOT = '$(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))'
MANUAL := share/man/man1/launch.1
COMPLETION := share/bash-completion/completions/launch
DOCUMENT_FOLDER := share/doc/millrace
DOCUMENTS := $(wildcard README.md LICENSE docs/*.* docs/*/*.* examples/*.* examples/full/*.*)
DEB = $(BUILD)/millrace_$(VERSION)_$(shell dpkg --print-architecture).deb

$(BUILD)/$(MANUAL): packaging/manual.sh packaging/help.sh packaging/launch.1.in $(BIN)/launch
	$(call step,GEN,$@) $< $(BIN)/launch > $@

$(BUILD)/$(COMPLETION): packaging/completion.sh packaging/help.sh packaging/completion.bash docs/settings.md $(BIN)/launch
	$(call step,GEN,$@) $< $(BIN)/launch > $@

# Built with the rest, so that `sudo make install` leaves nothing of root's in the checkout.
all: $(BUILD)/$(MANUAL) $(BUILD)/$(COMPLETION)

# $(call install_files,MODE,FROM,TO,FILES): the recipe that copies each of the files from one folder to the other.
install_files = @for file in $(4); do install -D -m $(1) $(2)/$$file $(INSTALL_ROOT)/$(3)/$$file || exit; done

.PHONY: install uninstall deb
# A plug-in left by an earlier installation would not fit these programs.
install: all ## Install under PREFIX (default /usr/local), within DESTDIR if given
	@rm -rf $(INSTALL_ROOT)/libexec/millrace $(INSTALL_ROOT)/share/millrace
	$(call install_files,755,$(BUILD),.,$(PRODUCTS:$(BUILD)/%=%))
	$(call install_files,644,$(BUILD),.,$(MANUAL) $(COMPLETION) $(CONVERTER))
	$(call install_files,644,.,$(DOCUMENT_FOLDER),$(DOCUMENTS))
	@echo Installed $(INSTALL_ROOT)/bin/launch

# The examples' folder stays if a run has been made in it.
uninstall: ## Remove what `make install` put there
	@test ! -d $(INSTALL_ROOT) || { cd $(INSTALL_ROOT) && rm -rf libexec/millrace share/millrace && \
	    rm -f bin/launch $(MANUAL) $(COMPLETION) $(addprefix $(DOCUMENT_FOLDER)/,$(DOCUMENTS)) && \
	    { test ! -d $(DOCUMENT_FOLDER) || find $(DOCUMENT_FOLDER) -type d -empty -delete; }; }

deb: ## Build a Debian package
	@$(PACKAGES) install $(BUILD_NEEDS) dpkg-dev
	@rm -rf $(BUILD)/deb
	@$(MAKE) $(PARALLEL) install DESTDIR=$(BUILD)/deb PREFIX=/usr
	@packaging/deb.sh $(BUILD)/deb $(VERSION) $(DEB)
