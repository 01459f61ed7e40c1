/* The table of settings.
 *
 * To add a key, add a field to settings.h and a row to schema.c, or for one task's own key to that task's
 * settings.h and settings.c. Then run `make docs`. */
#ifndef BASE_SCHEMA_H
#define BASE_SCHEMA_H

#include "base/settings.h"
#include "base/text.h"
#include "base/toml.h"

/* Each names the type of the field. */
typedef enum {
    SETTING_BOOLEAN, /* bool */
    SETTING_INTEGER, /* int64_t, or an array of them */
    SETTING_NUMBER,  /* double, or an array of them */
    SETTING_BYTES,   /* int64_t */
    SETTING_CHOICE,  /* an enum in the order of `choices` */
    SETTING_NAME,    /* char[]; one of `choices` if there are any */
    SETTING_PATH,    /* char[PATH_MAX]; with `choices`, a bare word is one of them */
    SETTING_NUMBERS, /* NumberList or WeightList */
    SETTING_NAMES,   /* NameList or ClassList */
    SETTING_GROUPS,  /* OptimizerSettings.group_count and the groups after it */
} SettingType;

typedef struct {
    double least;
    double most;
    bool above; /* `least` itself is excluded */
    bool below; /* `most` itself is excluded */
} SettingRange;

/* A default that holds when a choice has a certain value. Values are written as for --set. */
typedef struct {
    const char *key;
    const char *equals;
    const char *value;
} SettingDefault;

/* Keys of one set are alternatives: giving one clears the others. */
typedef enum {
    RIVALS_NONE,
    RIVALS_LENGTH,
    RIVALS_VALIDATION_DATA,
    RIVALS_MODEL,
    RIVALS_WARMUP,
    RIVALS_VALIDATE_EVERY,
    RIVALS_CHECKPOINT_EVERY,
} SettingRivals;

/* Shared keys that only some tasks have. A task lists its families. */
typedef enum {
    FAMILY_IMAGES = 1 << 0,     /* its samples are images or frames */
    FAMILY_MEAN_STD = 1 << 1,   /* which it normalises */
    FAMILY_CLASSIFIER = 1 << 2, /* it takes torchvision's crops and models */
    FAMILY_SCALE = 1 << 3,      /* it enlarges samples at random */
    FAMILY_STEM = 1 << 4,       /* the width of its model's stem can be set */
    FAMILY_MASKS = 1 << 5,      /* its truth is in image files */
    FAMILY_CLASS_LIST = 1 << 6, /* its data may know classes by number alone */
    FAMILY_WEIGHTS = 1 << 7,    /* its loss can weigh the classes */
    FAMILY_IMPORTS = 1 << 8,    /* a network file can be its whole model */
    FAMILY_PYRAMID = 1 << 9,    /* it takes a backbone under a feature pyramid */
} KeyFamily;

enum { SCHEMA_MOST_DEFAULTS = TASK_COUNT + 2, SCHEMA_MOST_ROWS = 256 };

#define TASK_BIT(task) (1U << (task))

typedef struct {
    const char *key;
    size_t offset;
    size_t bytes;
    SettingType type;
    SettingRivals rivals;
    SettingRange range;
    const char *const *choices; /* ends with NULL */
    bool required;
    bool automatic;   /* takes "auto", stored as 0 in an integer and as -1 in anything else */
    bool spreads;     /* an array that may be given as one number */
    bool numerals;    /* a name that may be given as a whole number */
    bool on_hub;      /* a path that may be an hf:// name */
    bool remote;      /* a path that may be on a server */
    const char *word; /* that may stand in place of a list */

    KeyFamily family; /* of a shared key; 0: every task has it */
    unsigned tasks;   /* filled in: TASK_BITs of those that have this key; 0: all */

    /* A task's key stands after this shared one, and among other tasks' by its turn. NULL: after the row
     * before. */
    const char *after;
    int turn;

    const char *fallback;                      /* the default; NULL: zero or empty */
    SettingDefault when[SCHEMA_MOST_DEFAULTS]; /* the last that holds replaces `fallback` */

    SettingOwner owner;
    SettingEffect effect;
    bool shapes_batches;     /* the loader reads it too, though it is not the owner */
    const char *help;        /* in a shared key's, "{}" stands for the tasks' remarks */
    const char *joiner;      /* between those; NULL: a comma */
    const char *last_joiner; /* NULL: the same */
    const char *elsewhere;   /* what other tools call it, separated by spaces: for suggestions only */
} SettingRow;

typedef struct {
    const SettingRow *rows;
    size_t count;
} Schema;

/* Of Settings: the shared keys and those of all tasks, assembled on first use. */
Schema schema_whole(void);
#define SCHEMA (schema_whole())

/* Of one GroupSettings. */
extern const Schema GROUP_SCHEMA;

/* NULL if there is no such key. */
const SettingRow *schema_find(Schema schema, const char *key);
bool schema_applies(const SettingRow *row, TaskKind task);
bool schema_are_rivals(const SettingRow *a, const SettingRow *b);

/* Of a set of alternatives, the one in use is written, or the first if all are clear. */
bool schema_yields_to_rival(const SettingRow *row, const Settings *settings);

/* For "run.task": the length of "run", and "task". */
int schema_section_length(const SettingRow *row);
const char *schema_name(const SettingRow *row);

/* `other` may be NULL. */
bool schema_same_section(const SettingRow *row, const SettingRow *other);

/* Fails with the message for a key that is not in the schema, with the likeliest of the task's keys if any is
 * likely. `task` is NULL if it is not known. */
Status schema_unknown(Schema schema, const char *key, const TaskKind *task);

/* The default of a row, given the choices that it depends on. NULL: zero or empty. */
const char *schema_default(const SettingRow *row, const Settings *settings);

/* Checks what no single row can. On failure `*key` is the one to blame. */
Status schema_check(const Settings *settings, const char **key);

/* docs/settings.md. The caller frees it. */
char *schema_reference(void);

#endif
