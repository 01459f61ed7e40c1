/* Lists of videos, as in DAVIS's ImageSets. */
#include "tasks/segment/loader/videos.h"

#include "tests/fuzz/loader/listing.h"

void fuzz_begin(void)
{
    static const char *const files[] = {"data/JPEGImages/bear/0.jpg",  "data/JPEGImages/bear/5.jpg",
                                        "data/JPEGImages/bare/0.jpg",  "data/JPEGImages/still.jpg",
                                        "data/Annotations/bear/5.png", "data/Annotations/still.png"};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        fuzz_file(files[i], "", 0);
    fuzz_seed_text("# train\r\nbear\r\n\"bare\"\r\n\r\nstill.jpg\r\n");
    fuzz_seed_text("/JPEGImages/480p/bear/00000.jpg /Annotations/480p/bear/00000.png \n");
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    list_twice(videos_list, fuzz_file("data/ImageSets/train.txt", data, bytes));
}
