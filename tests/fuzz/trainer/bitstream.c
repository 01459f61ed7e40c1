/* Coded images. Each input also comes with its checksum mended, so that it reaches the entropy decoder; one
 * that is then taken must survive being written and read again. */
#include <xxhash.h>

#include "tests/fuzz/fuzz.h"
#include "tests/support/tiny_coder.h"

static Coder *coder;

static void seed(int height, int width, int reach)
{
    Latents latents;
    REQUIRE(latents_allocate(coder, height, width, &latents) == STATUS_OK);
    for (size_t i = 0; i < latents.z_count + latents.y_count; i++)
        latents.z[i] = (int32_t)(random_at(0, i) % (uint64_t)(2 * reach + 1)) - reach;
    Text file = {0};
    REQUIRE(bitstream_write(coder, &latents, &file) == STATUS_OK);
    fuzz_seed(file.data, file.length);
    text_free(&file);
    latents_free(&latents);
}

void fuzz_begin(void)
{
    coder = tiny_coder(0, 1);
    seed(1, 1, 0);
    seed(64, 65, 2);
    seed(3, 5, INT16_MAX);
}

static void try_file(const uint8_t *data, size_t bytes)
{
    Latents latents;
    if (bitstream_read(coder, data, bytes, &latents) == STATUS_OK) {
        Text file = {0};
        Latents again;
        REQUIRE(bitstream_write(coder, &latents, &file) == STATUS_OK);
        REQUIRE(bitstream_read(coder, (const uint8_t *)file.data, file.length, &again) == STATUS_OK);
        REQUIRE(latents_hash(&again) == latents_hash(&latents));
        latents_free(&again);
        text_free(&file);
    }
    latents_free(&latents);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    try_file(data, bytes);
    uint32_t checksum;
    if (bytes < sizeof checksum)
        return;
    uint8_t *mended = (uint8_t *)fuzz_string(data, bytes);
    checksum = XXH32(mended, bytes - sizeof checksum, 0);
    memcpy(mended + bytes - sizeof checksum, &checksum, sizeof checksum);
    try_file(mended, bytes);
    free(mended);
}
