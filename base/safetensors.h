/* Reading and writing safetensors files.
 *
 * Limits: a header of 100 MB, as the format says. A tensor of more than SHAPE_MAX_RANK axes, or of a type
 * without a `value` function, may be in a file but cannot be used. */
#ifndef BASE_SAFETENSORS_H
#define BASE_SAFETENSORS_H

#include <jansson.h>

#include "base/dtype.h"
#include "base/error.h"

/* The format has no checksum, so ours is this key of the metadata: XXH3-64 of the whole file, with these
 * digits themselves taken as zeros. */
#define SAFETENSORS_CHECKSUM "checksum"
#define SAFETENSORS_CHECKSUM_FORMAT "xxh3:%016" PRIx64
#define SAFETENSORS_BLANK_CHECKSUM "xxh3:0000000000000000"
#define SAFETENSORS_METADATA "__metadata__"

enum { SAFETENSORS_MOST_HEADER_BYTES = 100000000 };

typedef struct {
    const char *name; /* "F32" */
    unsigned bits;
    DType dtype; /* DTYPE_NONE if we have no such type */
    bool is_float;
    double (*value)(const void *elements, size_t index);
} StoredType;

typedef struct {
    const char *name;
    const StoredType *type;
    Shape shape;     /* rank -1 if it has too many axes */
    uint64_t offset; /* in the file */
    uint64_t bytes;
} StoredTensor;

typedef struct {
    char *path;
    int descriptor;
    uint64_t bytes;
    char *header; /* with the length in front */
    size_t header_bytes;
    json_t *json;
    StoredTensor *tensors; /* by name */
    size_t count;
} Safetensors;

/* Checks the header against the format and the file's size: STATUS_DAMAGED if they disagree. */
Status safetensors_open(const char *path, Safetensors *file);
void safetensors_close(Safetensors *file);

/* Reads the whole file. STATUS_DAMAGED if the checksum is absent or wrong. */
Status safetensors_verify(const Safetensors *file);

/* NULL if absent. */
const char *safetensors_metadata(const Safetensors *file, const char *key);
const StoredTensor *safetensors_find(const Safetensors *file, const char *name);
const StoredType *safetensors_type(DType dtype);

/* A tensor in memory. */
typedef struct {
    const char *name;
    DType type;
    Shape shape;        /* as in the file */
    bool channels_last; /* axis 1 varies fastest */
    void *data;
} HostTensor;

/* Fills `target`, which has the same shape, converting the type if need be. */
Status safetensors_read(const Safetensors *file, const StoredTensor *stored, const HostTensor *target);

typedef struct {
    const HostTensor *tensors;
    size_t count;
    const json_t *metadata; /* an object of strings; may be NULL */
    bool checksum;
    void (*progress)(void); /* called every megabyte or so; may be NULL */
} SafetensorsContents;

/* Writes durably, with about a megabyte of memory. */
Status safetensors_write(const char *path, const SafetensorsContents *contents);

#endif
