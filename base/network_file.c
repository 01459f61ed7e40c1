/* Finds and opens the description of an imported network, and loads its file's tensors. */
#include "base/network_file.h"

#include <stdlib.h>

#include "base/checkpoint_private.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/run_folder.h"

static Status check(const json_t *description, const char *path)
{
    json_int_t version = json_integer_value(json_object_get(description, "version"));
    if (version > NETWORK_FILE_VERSION)
        return FAIL(STATUS_BAD_INPUT,
                    "%s has a network of format version %lld and this release reads up to %d; use a newer "
                    "Millrace",
                    path, version, NETWORK_FILE_VERSION);
    if (version < 1)
        return FAIL(STATUS_BAD_INPUT, "%s has a network with no version; " NETWORK_REMEDY, path);
    size_t training_steps = json_array_size(json_object_get(json_object_get(description, "train"), "steps"));
    size_t inference_steps = json_array_size(json_object_get(json_object_get(description, "infer"), "steps"));
    if (json_object_size(json_object_get(description, "tensors")) > NETWORK_MOST_TENSORS ||
        training_steps > NETWORK_MOST_STEPS || inference_steps > NETWORK_MOST_STEPS)
        return FAIL(STATUS_BAD_INPUT, "%s has more than %d tensors or %d steps; choose a smaller network",
                    path, NETWORK_MOST_TENSORS, NETWORK_MOST_STEPS);
    return STATUS_OK;
}

static Status describe(const Safetensors *file, json_t **description)
{
    const char *text = safetensors_metadata(file, CHECKPOINT_NETWORK);
    if (!text)
        return FAIL(STATUS_BAD_INPUT,
                    "%s has weights and no network; name it in model.weights, or write a network file with "
                    "`launch import`",
                    file->path);
    if (strlen(text) > NETWORK_MOST_BYTES)
        return FAIL(STATUS_BAD_INPUT, "%s describes its network in more than %s; choose a smaller network",
                    file->path, text_size(NETWORK_MOST_BYTES).text);
    json_error_t error;
    json_t *parsed = json_loads(text, JSON_REJECT_DUPLICATES, &error);
    if (!parsed)
        return FAIL(STATUS_BAD_INPUT, "%s is damaged: its network is not valid JSON: %s; " NETWORK_REMEDY,
                    file->path, error.text);
    Status status = check(parsed, file->path);
    if (status == STATUS_OK)
        *description = json_incref(parsed);
    json_decref(parsed);
    return status;
}

Status network_file_describe(const char *path, json_t **description)
{
    Safetensors file;
    Status status = safetensors_open(path, &file);
    if (status == STATUS_DAMAGED)
        return FAIL(STATUS_BAD_INPUT, "%s; a network file is what `launch import` writes", error_message());
    TRY(status);
    status = describe(&file, description);
    safetensors_close(&file);
    return status;
}

static bool is_in_run(const char *folder, json_t **description)
{
    int64_t *steps = NULL;
    size_t count = 0;
    bool found = false;
    if (run_folder_steps(folder, &steps, &count) != STATUS_OK)
        return false;
    while (count > 0 && !found) {
        char *path = run_folder_step_path(folder, steps[--count]);
        found = network_file_describe(path, description) == STATUS_OK;
        free(path);
    }
    free(steps);
    return found;
}

Status network_file_find(const Settings *settings, const char *from, json_t **description)
{
    const char *path = settings_network_file(settings);
    if (!file_exists(path) && (is_in_run(settings->run.dir, description) ||
                               (from && network_file_describe(from, description) == STATUS_OK)))
        return STATUS_OK;
    return network_file_describe(path, description);
}

bool network_file_same(const json_t *description, const json_t *other)
{
    static const char *const PARTS[] = {"tensors", "train", "infer"};
    for (size_t i = 0; i < COUNT_OF(PARTS); i++)
        if (!json_equal(json_object_get(description, PARTS[i]), json_object_get(other, PARTS[i])))
            return false;
    return true;
}

static Status load_constants(const Safetensors *file, StateView state)
{
    for (size_t i = 0; i < state.tensor_count; i++) {
        HostTensor wanted = checkpoint_host_tensor(state, i);
        if (!text_after(wanted.name, CHECKPOINT_CONSTANT_PREFIX))
            continue;
        const StoredTensor *stored = safetensors_find(file, wanted.name);
        if (!stored || stored->type->dtype != wanted.type || !shape_equal(stored->shape, wanted.shape))
            return FAIL(STATUS_BAD_INPUT, "%s lacks the %s that it describes; " NETWORK_REMEDY, file->path,
                        wanted.name);
        TRY(safetensors_read(file, stored, &wanted));
    }
    return STATUS_OK;
}

Status network_file_load(const char *path, StateView state, const Adaptable *adaptable, bool *head_kept)
{
    TRY(weights_read(path, state, adaptable, head_kept));
    Safetensors file;
    TRY(safetensors_open(path, &file));
    Status status = load_constants(&file, state);
    safetensors_close(&file);
    return status;
}
