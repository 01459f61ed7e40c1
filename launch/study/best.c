/* Reading the best checkpoint's metadata. */
#include "launch/study/best.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "base/run_folder.h"
#include "base/safetensors.h"
#include "ipc/control.h"

static const char *metadata_or(const Safetensors *file, const char *key, const char *otherwise)
{
    const char *text = safetensors_metadata(file, key);
    return text ? text : otherwise;
}

Best best_read(const char *folder)
{
    char *path = path_join(folder, RUN_BEST);
    Safetensors file;
    Status status = safetensors_open(path, &file);
    free(path);
    if (status != STATUS_OK)
        return (Best){0};
    Best best = {
        .step = strtoll(metadata_or(&file, CHECKPOINT_STEP, "0"), NULL, 10),
        .score = strtod(metadata_or(&file, CHECKPOINT_SCORE, "nan"), NULL),
        .least = strcmp(metadata_or(&file, CHECKPOINT_BEST_MODE, ""), "min") == 0,
    };
    snprintf(best.tag, sizeof best.tag, "%s", metadata_or(&file, CHECKPOINT_BEST_TAG, ""));
    safetensors_close(&file);
    return best.step > 0 && isfinite(best.score) ? best : (Best){0};
}

void best_add_to_json(const Best *best, json_t *object)
{
    json_object_set_new(object, "best", best->step ? json_real(best->score) : json_null());
    json_object_set_new(object, "best_tag", best->step ? control_string(best->tag) : json_null());
    json_object_set_new(object, "best_step", best->step ? json_integer(best->step) : json_null());
}
