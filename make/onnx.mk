# ONNX's messages as C structs, which protobuf-c generates from the system's copy of the schema.

ONNX_SCHEMA_FOLDER ?= /usr/include/onnx
ONNX_MESSAGES := $(BUILD)/include/onnx.pb-c

$(BUILD)/include/%.pb-c.c $(BUILD)/include/%.pb-c.h: $(ONNX_SCHEMA_FOLDER)/%.proto
	$(call step,GEN,$@) protoc-c --proto_path=$(<D) --c_out=$(@D) $<

# Its warnings would not be ours to mend.
$(BUILD)/obj/onnx.pb-c.o: $(ONNX_MESSAGES).c
	$(call step,CC,$<) $(CCACHE) $(CC) $(C_FLAGS) -w -c $< -o $@

$(BUILD)/obj/trainer/onnx/graph.o: $(ONNX_MESSAGES).h
$(call archive,trainer): $(BUILD)/obj/onnx.pb-c.o
