# Initial weights are drawn on all threads.

$(BUILD)/obj/trainer/graph/%.o: FOLDER_FLAGS = -fopenmp
