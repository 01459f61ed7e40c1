# The codec. Coded files depend on its arithmetic, so the compiler may not fuse or reorder it.

trainer_FOLDERS += tasks/compress/trainer/codec
$(BUILD)/obj/tasks/compress/trainer/codec/%.o: FOLDER_FLAGS = -O3 -fopenmp -fno-fast-math -ffp-contract=off
