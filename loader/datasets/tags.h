/* The annotation of a multi-label sample, gathered from labels that come in any order.
 *
 * It is an ascending array of int32_t: a class that is present, or the complement (~) of one of which that is
 * not known. Any other class is absent. */
#ifndef LOADER_DATASETS_TAGS_H
#define LOADER_DATASETS_TAGS_H

#include "loader/datasets/catalog.h"

typedef struct {
    int32_t image;
    int32_t value;
} Tag;

typedef struct {
    Tag *items;
    size_t count;
    size_t capacity;
} Tags;

void tags_add(Tags *tags, int32_t image, int32_t value);

/* Adds a sample for each image, in the order of their numbers. One whose name is NULL is left out. */
void tags_to_samples(Tags *tags, char *const *names, int32_t image_count, Catalog *catalog);

#endif
