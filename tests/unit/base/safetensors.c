/* The safetensors reader against malformed files, and weights as other programs store them. */
#include "tests/support/scratch.h"

#include <stdlib.h>

#include "base/checkpoint.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/safetensors.h"
#include "base/text.h"
#include "base/weights.h"

/* Single quotes stand for double ones. */
static void write_raw(const char *header, const void *data, size_t bytes)
{
    Text file = {0};
    uint64_t length = strlen(header);
    text_add_bytes(&file, &length, sizeof length);
    for (const char *at = header; *at; at++)
        text_add(&file, "%c", *at == '\'' ? '"' : *at);
    text_add_bytes(&file, data, bytes);
    EXPECT_OK(file_write("file", file.data, file.length));
    text_free(&file);
}

#define ENTRY(name, type, shape, range) \
    "'" name "':{'dtype':'" type "','shape':[" shape "],'data_offsets':[" range "]}"

static void malformed_headers_are_damage(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "not a JSON object"},
        {" {}", "not a JSON object"},
        {"{} x", "not valid JSON"},
        {"{'\xff':1}", "not valid JSON"},
        {"{" ENTRY("a", "F32", "1", "0,4") "," ENTRY("a", "F32", "1", "4,8") "}", "duplicate"},
        {"{" ENTRY("a", "F33", "2", "0,8") "}", "no known type"},
        {"{" ENTRY("a", "F32", "-1,-2", "0,8") "}", "no valid shape"},
        {"{" ENTRY("a", "F32", "2.0", "0,8") "}", "no valid shape"},
        {"{" ENTRY("a", "F32", "4611686018427387906", "0,8") "}", "no valid shape"},
        {"{" ENTRY("a", "F32", "1", "0,8") "}", "do not fit"},
        {"{" ENTRY("a", "F32", "2", "8,0") "}", "do not fit"},
        {"{" ENTRY("a", "F32", "1", "4,8") "}", "follows a gap"},
        {"{" ENTRY("a", "F32", "2", "0,8") "," ENTRY("b", "F32", "1", "4,8") "}", "overlaps"},
        {"{" ENTRY("a", "F32", "1", "0,4") "}", "too long"},
        {"{" ENTRY("a", "F32", "3", "0,12") "}", "cut short"},
        {"{'__metadata__':{'a':1}," ENTRY("a", "F32", "2", "0,8") "}", "not a string"},
    };
    Safetensors file;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_raw(cases[i][0], &(uint64_t){0}, sizeof(uint64_t));
        EXPECT_FAILURE(safetensors_open("file", &file), STATUS_DAMAGED, cases[i][1]);
    }
    write_raw("{" ENTRY("scalar", "I64", "", "0,8") "," ENTRY("empty", "BOOL", "1,1,1,1,1,0", "0,0") "}  ",
              &(uint64_t){0}, sizeof(uint64_t));
    EXPECT_OK(safetensors_open("file", &file));
    assert_int_equal(safetensors_find(&file, "scalar")->bytes, 8);
    safetensors_close(&file);
}

/* A model of one filter, with a batch counter and a head. */
static struct {
    int64_t counter;
    float filter[4];
    float head;
} block;

static const StateTensor MODEL[] = {
    {"model.bn.num_batches_tracked", DTYPE_I64, {0}, false, 0},
    {"model.conv.weight", DTYPE_F32, {4, {1, 2, 1, 2}}, true, 8},
    {"model.fc.bias", DTYPE_F32, {1, {1}}, false, 24},
    {"optimizer.other", DTYPE_F32, {0}, false, 24},
};

static bool head_kept;

static Status load(void)
{
    memset(&block, 0, sizeof block);
    return weights_read("file", (StateView){MODEL, COUNT_OF(MODEL), &block},
                        &(Adaptable){.heads = {"fc"}, .head_count = 1}, &head_kept);
}

static void every_float_type_loads_into_our_layout(void **state)
{
    (void)state;
    const struct {
        const char *type;
        size_t bytes;
        const void *data; /* 1, -2, 0.5, 3 */
    } cases[] = {
        {"F64", 32, (double[]){1, -2, 0.5, 3}},
        {"F32", 16, (float[]){1, -2, 0.5F, 3}},
        {"F16", 8, (uint16_t[]){0x3c00, 0xc000, 0x3800, 0x4200}},
        {"BF16", 8, (uint16_t[]){0x3f80, 0xc000, 0x3f00, 0x4040}},
        {"F8_E4M3", 4, (uint8_t[]){0x38, 0xc0, 0x30, 0x44}},
        {"F8_E5M2", 4, (uint8_t[]){0x3c, 0xc0, 0x38, 0x42}},
    };
    static const float expected[] = {1, 0.5F, -2, 3};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *header = string_format("{" ENTRY("module.conv.weight", "%s", "1,2,1,2", "0,%zu") "}",
                                     cases[i].type, cases[i].bytes);
        write_raw(header, cases[i].data, cases[i].bytes);
        free(header);
        EXPECT_OK(load());
        assert_memory_equal(block.filter, expected, sizeof expected);
        assert_true(head_kept);
    }
}

#define FILTER ENTRY("conv.weight", "F32", "1,2,1,2", "0,16")

static void only_the_head_may_differ(void **state)
{
    (void)state;
    static const float data[] = {1, 2, 3, 4, 5, 6};
    write_raw("{" FILTER "," ENTRY("fc.bias", "F32", "1", "16,20") "}", data, 20);
    EXPECT_OK(load());
    assert_true(!head_kept && block.head == 5);
    write_raw("{" FILTER "," ENTRY("fc.bias", "F32", "2", "16,24") "}", data, 24);
    EXPECT_OK(load());
    assert_true(head_kept && block.head == 0);
    write_raw("{" FILTER "," ENTRY("fc2.bias", "F32", "2", "16,24") "}", data, 24);
    EXPECT_FAILURE(load(), STATUS_BAD_INPUT, "\n  fc2.bias: not in the model");
    assert_true(block.filter[0] == 0);
    write_raw("{" ENTRY("conv.weight", "F32", "4", "0,16") "}", data, 16);
    EXPECT_FAILURE(load(), STATUS_BAD_INPUT, "conv.weight: [4] in the file, [1, 2, 1, 2] in the model");
    write_raw("{" ENTRY("conv.weight", "I32", "1,2,1,2", "0,16") "}", data, 16);
    EXPECT_FAILURE(load(), STATUS_BAD_INPUT, "not a float type");
    write_raw("{}", data, 0);
    EXPECT_FAILURE(load(), STATUS_BAD_INPUT, "conv.weight: missing");
    write_raw("{" FILTER "}", (uint32_t[]){0, 0x7fc00000, 0, 0}, 16);
    EXPECT_FAILURE(load(), STATUS_BAD_INPUT, "NaN");
}

static void other_kinds_of_file_are_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"PK\3\4 a zip archive", "save_file"},
        {"\x80\2 an older pickle", "save_file"},
        {"version https://git-lfs", "git lfs pull"},
        {"<!DOCTYPE html>", "not a safetensors file"},
        {"", "not a safetensors file"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scratch_write("file", cases[i][0]);
        EXPECT_FAILURE(load(), STATUS_BAD_INPUT, cases[i][1]);
    }
    write_raw("{" FILTER "}", "", 1);
    EXPECT_FAILURE(load(), STATUS_BAD_INPUT, "download it again");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(malformed_headers_are_damage),
        SCRATCH_TEST(every_float_type_loads_into_our_layout),
        SCRATCH_TEST(only_the_head_may_differ),
        SCRATCH_TEST(other_kinds_of_file_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
