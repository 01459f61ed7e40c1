/* COCO's instances JSON: its images and categories. What an annotation means is left to the task. */
#ifndef LOADER_DATASETS_COCO_H
#define LOADER_DATASETS_COCO_H

#include "loader/datasets/catalog.h"
#include "loader/datasets/finder.h"
#include "loader/datasets/records.h"

/* An image or a category. */
typedef struct {
    char *name; /* NULL until it is defined */
    int order;  /* among those defined */
    int line;   /* of its definition, or until then of its first use */
    bool used;
    bool numeric_id;
    int32_t number;   /* of its sample or class */
    int32_t frame[2]; /* an image's stated size */
} CocoEntry;

typedef struct {
    const char *what;
    Names ids;
    CocoEntry *entries; /* by the number of the id */
    size_t capacity;
    int defined;
} CocoRegister;

typedef struct {
    const char *path;
    CocoRegister images;
    CocoRegister categories;
    Mention *mentions;
    int32_t mention_count;
    void *gathered; /* the task's: what it keeps of the annotations */
} Coco;

Coco coco_open(const char *path, void *gathered);
void coco_close(Coco *coco);

/* The context of the annotations' `take` is the Coco. With no `annotations`, the file need not have any. */
Status coco_read(Coco *coco, const RecordSection *annotations);

/* The number of an id that an annotation refers to. Its entry becomes `used`. */
int32_t coco_use(CocoRegister *all, const char *id, int line);

/* Checks that all ids are defined, and numbers the categories in the file's order. */
Status coco_number_classes(const Coco *coco, Catalog *catalog,
                           Status (*number_of)(Catalog *, const char *, int32_t *));

/* Looks for the images that are `used`, and numbers them in the file's order. */
Status coco_find_images(Coco *coco, Catalog *catalog);

/* The entries in the order of their definitions. The caller frees the array. */
CocoEntry **coco_in_file_order(const CocoRegister *all);

#endif
