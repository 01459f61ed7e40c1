/* The classes of masks: each input is read as a text file and as a CSV file. */
#include "tasks/semantic/loader/class_table.h"

#include <string.h>

#include "tests/fuzz/fuzz.h"

void fuzz_begin(void)
{
    fuzz_seed_text("__ignore__\r\nsky\r\nmain road\r\n");
    fuzz_seed_text("10 sky\n5: road\n");
    fuzz_seed_text("# label:color_rgb:parts:actions\nsky:0,0,0::\n128 64 128\troad\n");
    fuzz_seed_text("name,r,g,b\nsky,0,0,0\n\"road, main\",128,64.0,128\n");
    fuzz_seed_text("Pixel Value;Class;hex\n0;sky;#000000\n");
}

static void read_table(const char *path)
{
    ClassTable table;
    Status status = class_table_read(path, &table);
    REQUIRE(status == STATUS_OK || (status == STATUS_BAD_INPUT && strstr(error_message(), path)));
    for (int k = 0; k < table.names.count; k++)
        REQUIRE(table.labels[k] >= 0 && table.labels[k] <= MASK_WHITE &&
                class_table_find(&table, table.labels[k]) == k);
    class_table_free(&table);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    read_table(fuzz_file("classes.txt", data, bytes));
    read_table(fuzz_file("classes.csv", data, bytes));
}
