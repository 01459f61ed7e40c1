/* The entropy coder, its tables, the integer hyper-synthesis and the coded file. */
#include "tests/support/expect.h"

#include <math.h>
#include <xxhash.h>

#include "tasks/compress/trainer/codec/distributions.h"
#include "tasks/compress/trainer/codec/scales.h"
#include "tests/support/tiny_coder.h"

static double gaussian_mass(int32_t value, double deviation)
{
    return (erfc((value - 0.5) / deviation / sqrt(2)) - erfc((value + 0.5) / deviation / sqrt(2))) / 2;
}

static void a_stream_is_as_long_as_its_information(void **state)
{
    (void)state;
    enum { COUNT = 20000 };
    static int32_t values[COUNT];
    for (int level = 0; level < SCALE_LEVELS; level += 29) {
        double deviation = scale_of_level(level);
        Distribution table = distribution_gaussian(deviation);
        Random random = {.key = (uint64_t)level};
        RansEncoder encoder = {0};
        double bits = 0;
        for (int i = COUNT; i-- > 0;) {
            values[i] = (int32_t)lrint(deviation * random_normal(&random));
            bits -= log2(gaussian_mass(values[i], deviation));
            rans_put(&encoder, &table, values[i]);
        }
        Text stream = {0};
        rans_finish(&encoder, &stream);
        assert_in_range(stream.length, bits / 8 * 0.999, bits / 8 * 1.001 + 10);

        RansDecoder decoder = rans_open((const uint8_t *)stream.data, stream.length);
        for (int i = 0; i < COUNT; i++)
            assert_int_equal(rans_get(&decoder, &table), values[i]);
        assert_true(rans_is_complete(&decoder));
        text_free(&stream);
        free(table.starts);
    }
}

/* If this fails, files that people have stored no longer decode. */
static void the_gaussians_are_those_of_version_1(void **state)
{
    (void)state;
    uint64_t hash = 0;
    for (int level = 0; level < SCALE_LEVELS; level++) {
        Distribution table = distribution_gaussian(scale_of_level(level));
        hash = XXH3_64bits_withSeed(table.starts, ((size_t)table.count + 1) * sizeof *table.starts, hash);
        free(table.starts);
    }
    assert_int_equal(hash, 0xb351682dfc7d6b71U);
}

/* The definition: each input adds its filter around its place. The caller frees the result. */
static double *transposed_convolution(ScaleLayer layer, const double *x, int side)
{
    int grown = side * layer.stride;
    int taps = layer.kernel * layer.kernel;
    double *y = memory_new((size_t)grown * (size_t)grown * (size_t)layer.out, sizeof *y);
    for (int i = 0; i < side * side * layer.in; i++) {
        for (int tap = 0; tap < taps; tap++) {
            int row = i / layer.in / side * layer.stride + tap / layer.kernel - layer.kernel / 2;
            int column = i / layer.in % side * layer.stride + tap % layer.kernel - layer.kernel / 2;
            for (int c = 0; c < layer.out && row >= 0 && row < grown && column >= 0 && column < grown; c++)
                y[(row * grown + column) * layer.out + c] +=
                    x[i] * layer.weights[(i % layer.in * taps + tap) * layer.out + c];
        }
    }
    for (int i = 0; i < grown * grown * layer.out; i++)
        y[i] = fmax(y[i] + layer.biases[i % layer.out], 0);
    return y;
}

static void integer_scales_are_within_a_level_of_the_real_ones(void **state)
{
    (void)state;
    enum { SIDE = 3, WIDE = 131, NARROW = 9, COUNT = SIDE * SIDE * SCALES_ZOOM * SCALES_ZOOM * NARROW };
    static float weights[WIDE * 25 * NARROW];
    Random random = {0};
    for (size_t i = 0; i < COUNT_OF(weights); i++)
        weights[i] = (float)(0.1 * random_normal(&random));
    const ScaleLayer layers[SCALES_LAYERS] = {{WIDE, NARROW, 5, 2, weights, weights},
                                              {NARROW, WIDE, 5, 2, weights, weights + 1},
                                              {WIDE, NARROW, 3, 1, weights + 2, weights + 3}};
    int32_t z[SIDE * SIDE * WIDE];
    double *exact = memory_new(COUNT_OF(z), sizeof *exact);
    for (size_t i = 0; i < COUNT_OF(z); i++)
        exact[i] = z[i] = (int32_t)lrint(2 * random_normal(&random));
    for (int i = 0, side = SIDE; i < SCALES_LAYERS; side *= layers[i++].stride) {
        double *next = transposed_convolution(layers[i], exact, side);
        free(exact);
        exact = next;
    }

    uint8_t levels[COUNT];
    Scales *scales = scales_create(layers);
    EXPECT_OK(scales_predict(scales, z, SIDE, SIDE, levels));
    int above_the_bound = 0;
    for (int i = 0; i < COUNT; i++) {
        double wanted = fmax(exact[i], SCALE_LEAST);
        assert_true(fabs(scale_of_level(levels[i]) - wanted) < wanted / 32 + 0.01);
        above_the_bound += levels[i] > 0;
    }
    assert_in_range(above_the_bound, COUNT / 4, COUNT * 3 / 4);
    scales_destroy(scales);
    free(exact);
}

/* Latents up to `reach` either way, with both ends of 16 bits among them. Returns their hash. */
static uint64_t write_random(const Coder *coder, int reach, Text *file)
{
    Latents latents;
    EXPECT_OK(latents_allocate(coder, 65, 130, &latents));
    for (size_t i = 0; i < latents.z_count + latents.y_count; i++)
        latents.z[i] = (int32_t)(random_at(1, i) % (uint64_t)(2 * reach + 1)) - reach;
    latents.z[1] = latents.y[5] = INT16_MIN;
    latents.z[2] = latents.y[6] = INT16_MAX;
    EXPECT_OK(bitstream_write(coder, &latents, file));
    uint64_t hash = latents_hash(&latents);
    latents_free(&latents);
    return hash;
}

static Status read_bytes(const Coder *coder, const Text *file, size_t bytes, uint64_t *hash)
{
    Latents latents;
    Status status = bitstream_read(coder, (const uint8_t *)file->data, bytes, &latents);
    *hash = status == STATUS_OK ? latents_hash(&latents) : 0;
    latents_free(&latents);
    return status;
}

static void any_latents_come_back_under_any_weights(void **state)
{
    (void)state;
    const double reaches[] = {0, 1e-30, 1, 9, 1e30, INFINITY, NAN};
    for (size_t i = 0; i < COUNT_OF(reaches); i++) {
        Coder *coder = tiny_coder(i, reaches[i]);
        for (int reach = 0; reach <= INT16_MAX; reach = 8 * reach + 7) {
            Text file = {0};
            uint64_t written = write_random(coder, reach, &file);
            uint64_t read = 0;
            EXPECT_OK(read_bytes(coder, &file, file.length, &read));
            assert_int_equal(read, written);
            text_free(&file);
        }
        coder_destroy(coder);
    }
}

static void every_cut_and_every_changed_byte_is_refused(void **state)
{
    (void)state;
    Coder *coder = tiny_coder(0, 1);
    Text file = {0};
    uint64_t hash = write_random(coder, 1, &file);
    for (size_t i = 0; i < file.length; i++) {
        assert_int_not_equal(read_bytes(coder, &file, i, &hash), STATUS_OK);
        file.data[i] ^= 4;
        assert_int_not_equal(read_bytes(coder, &file, file.length, &hash), STATUS_OK);
        file.data[i] ^= 4;
    }
    text_free(&file);
    coder_destroy(coder);
}

static void a_header_that_does_not_fit_is_refused_with_the_reason(void **state)
{
    (void)state;
    static const struct {
        size_t offset;
        uint32_t value;
        const char *reason;
    } edits[] = {
        {4, 2, "format version 2"},          {8, 0, "no coded image has 0 x 65"}, {8, 64, "does not fit"},
        {8, CODEC_MAX_SIDE, "does not fit"}, {12, UINT32_MAX, "no coded image"},  {16, 0, "another model"},
    };
    Coder *coder = tiny_coder(0, 1);
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        Text file = {0};
        uint64_t hash = write_random(coder, 1, &file);
        memcpy(file.data + edits[i].offset, &edits[i].value, sizeof(uint32_t));
        uint32_t checksum = XXH32(file.data, file.length - sizeof checksum, 0);
        memcpy(file.data + file.length - sizeof checksum, &checksum, sizeof checksum);
        assert_int_not_equal(read_bytes(coder, &file, file.length, &hash), STATUS_OK);
        assert_non_null(strstr(error_message(), edits[i].reason));
        text_free(&file);
    }
    coder_destroy(coder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stream_is_as_long_as_its_information),
        cmocka_unit_test(the_gaussians_are_those_of_version_1),
        cmocka_unit_test(integer_scales_are_within_a_level_of_the_real_ones),
        cmocka_unit_test(any_latents_come_back_under_any_weights),
        cmocka_unit_test(every_cut_and_every_changed_byte_is_refused),
        cmocka_unit_test(a_header_that_does_not_fit_is_refused_with_the_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
