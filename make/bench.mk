# Benchmarks beside PyTorch. `python3 bench/run.py --help` describes DATA, ROWS and what BENCH_FLAGS may hold.

ROUNDS ?= 3

.PHONY: bench
bench: all ## Measure against PyTorch (DATA=folder PYTHON=interpreter [ROWS=... ROUNDS=N PHOTOS=folder])
	$(if $(DATA),,$(error name a folder that has class folders under train/ and val/, with DATA=...))
	@$(PYTHON) bench/run.py $(DATA) $(ROWS) --build $(BUILD) --rounds $(ROUNDS) \
	    $(if $(PHOTOS),--photos $(PHOTOS)) $(BENCH_FLAGS)

.PHONY: bench-scale
bench-scale: $(LOADER_DRIVER) ## Measure the loader on a million files ([ROWS=... ROUNDS=N PHOTOS=folder])
	@$(PYTHON) bench/scale.py $(ROWS) --build $(BUILD) --rounds $(ROUNDS) $(if $(PHOTOS),--photos $(PHOTOS))

.PHONY: bench-sharing
bench-sharing: all $(LOADER_DRIVER) $(SLOW_MOUNT) ## Measure on a shared core and a slow mount ([ROWS=...])
	@$(PYTHON) bench/sharing.py $(ROWS) --build $(BUILD)
