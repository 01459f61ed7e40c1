/* The values of --try, which the input parts by NUL. */
#include <stdlib.h>
#include <string.h>

#include "launch/sweep/space.h"
#include "tests/fuzz/fuzz.h"

void fuzz_begin(void)
{
    static const char lists[] = "data.size=[8, 16],32\0model.freeze=[\"a,\\\"\", 'b'],c\0data.val=it's/../x";
    static const char ranges[] = "optimizer.lr=log:1e-4..0.1\0data.batch=2..64\0model.ema=0.99..0.9999";
    fuzz_seed(lists, sizeof lists - 1);
    fuzz_seed(ranges, sizeof ranges - 1);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    char *line = fuzz_string(data, bytes);
    Space space = {0};
    Status status = STATUS_OK;
    for (char *word = line; word <= line + bytes && status == STATUS_OK; word += strlen(word) + 1)
        status = space_add_axis(&space, word, 0);
    if (status == STATUS_OK && space_make_grid(&space) != STATUS_OK)
        REQUIRE(space_draw(&space, 2, 0) == STATUS_OK);
    REQUIRE((space.count > 0) == (status == STATUS_OK));
    for (size_t i = 0; i < space.count; i++) {
        const char *name = space.points[i].name;
        REQUIRE(strlen(name) < NAME_MAX && name[0] != '.' && name[0] != '-' &&
                !strpbrk(name, "/ \n\033$'\""));
    }
    space_free(&space);
    free(line);
}
