/* What the schema is assembled from: the shared keys of schema.c, and each task's settings.c. */
#ifndef BASE_SCHEMA_PARTS_H
#define BASE_SCHEMA_PARTS_H

#include <math.h>

#include "base/memory.h"
#include "base/schema.h"

/* A task's default for a shared key. */
typedef struct {
    const char *key;
    const char *value;
    bool yields; /* to the defaults that follow from other choices, such as the optimizer's */
} TaskDefault;

/* What a task adds to the help of a shared key. */
typedef struct {
    const char *key;
    const char *text;
} TaskRemark;

/* A rule that ties several keys together. */
typedef struct {
    bool (*broken)(const Settings *settings);
    const char *key; /* to blame */
    const char *message;
    int turn; /* of several that are broken, the one with the lowest is reported, and of equals the first */
    bool all_tasks; /* it is a task's, but binds the runs of the others too */
} SettingRule;

typedef struct TaskSchema {
    const char *name;
    unsigned families;         /* the KeyFamily bits of the shared keys that it has */
    const char *const *models; /* its own choices of model.arch, which end with NULL; may be NULL */
    const char *const *losses; /* the same for loss.kind */
    Schema keys;               /* its own */
    const TaskDefault *defaults;
    size_t default_count;
    const TaskRemark *remarks;
    size_t remark_count;
    const SettingRule *rules;
    size_t rule_count;
} TaskSchema;

extern const Schema SHARED_SCHEMA;

const TaskSchema *schema_task(TaskKind kind);

/* For the rule of a task whose models serve no other, and which takes no other model but perhaps a pyramid.
 */
bool schema_misplaces_model(const Settings *settings, TaskKind task);

/* ---- For writing rows ---- */

/* clang-format off */
#define FIELD(Struct, member) .key = #member, .offset = offsetof(Struct, member), .bytes = sizeof(((Struct *)0)->member)
#define TASK_KEY(task, member, kind) .key = #member, .type = SETTING_##kind, \
    .offset = offsetof(Settings, tasks.task.member), .bytes = sizeof(((Settings *)0)->tasks.task.member)
#define AFTER(shared_key, number) .after = (shared_key), .turn = (number)
/* Which process takes an edit of the key in a run that has begun, and what the edit does to the weights. */
#define EDIT(who, what) .owner = OWNER_##who, .effect = EFFECT_##what
#define WORDS(...) (const char *const[]){__VA_ARGS__, NULL}
#define CHOICES(...) .choices = WORDS(__VA_ARGS__)

#define FROM(low, high) .range = {.least = (low), .most = (high)}
#define AT_LEAST(low) FROM(low, INFINITY)
#define ABOVE_ZERO_TO(high) .range = {.most = (high), .above = true}
#define POSITIVE ABOVE_ZERO_TO(INFINITY)
#define BELOW_ONE .range = {.most = 1, .below = true}
/* clang-format on */

#endif
