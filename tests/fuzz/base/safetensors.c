/* A safetensors file, opened as any such file, as a checkpoint and as pretrained weights. */
#include "base/safetensors.h"

#include <stdlib.h>
#include <string.h>

#include "base/checkpoint.h"
#include "base/memory.h"
#include "base/weights.h"
#include "tests/fuzz/fuzz.h"

static const StateTensor tensors[] = {
    {"model.conv.weight", DTYPE_F32, {.rank = 4, .dims = {2, 2, 1, 2}}, true, 0},
    {"model.fc.bias", DTYPE_F32, {.rank = 1, .dims = {2}}, false, 32},
    {"model.bn.num_batches_tracked", DTYPE_I64, {.rank = 0}, false, 40},
};
static int64_t block[6];
static const StateView state = {tensors, COUNT_OF(tensors), block};

void fuzz_begin(void)
{
    Checkpoint *checkpoint = NULL;
    REQUIRE(checkpoint_write(fuzz_path("checkpoint"), state, NULL, NULL) == STATUS_OK);
    REQUIRE(checkpoint_open(fuzz_path("checkpoint"), &checkpoint) == STATUS_OK);
    REQUIRE(weights_export(checkpoint, fuzz_path("weights")) == STATUS_OK);
    checkpoint_close(checkpoint);
    fuzz_seed_file(fuzz_path("checkpoint"));
    fuzz_seed_file(fuzz_path("weights"));
}

static void read_tensors(const Safetensors *file)
{
    for (const StoredTensor *stored = file->tensors; stored < file->tensors + file->count; stored++) {
        REQUIRE(stored->offset + stored->bytes <= file->bytes);
        if (stored->shape.rank < 0)
            continue;
        float *values = memory_new((size_t)shape_count(stored->shape), sizeof *values);
        HostTensor target = {stored->name, DTYPE_F32, stored->shape, stored->shape.rank > 2, values};
        REQUIRE(safetensors_read(file, stored, &target) == STATUS_OK || !stored->type->value);
        free(values);
    }
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    const char *path = fuzz_file("input", data, bytes);
    Safetensors file;
    if (safetensors_open(path, &file) == STATUS_OK) {
        read_tensors(&file);
        safetensors_close(&file);
    }
    Checkpoint *checkpoint = NULL;
    if (checkpoint_open(path, &checkpoint) == STATUS_OK)
        REQUIRE(checkpoint_read(checkpoint, state) != STATUS_FAILED);
    checkpoint_close(checkpoint);
    bool head_kept = false;
    REQUIRE(weights_read(path, state, &(Adaptable){.heads = {"fc"}, .head_count = 1}, &head_kept) !=
            STATUS_FAILED);
}
