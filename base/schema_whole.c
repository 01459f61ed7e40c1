/* Assembles one schema from the shared keys and from each task's keys, defaults, choices and remarks. */
#include "base/schema_parts.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CHOICES = 64 };

static SettingRow rows[SCHEMA_MOST_ROWS];
static size_t row_count;

/* ---- The order of the keys ---- */

/* A row, and what its place depends on, from the weightiest on. */
typedef struct {
    SettingRow row;
    size_t anchor;    /* the shared row that it is, or stands after */
    bool new_section; /* it is not of that row's section */
    int turn;         /* negative for the shared row itself */
    size_t arrival;
} Placed;

static int by_place(const void *left, const void *right)
{
    const Placed *a = left;
    const Placed *b = right;
    if (a->anchor != b->anchor)
        return a->anchor < b->anchor ? -1 : 1;
    if (a->new_section != b->new_section)
        return a->new_section ? 1 : -1;
    if (a->turn != b->turn)
        return a->turn < b->turn ? -1 : 1;
    return (a->arrival > b->arrival) - (a->arrival < b->arrival);
}

static void enlist(Placed *list, SettingRow row, const SettingRow *anchor, int turn)
{
    assert(anchor && row_count < SCHEMA_MOST_ROWS);
    list[row_count] = (Placed){row, (size_t)(anchor - SHARED_SCHEMA.rows), !schema_same_section(&row, anchor),
                               turn, row_count};
    row_count++;
}

static void enlist_shared(Placed *list)
{
    for (size_t i = 0; i < SHARED_SCHEMA.count; i++) {
        SettingRow row = SHARED_SCHEMA.rows[i];
        for (TaskKind task = 0; task < TASK_COUNT; task++)
            row.tasks |= schema_task(task)->families & row.family ? TASK_BIT(task) : 0;
        enlist(list, row, &SHARED_SCHEMA.rows[i], -1);
    }
}

static void enlist_own(Placed *list, TaskKind task)
{
    Schema keys = schema_task(task)->keys;
    const SettingRow *anchor = NULL;
    int turn = 0;
    for (size_t i = 0; i < keys.count; i++) {
        SettingRow row = keys.rows[i];
        if (row.after) {
            anchor = schema_find(SHARED_SCHEMA, row.after);
            turn = row.turn;
        }
        row.tasks = TASK_BIT(task);
        enlist(list, row, anchor, turn);
    }
}

static void gather_rows(void)
{
    Placed *list = memory_new(SCHEMA_MOST_ROWS, sizeof *list);
    enlist_shared(list);
    for (TaskKind task = 0; task < TASK_COUNT; task++)
        enlist_own(list, task);
    qsort(list, row_count, sizeof *list, by_place);
    for (size_t i = 0; i < row_count; i++)
        rows[i] = list[i].row;
    free(list);
}

/* ---- What tasks add to shared keys ---- */

static SettingRow *row_of(const char *key)
{
    const SettingRow *row = schema_find((Schema){rows, row_count}, key);
    assert(row);
    return &rows[row - rows];
}

/* The last default that holds wins, so one that yields goes first. */
static void add_default(const char *task, TaskDefault given)
{
    SettingDefault *when = row_of(given.key)->when;
    assert(!when[SCHEMA_MOST_DEFAULTS - 1].key);
    size_t at = 0;
    while (!given.yields && when[at].key)
        at++;
    memmove(when + at + 1, when + at, (SCHEMA_MOST_DEFAULTS - 1 - at) * sizeof *when);
    when[at] = (SettingDefault){"run.task", task, given.value};
}

/* `list` ends with NULL, and has room for MOST_CHOICES before that. `more` may be NULL. */
static void add_choices(const char **list, const char *const *more)
{
    size_t count = 0;
    while (list[count])
        count++;
    for (; more && *more; more++) {
        assert(count < MOST_CHOICES);
        list[count++] = *more;
    }
}

static const char *remark_on(const char *key, const TaskSchema *task)
{
    for (size_t i = 0; i < task->remark_count; i++)
        if (strcmp(task->remarks[i].key, key) == 0)
            return task->remarks[i].text;
    return NULL;
}

/* The new text lasts as long as the process. */
static void complete_help(SettingRow *row)
{
    const char *remarks[TASK_COUNT];
    size_t count = 0;
    for (TaskKind kind = 0; kind < TASK_COUNT; kind++) {
        const char *remark = remark_on(row->key, schema_task(kind));
        if (remark)
            remarks[count++] = remark;
    }
    if (count == 0)
        return;
    const char *joiner = row->joiner ? row->joiner : ", ";
    Text all = {0};
    text_add(&all, "%s", remarks[0]);
    for (size_t i = 1; i < count; i++)
        text_add(&all, "%s%s", i == count - 1 && row->last_joiner ? row->last_joiner : joiner, remarks[i]);
    row->help = string_fill(row->help, all.data);
    text_free(&all);
}

static void assemble(void)
{
    static const char *names[TASK_COUNT + 1];
    static const char *models[MOST_CHOICES + 1];
    static const char *losses[MOST_CHOICES + 1];
    gather_rows();
    add_choices(models, row_of("model.arch")->choices);
    for (TaskKind kind = 0; kind < TASK_COUNT; kind++) {
        const TaskSchema *task = schema_task(kind);
        names[kind] = task->name;
        add_choices(models, task->models);
        add_choices(losses, task->losses);
        for (size_t i = 0; i < task->default_count; i++)
            add_default(task->name, task->defaults[i]);
    }
    row_of("run.task")->choices = names;
    row_of("model.arch")->choices = models;
    row_of("loss.kind")->choices = losses;
    for (size_t i = 0; i < row_count; i++)
        complete_help(&rows[i]);
}

Schema schema_whole(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, assemble);
    return (Schema){rows, row_count};
}
