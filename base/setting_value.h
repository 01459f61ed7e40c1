/* One setting's value, between TOML and its field. `record` is the struct that the row describes. */
#ifndef BASE_SETTING_VALUE_H
#define BASE_SETTING_VALUE_H

#include "base/schema.h"

/* Bytes that TOML cannot hold, such as those of a file name that is not UTF-8, are written as the private
 * characters from here on. */
enum { SETTING_RAW_BYTES = 0x10fe00, SETTING_AUTO_NUMBER = -1 };

typedef struct {
    const char *folder; /* that relative paths start from; NULL: the current one */
    int line;           /* set to that of the value at fault */
} SettingReading;

/* Checks and stores a value. The message names the key but not the file. */
Status setting_read(const SettingRow *row, const TomlValue *value, void *record, SettingReading *reading);

/* The same from the text after `--set key=`, where TOML's quotes and brackets may be left out. */
Status setting_read_text(const SettingRow *row, const char *text, void *record);

/* A copy with the bytes that those private characters stand for. The caller frees it. */
char *setting_raw_string(const char *stored);

/* Appends the value as TOML on one line. */
void setting_write(const SettingRow *row, const void *record, Text *text);
void setting_write_string(const char *string, Text *text);

/* Appends what the key accepts: "a whole number from 1 to 64, or "auto"". */
void setting_describe(const SettingRow *row, Text *text);

/* The value of a SETTING_CHOICE or SETTING_NAME. */
const char *setting_word(const SettingRow *row, const void *record);

/* Whether the field is zero or empty. */
bool setting_is_clear(const SettingRow *row, const void *record);

/* How many numbers a SETTING_INTEGER or SETTING_NUMBER holds. */
static inline size_t setting_length(const SettingRow *row)
{
    return row->bytes / sizeof(double);
}

/* An item of a NumberList or a WeightList. */
static inline double *setting_list_number(const void *list, size_t index)
{
    return (double *)((char *)list + offsetof(NumberList, items)) + index;
}

/* An item of a NameList or a ClassList. */
static inline char *setting_list_name(const void *list, size_t index)
{
    return (char *)list + offsetof(NameList, items) + index * SETTINGS_NAME_BYTES;
}

#endif
