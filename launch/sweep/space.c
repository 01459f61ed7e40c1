/* Parsing --try, and making and naming the points. */
#include "launch/sweep/space.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/memory.h"
#include "base/random.h"

enum { MOST_NAME_BYTES = 120, DRAWS_FOR_A_NEW_POINT = 20000 };

/* ---- Axes ---- */

/* Of the value that `text` starts with. */
static size_t value_length(const char *text)
{
    int depth = 0;
    char quote = '\0';
    size_t at = 0;
    for (; text[at] && (text[at] != ',' || depth > 0 || quote); at++) {
        bool may_open = at == 0 || depth > 0; /* a bare word may have an apostrophe */
        if (quote == '"' && text[at] == '\\' && text[at + 1])
            at++;
        else if (quote)
            quote = text[at] == quote ? '\0' : quote;
        else if (may_open && strchr("\"'", text[at]))
            quote = text[at];
        else
            depth += (strchr("[{", text[at]) != NULL) - (strchr("]}", text[at]) != NULL);
    }
    return at;
}

static Status parse_values(Axis *axis, const char *text)
{
    size_t capacity = 0;
    for (bool more = true; more; text += more) {
        text += strspn(text, " ");
        size_t length = value_length(text);
        size_t kept = length;
        while (kept > 0 && text[kept - 1] == ' ')
            kept--;
        if (kept == 0)
            return FAIL(STATUS_BAD_INPUT, "a value is missing; write %s=A,B", axis->row->key);
        if (axis->count == SPACE_MOST_POINTS)
            return FAIL(STATUS_BAD_INPUT, "there are over %d values", SPACE_MOST_POINTS);
        axis->values = memory_grow(axis->values, &capacity, axis->count + 1, sizeof *axis->values);
        axis->values[axis->count++] = string_format("%.*s", (int)kept, text);
        text += length;
        more = *text == ',';
    }
    return STATUS_OK;
}

static bool parse_number(const char *text, size_t length, double *number)
{
    char *word = string_format("%.*s", (int)length, text);
    char *end = NULL;
    *number = strtod(word, &end);
    bool is_number = end > word && !*end && fabs(*number) < 1e15;
    free(word);
    return is_number;
}

static Status parse_range(Axis *axis, const char *text)
{
    const char *rest = text_after(text, "log:");
    axis->logarithmic = rest != NULL;
    text = rest ? rest : text;
    const char *dots = strstr(text, "..");
    if (!parse_number(text, (size_t)(dots - text), &axis->low) ||
        !parse_number(dots + 2, strlen(dots + 2), &axis->high) || axis->low >= axis->high)
        return FAIL(STATUS_BAD_INPUT, "a range is LOW..HIGH or log:LOW..HIGH, with the lower number first");
    if (axis->logarithmic && axis->low <= 0)
        return FAIL(STATUS_BAD_INPUT, "a logarithmic range starts above 0");
    if (axis->row->type == SETTING_INTEGER &&
        (axis->low != floor(axis->low) || axis->high != floor(axis->high)))
        return FAIL(STATUS_BAD_INPUT, "this key's range has whole numbers at its ends");
    return STATUS_OK;
}

static Status parse_axis(Space *space, const char *key, const char *values, TaskKind task)
{
    const SettingRow *row = schema_find(SCHEMA, key);
    if (!row)
        return schema_unknown(SCHEMA, key, &task);
    if (strcmp(key, "run.dir") == 0)
        return FAIL(STATUS_BAD_INPUT, "each run gets its folder under --out");
    if (space_has_key(space, key))
        return FAIL(STATUS_BAD_INPUT, "it is there twice; give all its values at once, with commas");
    if (space->axis_count == SPACE_MOST_AXES)
        return FAIL(STATUS_BAD_INPUT, "a sweep tries at most %d keys", SPACE_MOST_AXES);
    Axis *axis = &space->axes[space->axis_count++];
    axis->row = row;
    bool is_range = (row->type == SETTING_NUMBER || row->type == SETTING_INTEGER) && strstr(values, "..");
    return is_range ? parse_range(axis, values) : parse_values(axis, values);
}

Status space_add_axis(Space *space, const char *word, TaskKind task)
{
    size_t length = strcspn(word, "=");
    const char *values = word + length + (word[length] == '=');
    while (length > 0 && word[length - 1] == ' ')
        length--;
    char *key = string_format("%.*s", (int)length, word);
    Status status = parse_axis(space, key, values + strspn(values, " "), task);
    if (status != STATUS_OK)
        error_set("--try %.100s: %s", key, error_message());
    free(key);
    return status;
}

bool space_has_key(const Space *space, const char *key)
{
    for (int i = 0; i < space->axis_count; i++)
        if (strcmp(space->axes[i].row->key, key) == 0)
            return true;
    return false;
}

/* ---- Points ---- */

static int by_text(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

/* The overrides themselves, in an order that is not that of the options. If any of that cannot stand in a
 * plain name, a hash tells the points apart. */
static char *name_of(const Point *point, int count)
{
    char *sorted[SPACE_MOST_AXES];
    memcpy(sorted, point->overrides, sizeof sorted);
    qsort(sorted, (size_t)count, sizeof *sorted, by_text);
    Text name = {0};
    uint64_t hash = 0;
    bool is_exact = true;
    for (int i = 0; i < count; i++) {
        hash = XXH3_64bits_withSeed(sorted[i], strlen(sorted[i]), hash);
        text_add(&name, "%s%.*s=", i ? "," : "", (int)strcspn(sorted[i], "="), sorted[i]);
        for (const char *at = strchr(sorted[i], '=') + 1; *at; at++) {
            bool is_plain = isalnum((unsigned char)*at) || strchr("._+-", *at);
            text_add(&name, "%c", is_plain ? *at : '_');
            is_exact &= is_plain;
        }
    }
    if (!is_exact || name.length > MOST_NAME_BYTES) {
        text_truncate(&name, MOST_NAME_BYTES);
        text_add(&name, "@%08x", (unsigned)hash);
    }
    return text_take(&name);
}

static void point_free(Point *point)
{
    for (int i = 0; i < SPACE_MOST_AXES; i++)
        free(point->overrides[i]);
    free(point->name);
}

/* Takes the point over, and returns whether it is a new one. */
static bool add_point(Space *space, Point *point)
{
    point->name = name_of(point, space->axis_count);
    for (size_t i = 0; i < space->count; i++) {
        if (strcmp(space->points[i].name, point->name) == 0) {
            point_free(point);
            return false;
        }
    }
    space->points[space->count++] = *point;
    return true;
}

static char *override_with(const Axis *axis, size_t value)
{
    return string_format("%s=%s", axis->row->key, axis->values[value]);
}

Status space_make_grid(Space *space)
{
    size_t count = 1;
    for (const Axis *axis = space->axes; axis < space->axes + space->axis_count; axis++) {
        if (axis->count == 0)
            return FAIL(STATUS_BAD_INPUT, "--try %s has a range; add --draws N, the number of runs",
                        axis->row->key);
        count *= axis->count;
        if (count > SPACE_MOST_POINTS)
            return FAIL(STATUS_BAD_INPUT, "that makes over %d runs; try fewer values, or add --draws N",
                        SPACE_MOST_POINTS);
    }
    space->points = memory_new(count, sizeof *space->points);
    for (size_t number = 0; number < count; number++) {
        Point point = {0};
        size_t rest = number;
        for (int i = space->axis_count - 1; i >= 0; rest /= space->axes[i--].count)
            point.overrides[i] = override_with(&space->axes[i], rest % space->axes[i].count);
        add_point(space, &point);
    }
    return STATUS_OK;
}

/* With three significant digits, or the more that a narrow range needs. */
static ShortText tidy(const Axis *axis, double value)
{
    int digits = 3 + (axis->logarithmic ? 0 : (int)fmax(0, log10(fabs(value) / (axis->high - axis->low))));
    char *rounded = string_format("%.*g", digits, value);
    value = strtod(rounded, NULL);
    free(rounded);
    return text_exact(fmin(axis->high, fmax(axis->low, value)));
}

/* It depends on the axis's key, and not on its place among the options. */
static char *draw_override(const Axis *axis, uint64_t key)
{
    Random random = {.key = random_at(key, XXH3_64bits(axis->row->key, strlen(axis->row->key)))};
    if (axis->count > 0)
        return override_with(axis, random_below(&random, axis->count));
    bool is_whole = axis->row->type == SETTING_INTEGER;
    double end = axis->high + is_whole;
    double value = axis->logarithmic ? exp(random_uniform(&random, log(axis->low), log(end)))
                                     : random_uniform(&random, axis->low, end);
    if (is_whole)
        return string_format("%s=%.0f", axis->row->key, fmin(axis->high, fmax(axis->low, floor(value))));
    return string_format("%s=%s", axis->row->key, tidy(axis, value).text);
}

Status space_draw(Space *space, int64_t draws, uint64_t seed)
{
    if (draws > SPACE_MOST_POINTS)
        return FAIL(STATUS_BAD_INPUT, "--draws may be at most %d", SPACE_MOST_POINTS);
    space->points = memory_new((size_t)draws, sizeof *space->points);
    Random random = {.key = random_key(seed, RANDOM_SWEEP)};
    for (int in_vain = 0; space->count < (size_t)draws && in_vain < DRAWS_FOR_A_NEW_POINT;) {
        Point point = {0};
        uint64_t key = random_next(&random);
        for (int i = 0; i < space->axis_count; i++)
            point.overrides[i] = draw_override(&space->axes[i], key);
        in_vain = add_point(space, &point) ? 0 : in_vain + 1;
    }
    return STATUS_OK;
}

void space_free(Space *space)
{
    for (Axis *axis = space->axes; axis < space->axes + space->axis_count; axis++) {
        for (size_t i = 0; i < axis->count; i++)
            free(axis->values[i]);
        free(axis->values);
    }
    for (size_t i = 0; i < space->count; i++)
        point_free(&space->points[i]);
    free(space->points);
    *space = (Space){0};
}
