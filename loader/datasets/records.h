/* Streams a JSON file of the form {"section": [{"field": value, ...}, ...], ...}, keeping only the fields
 * that are asked for, so that its size does not matter. */
#ifndef LOADER_DATASETS_RECORDS_H
#define LOADER_DATASETS_RECORDS_H

#include "base/text.h"

enum { RECORD_MAX_FIELDS = 8, RECORDS_MAX_NESTING = 100 };

typedef struct {
    /* As text, with a whole number written without a fraction, and the items of an array parted by spaces.
     * NULL for a field that is absent or null. */
    const char *fields[RECORD_MAX_FIELDS];
    bool numeric[RECORD_MAX_FIELDS]; /* the field is one number, and not text that may look like one */
    int line;
} Record;

typedef struct {
    const char *name;
    const char *fields[RECORD_MAX_FIELDS]; /* "a.b" is the field b of the object in the field a */
    int required;                          /* how many of the fields, from the first, each record must have */
    Status (*take)(void *context, const Record *record); /* the file and line are added to its message */
} RecordSection;

/* Each section must be there. */
Status records_read(const char *path, const RecordSection *sections, size_t count, void *context);

#endif
