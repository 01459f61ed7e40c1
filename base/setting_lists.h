/* The names and lists that settings are made of. */
#ifndef BASE_SETTING_LISTS_H
#define BASE_SETTING_LISTS_H

#include <stdbool.h>
#include <stdint.h>

enum {
    SETTINGS_NAME_BYTES = 96,
    SETTINGS_MAX_LIST = 16,
    SETTINGS_MAX_CLASSES = 256,
    SETTINGS_MAX_WEIGHTS = 1024
};

/* The count of a list for which its key's word stands (SettingRow). */
enum { LIST_IS_WORD = -1 };

typedef struct {
    int count;
    double items[SETTINGS_MAX_LIST];
} NumberList;

/* A longer NumberList. */
typedef struct {
    int count;
    double items[SETTINGS_MAX_WEIGHTS];
} WeightList;

typedef struct {
    int count;
    char items[SETTINGS_MAX_LIST][SETTINGS_NAME_BYTES];
} NameList;

/* A longer NameList. */
typedef struct {
    int count;
    char items[SETTINGS_MAX_CLASSES][SETTINGS_NAME_BYTES];
} ClassList;

#endif
