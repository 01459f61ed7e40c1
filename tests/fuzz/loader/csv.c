/* CSV files of labels, for one class a row and for several. */
#include "loader/datasets/csv.h"

#include "tests/fuzz/loader/listing.h"

void fuzz_begin(void)
{
    make_images();
    fuzz_seed_text("path,label\na.jpg,cat\nx\\c.jpg,\"dog, big\"\n1,3.0\n");
    fuzz_seed_text(
        "\xef\xbb\xbfsep=;\r\nA title\r\n\r\nid;image;cat;dog\r\n1;a;TRUE;0\r\n2;b.png;-1;1,0\r\n");
    fuzz_seed_text("image\ttags\nC:\\data\\y\\c.jpg\t['cat', 'd\xf6g']\na\tnan\n");
    fuzz_seed("\xff\xfe"
              "a\0 \0b\0\r\0"
              "1\0 \0c\0",
              16);
}

static Status list_classes(Catalog *catalog, const char *path)
{
    return csv_list_classes(catalog, path, "give it one");
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    const char *path = fuzz_file("data/train.csv", data, bytes);
    list_twice(list_classes, path);
    list_twice(csv_list_tags, path);
}
