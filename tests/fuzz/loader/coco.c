/* COCO's instances JSON. */
#include "tasks/detect/loader/coco_scenes.h"
#include "tasks/multilabel/loader/coco_tags.h"
#include "tests/fuzz/loader/listing.h"

void fuzz_begin(void)
{
    make_images();
    fuzz_seed_text(
        "{\"images\": [{\"id\": 1, \"file_name\": \"a.jpg\", \"width\": 8, \"height\": 6},\n"
        "{\"id\": \"two\", \"file_name\": \"x/c\"}], \"annotations\": [\n"
        "{\"image_id\": 1.0, \"category_id\": 7, \"bbox\": [1, 2.5, 3, 4], \"iscrowd\": 0},\n"
        "{\"image_id\": \"two\", \"category_id\": 3, \"bbox\": [0, 0, 1e1, 2], \"iscrowd\": true,\n"
        "\"segmentation\": [[1, 2]], \"attributes\": {\"rotation\": 40.5}}],\n"
        "\"categories\": [{\"id\": 7, \"name\": \"c\\u00e4t\"}, {\"id\": 3, \"name\": \"dog\"}]}");
}

/* As `launch predict` does, whose classes come from a checkpoint. */
static Status list_inputs(Catalog *catalog, const char *path)
{
    TRY(catalog_class(catalog, "dog", &(int32_t){0}));
    catalog_fix_classes(catalog);
    return coco_list_inputs(catalog, path);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    const char *path = fuzz_file("data/train.json", data, bytes);
    list_twice(coco_list_tags, path);
    list_twice(coco_list_scenes, path);
    list_twice(list_inputs, path);
}
