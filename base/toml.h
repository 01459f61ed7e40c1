/* TOML documents as plain C trees, parsed by toml++. */
#ifndef BASE_TOML_H
#define BASE_TOML_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    TOML_TABLE,
    TOML_ARRAY,
    TOML_STRING,
    TOML_INTEGER,
    TOML_FLOAT,
    TOML_BOOLEAN,
    TOML_DATE
} TomlType;

typedef struct TomlValue {
    TomlType type;
    int line;
    char *key;       /* NULL unless it is in a table */
    char *text;      /* a NUL within a key or a string becomes the control character SUB */
    int64_t integer; /* also a boolean */
    double number;
    struct TomlValue *items; /* of a table or an array, in the order of the document */
    size_t count;
} TomlValue;

typedef struct {
    int line; /* 0: the document as a whole */
    char reason[256];
} TomlError;

/* On success the caller releases `root` with toml_free. */
bool toml_parse(const char *text, size_t bytes, TomlValue *root, TomlError *error);
void toml_free(TomlValue *value);

#ifdef __cplusplus
}
#endif

#endif
