/* YOLO: each input is read as a data.yaml, as a label file, as the names of the classes and as a list of
 * images. */
#include "tasks/detect/loader/yolo.h"

#include "tasks/detect/loader/yolo_sets.h"
#include "tests/fuzz/loader/listing.h"

static const char LABELS[] = "1 0.5 0.25 0.5 0.25\r\n0,0.1,0.1,0.4,0.1,0.3,0.6\n0 0,5 0,5 1e-1 .1 0.9";

void fuzz_begin(void)
{
    make_images();
    fuzz_file("data/labels/a.txt", LABELS, strlen(LABELS));
    fuzz_file("beside/a.jpg", "", 0);
    fuzz_seed_text(LABELS);
    fuzz_seed_text("path: ../data\ntrain: [images, &a x]\nval: *a\nnc: 2\nnames:\n  1: dog\n  0: "
                   "'c\xe4t'\ndownload: |\n  x");
    fuzz_seed_text("train: ../train/images\nroboflow: {a: 1}\nkpt_shape: [1, 3]\nnames: [a, a, null]");
    fuzz_seed_text("data/images/a.jpg\r\n\"images\\x\\c.jpg\"\n# gone");
}

/* The places that a data.yaml names are not walked, since it may name any folder of this machine. */
static void read_sets(const char *path)
{
    YoloSets sets;
    Status status = yolo_sets_read(path, &sets);
    REQUIRE(status == STATUS_OK || (status == STATUS_BAD_INPUT && strstr(error_message(), path)));
    REQUIRE(sets.classes.count <= YOLO_MOST_CLASSES);
    yolo_sets_free(&sets);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    read_sets(fuzz_file("data.yaml", data, bytes));
    Names classes = {0};
    REQUIRE(yolo_read_classes(fuzz_path("data.yaml"), &classes) != STATUS_FAILED);
    names_free(&classes);
    fuzz_file("beside/a.txt", data, bytes);
    list_twice(yolo_list_scenes, fuzz_path("beside"));
    list_twice(yolo_list_images, fuzz_file("data/train.txt", data, bytes));
}
