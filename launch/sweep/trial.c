/* A trial's settings, and how far its folder says that it has come. */
#include "launch/sweep/trial.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/run_folder.h"
#include "base/safetensors.h"
#include "launch/moves.h"
#include "launch/run.h"
#include "launch/study/past.h"
#include "launch/study/summary.h"

static bool is_in_state(const Trial *trial, const char *state)
{
    Summary summary;
    bool is = summary_read(trial->name, trial->folder, &summary) == STATUS_OK && summary_is(&summary, state);
    summary_free(&summary);
    return is;
}

/* ---- Settings ---- */

static Status load(const Trial *trial, const Arguments *arguments, Settings *settings)
{
    Arguments own = *arguments;
    own.overrides = (const char **)trial->overrides.names;
    own.override_count = (int)trial->overrides.count;
    char file[PATH_MAX];
    return run_settings(&own, file, &(SettingsSource){0}, settings);
}

static void add_path(Trial *trial, const char *key, const char *path)
{
    folder_listing_add(&trial->overrides, string_format("%s=%s", key, path));
}

/* Only "auto" is replaced. A trial that has begun keeps what it began with, since its bits depend on that. */
static void take_shares(Trial *trial, const Settings *wanted, const Settings *begun, const Shares *shares)
{
    const struct {
        const char *key;
        bool is_automatic;
        int64_t value;
    } keys[] = {
        {"run.ranks", wanted->run.ranks == 0, begun ? begun->run.ranks : shares->ranks},
        {"run.threads", wanted->run.threads == 0, begun ? begun->run.threads : shares->threads},
        {"data.threads", wanted->data.threads == 0, shares->decoders},
        {"data.cache", wanted->data.cache == CACHE_AUTO, shares->cache},
    };
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i].is_automatic && keys[i].value > 0)
            folder_listing_add(&trial->overrides, string_format("%s=%" PRId64, keys[i].key, keys[i].value));
}

/* An old result must not pass for that of new settings, nor be trained on under them. */
static Status check_unchanged(const Trial *trial, const Settings *begun, const Settings *wanted)
{
    static const char HARMLESS_PATHS[] = "run.dir checkpoint.mirror";
    SettingChange *changes = NULL;
    size_t count = settings_compare(begun, wanted, &changes);
    Status status = STATUS_OK;
    for (const SettingChange *change = changes; change < changes + count && status == STATUS_OK; change++) {
        bool names_input = schema_find(SCHEMA, change->key)->type == SETTING_PATH &&
                           !text_has_words(HARMLESS_PATHS, change->key, ' ');
        if (change->effect != EFFECT_NONE || names_input)
            status = FAIL(STATUS_BAD_INPUT,
                          "%s has been trained with %s = %s, and this sweep has %s; undo that, or give --out "
                          "another folder",
                          trial->name, change->key, change->before, change->after);
    }
    free(changes);
    return status;
}

static Status settle(Trial *trial, const Arguments *arguments, const Shares *shares, Settings *wanted,
                     Settings *begun)
{
    TRY(load(trial, arguments, wanted));
    if (wanted->checkpoint.mirror[0]) {
        char *mirror = path_join(wanted->checkpoint.mirror, path_name(trial->folder));
        add_path(trial, "checkpoint.mirror", mirror);
        free(mirror);
    }
    bool has_begun = run_folder_has_checkpoints(trial->folder) || is_in_state(trial, "diverged");
    TRY(has_begun ? summary_read_settings(trial->folder, begun) : STATUS_OK);
    take_shares(trial, wanted, has_begun ? begun : NULL, shares);
    TRY(load(trial, arguments, wanted));
    if (!has_begun)
        return STATUS_OK;
    moves_follow(begun, trial->folder, wanted);
    return check_unchanged(trial, begun, wanted);
}

Status trial_prepare(Trial *trial, const Arguments *arguments, const Point *point, const Shares *shares)
{
    *trial = (Trial){.name = path_join(arguments->options[OPTION_OUT], point->name)};
    trial->folder = path_absolute(trial->name, NULL);
    for (int i = 0; i < arguments->override_count; i++)
        folder_listing_add(&trial->overrides, string_copy(arguments->overrides[i]));
    for (int i = 0; i < SPACE_MOST_AXES && point->overrides[i]; i++)
        folder_listing_add(&trial->overrides, string_copy(point->overrides[i]));
    add_path(trial, "run.dir", trial->folder);
    Settings *room = memory_new(2, sizeof *room);
    Status status = settle(trial, arguments, shares, &room[0], &room[1]);
    free(room);
    return status;
}

void trial_free(Trial *trial)
{
    free(trial->name);
    free(trial->folder);
    folder_listing_free(&trial->overrides);
}

/* ---- Progress ---- */

/* What the metrics say up to a step. */
typedef struct {
    int64_t stop_at;
    const char *tag; /* NULL: no score is wanted */
    bool least;
    double score;
    int64_t last_step; /* of all rows */
} Reading;

static void take_row(void *context, int64_t step, json_t *row)
{
    Reading *reading = context;
    const json_t *value = reading->tag ? json_object_get(row, reading->tag) : NULL;
    if (json_is_number(value) && (reading->stop_at == TRIAL_END || step <= reading->stop_at))
        reading->score = (reading->least ? fmin : fmax)(reading->score, json_number_value(value));
    reading->last_step = step;
}

/* A number from its last checkpoint's metadata; 0 if there is none. */
static int64_t last_checkpoint_says(const Trial *trial, const char *key)
{
    char *path = path_join(trial->folder, RUN_LAST);
    Safetensors file;
    Status status = safetensors_open(path, &file);
    free(path);
    if (status != STATUS_OK)
        return 0;
    const char *text = safetensors_metadata(&file, key);
    int64_t number = text ? strtoll(text, NULL, 10) : 0;
    safetensors_close(&file);
    return number;
}

/* A checkpoint of the very step may still owe its validation, and then the step has no row. A launcher that
 * was killed there still owes the record of how it ended. */
bool trial_has_arrived(const Trial *trial)
{
    if (is_in_state(trial, "finished") || is_in_state(trial, "diverged"))
        return true;
    int64_t step = last_checkpoint_says(trial, CHECKPOINT_STEP);
    if (trial->stop_at == TRIAL_END || step != trial->stop_at)
        return trial->stop_at != TRIAL_END && step > trial->stop_at;
    Reading reading = {0};
    past_read_rows(trial->folder, take_row, &reading, NULL);
    return is_in_state(trial, "stopped") && (!trial->at_validation || reading.last_step >= step);
}

int64_t trial_rung(const Trial *trial, double share)
{
    int64_t epoch_steps = last_checkpoint_says(trial, CHECKPOINT_EPOCH_STEPS);
    Settings settings;
    if (epoch_steps <= 0 || summary_read_settings(trial->folder, &settings) != STATUS_OK)
        return TRIAL_END;
    int64_t steps = settings.run.steps + settings.run.epochs * epoch_steps; /* one of each pair is 0 */
    int64_t period = settings.validate.every_steps + settings.validate.every_epochs * epoch_steps;
    int64_t rung = period > 0 ? divide_up((int64_t)ceil(share * (double)steps), period) * period : steps;
    return rung < steps ? rung : TRIAL_END;
}

double trial_score(const Trial *trial, const char *tag, bool least)
{
    Reading reading = {trial->stop_at, tag, least, NAN, 0};
    past_read_rows(trial->folder, take_row, &reading, NULL);
    bool got_there = trial->stop_at != TRIAL_END && reading.last_step >= trial->stop_at;
    return got_there || is_in_state(trial, "finished") ? reading.score : NAN;
}
