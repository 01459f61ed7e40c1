/* The index while it is being built: what the reader of a data layout adds its classes and samples to. */
#ifndef LOADER_DATASETS_CATALOG_H
#define LOADER_DATASETS_CATALOG_H

#include "base/text.h"
#include "loader/datasets/names.h"
#include "loader/index.h"

typedef struct {
    IndexSample *items;
    size_t count;
    size_t capacity;
} SampleList;

typedef struct {
    const Settings *settings;
    Split split; /* that samples are being added to */
    Names classes;
    bool classes_fixed; /* by the training data or a checkpoint */

    SampleList samples[SPLIT_COUNT];
    IndexFile *files;
    size_t file_count;
    size_t file_capacity;
    IndexPlace *places; /* NULL until a file needs one */
    size_t place_capacity;
    bool is_remote;
    Text heap;
    uint64_t root;
    Text path; /* of the latest file */
} Catalog;

/* The number of a class. A new name gets the next number, unless the classes are fixed: then it is an error,
 * to whose message the caller adds the place. */
Status catalog_class(Catalog *catalog, const char *name, int32_t *number);

/* Admits no more classes, and warns if two look like one. */
void catalog_fix_classes(Catalog *catalog);

/* The folder that the names from here on are relative to. */
void catalog_set_root(Catalog *catalog, const char *root);

/* Valid until the next addition. */
const char *catalog_root(const Catalog *catalog);

/* Adds a sample with its first file. One in an archive or on a server gets its address now. */
void catalog_add(Catalog *catalog, const char *name, const void *annotation, size_t annotation_bytes);

/* The same, with the annotation of an earlier sample, which is not stored again. */
void catalog_add_like(Catalog *catalog, const char *name, IndexSample earlier);

/* Leaves the end of the latest annotation out of the index's hash, for facts that no weight depends on. The
 * bytes can still be read. */
void catalog_unhash(Catalog *catalog, size_t bytes);

/* Adds a further file to the latest sample. */
void catalog_add_file(Catalog *catalog, const char *name);

/* Adds a sample that shares all the files of another. */
void catalog_add_part(Catalog *catalog, const IndexSample *whole, const void *annotation,
                      size_t annotation_bytes);

/* Of the sample's first file. Valid until the next addition. */
const char *catalog_name(const Catalog *catalog, const IndexSample *sample);

/* The catalog seen as an index. Valid until the next addition. */
Index catalog_draft(const Catalog *catalog);
void catalog_free(Catalog *catalog);

void sample_list_add(SampleList *list, IndexSample sample);

#endif
