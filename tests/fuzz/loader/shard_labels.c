/* A shard's .cls or .json file. */
#include "loader/datasets/shard_labels.h"

#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

void fuzz_begin(void)
{
    fuzz_seed_text("3 12\r\n");
    fuzz_seed_text("big cat, dog");
    fuzz_seed_text("{\"x\": NaN, \"y\": -Infinity, \"z\": \"\\\"NaN\", \"labels\": [0, 1.0, true, \"a\"]}");
    fuzz_seed_text("{\"label\": 2.5, \"a\": {\"b\": {\"cat\": 1, \"dog\": false}}}");
}

static void check(const ShardLabels *labels)
{
    size_t at = 0;
    for (size_t i = 0; i < labels->count; i++) {
        REQUIRE(at < labels->words.length && labels->words.data[at]);
        at += strlen(labels->words.data + at) + 1;
    }
    REQUIRE(at == labels->words.length && (!labels->may_be_flags || at == 2 * labels->count));
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    ShardLabels labels = {0};
    for (int several = 0; several <= 1; several++) {
        char *text = fuzz_string(data, bytes);
        shard_labels_from_text(text, several, &labels);
        check(&labels);
        shard_labels_from_json(text, "", several, &labels);
        check(&labels);
        shard_labels_from_json(text, "a.b", several, &labels);
        check(&labels);
        free(text);
    }
    text_free(&labels.words);
}
