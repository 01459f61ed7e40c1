/* A model's weights alone: taking them from other people's files, and handing them out. */
#include "base/weights.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/checkpoint_private.h"
#include "base/dialects.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/positions.h"
#include "base/settings.h"

enum { LISTED_MISMATCHES = 12, MOST_POSITIONS = 1 << 16 };

/* In the metadata of an export whose images are not square: their height and width. */
#define EXPORT_SIZE "size"

/* What a checkpoint, DistributedDataParallel and torch.compile put before a parameter's name. */
static const char *const PREFIXES[] = {"",           CHECKPOINT_MODEL_PREFIX, "module.",
                                       "_orig_mod.", "module._orig_mod.",     "_orig_mod.module."};

/* How the names in a backbone's classifier start. */
static const char *const CLASSIFIERS[] = {"fc.", "head.", "heads.", "classifier.", "conv_head.", "fc_norm."};

typedef struct {
    Safetensors file;
    StateView state;
    const Adaptable *adaptable;
    const Dialect *dialect;
    const char *prefix;
    bool *used; /* by stored tensor */
    bool head_kept;
    bool backbone_only; /* the model has an addition, and the file none of it */
    Text mismatches;
    int mismatch_count;
} Loading;

/* A tensor's name in PyTorch, or NULL if it is not part of the model, or not one that the file is to give. */
static const char *model_name(const Loading *loading, size_t index)
{
    const char *name = text_after(loading->state.tensors[index].name, CHECKPOINT_MODEL_PREFIX);
    return name && loading->backbone_only && adaptable_in_addition(loading->adaptable, name) ? NULL : name;
}

static bool is_within(const char *name, const char *module)
{
    const char *rest = module[0] ? text_after(name, module) : NULL;
    return rest && (rest[0] == '.' || rest[0] == '\0');
}

bool adaptable_in_head(const Adaptable *adaptable, const char *name)
{
    for (int i = 0; i < adaptable->head_count; i++)
        if (is_within(name, adaptable->heads[i]))
            return true;
    return false;
}

bool adaptable_in_addition(const Adaptable *adaptable, const char *name)
{
    return is_within(name, adaptable->addition);
}

static bool in_head(const Loading *loading, const char *name)
{
    return adaptable_in_head(loading->adaptable, name);
}

/* Older files lack it, and with a fixed momentum it changes nothing. */
static bool is_batch_counter(const char *name)
{
    return strcmp(path_extension(name), ".num_batches_tracked") == 0;
}

/* The stored tensors that make one of the model's, when they are joined along their first axis. */
typedef struct {
    const StoredTensor *items[DIALECT_MAX_PARTS];
    int count;   /* 0 if any is missing, or they differ */
    Shape shape; /* of them all */
} Parts;

/* What the file has before a name: a classifier of transformers keeps its head apart from its body. */
static const char *prefix_of(const Loading *loading, const char *name)
{
    return loading->prefix == loading->dialect->body && in_head(loading, name) ? "" : loading->prefix;
}

static bool follows(const StoredTensor *first, const StoredTensor *part)
{
    return part->type == first->type && part->shape.rank > 0 && shape_equal(part->shape, first->shape);
}

static Parts find_parts(const Loading *loading, const char *name)
{
    StoredNames names = dialect_translate(loading->dialect, name);
    Parts parts = {0};
    for (; parts.count < names.count; parts.count++) {
        char *key = string_format("%s%s", prefix_of(loading, name), names.items[parts.count]);
        const StoredTensor *part = parts.items[parts.count] = safetensors_find(&loading->file, key);
        free(key);
        if (!part || (parts.count > 0 && !follows(parts.items[0], part)))
            return (Parts){0};
        parts.shape = part->shape;
    }
    return __builtin_mul_overflow(parts.shape.dims[0], parts.count, &parts.shape.dims[0]) ? (Parts){0}
                                                                                          : parts;
}

static size_t count_found(const Loading *loading)
{
    size_t found = 0;
    for (size_t i = 0; i < loading->state.tensor_count; i++)
        found += model_name(loading, i) && find_parts(loading, model_name(loading, i)).count > 0;
    return found;
}

/* The dialect and the prefix under which the file has most of the model. */
static void choose_names(Loading *loading)
{
    loading->dialect = dialect_at(0);
    loading->prefix = checkpoint_claimed_by(&loading->file) ? CHECKPOINT_MODEL_PREFIX : "";
    size_t most = 0;
    Loading trial = *loading;
    for (size_t d = 0; (trial.dialect = dialect_at(d)); d++) {
        for (size_t p = 0; p <= COUNT_OF(PREFIXES); p++) {
            trial.prefix = p < COUNT_OF(PREFIXES) ? PREFIXES[p] : trial.dialect->body;
            size_t found = trial.prefix ? count_found(&trial) : 0;
            if (found > most) {
                most = found;
                *loading = trial;
            }
        }
    }
}

static bool lacks_addition(const Loading *loading)
{
    for (size_t i = 0; i < loading->state.tensor_count; i++) {
        const char *name = model_name(loading, i);
        if (name && adaptable_in_addition(loading->adaptable, name) && find_parts(loading, name).count > 0)
            return false;
    }
    return loading->adaptable->addition[0] != '\0';
}

/* data.size of the run that a checkpoint or an export comes from. Zeros if the file does not say. */
static void find_image_size(const Safetensors *file, json_int_t size[2])
{
    const char *toml = safetensors_metadata(file, CHECKPOINT_SETTINGS);
    const char *stated = safetensors_metadata(file, EXPORT_SIZE);
    Settings *settings = memory_new(1, sizeof *settings);
    json_t *list = stated ? json_loads(stated, 0, NULL) : NULL;
    bool has_settings = toml && settings_parse(toml, file->path, settings) == STATUS_OK;
    for (size_t axis = 0; axis < 2; axis++)
        size[axis] =
            has_settings ? settings->data.size[axis] : json_integer_value(json_array_get(list, axis));
    json_decref(list);
    free(settings);
}

/* If these are the model's positions: the grid that they are for, with no rows. It is that of the file's run,
 * or else a square. Zeros if it is the model's own, or cannot be told. */
static PositionTable other_grid(const Loading *loading, const char *name, Shape stored, Shape wanted)
{
    const Adaptable *model = loading->adaptable;
    if (strcmp(name, model->positions) != 0 || stored.rank != 3 || stored.dims[1] > MOST_POSITIONS)
        return (PositionTable){0};
    json_int_t size[2];
    find_image_size(&loading->file, size);
    PositionTable grid = {.height = size[0] / model->patch, .width = size[1] / model->patch};
    if (grid.height < 1 || grid.width < 1 || grid.height > MOST_POSITIONS || grid.width > MOST_POSITIONS)
        grid.height = grid.width = lround(sqrt((double)stored.dims[1]));
    bool is_own = grid.height == model->grid_height && grid.width == model->grid_width;
    bool fits =
        grid.height > 0 && shape_equal(stored, SHAPE(1, 1 + grid.height * grid.width, wanted.dims[2]));
    return fits && !is_own ? grid : (PositionTable){0};
}

/* Starts a line of the list; false once it is long enough. */
static bool list_mismatch(Loading *loading, const char *name)
{
    if (++loading->mismatch_count > LISTED_MISMATCHES)
        return false;
    char *printable = text_printable(name);
    text_add(&loading->mismatches, "\n  %.200s: ", printable);
    free(printable);
    return true;
}

static void compare_tensor(Loading *loading, const char *name, const StateTensor *wanted)
{
    Parts parts = find_parts(loading, name);
    const StoredTensor *stored = parts.items[0];
    for (int i = 0; i < parts.count; i++)
        loading->used[parts.items[i] - loading->file.tensors] = true;
    bool same_shape = stored && (shape_equal(wanted->shape, parts.shape) ||
                                 other_grid(loading, name, parts.shape, wanted->shape).height > 0);
    if (is_batch_counter(name) ||
        (same_shape && (stored->type->is_float || stored->type->dtype == wanted->type)))
        return;
    if (in_head(loading, name) && !same_shape) {
        loading->head_kept = true;
        return;
    }
    if (!list_mismatch(loading, name))
        return;
    Text *line = &loading->mismatches;
    if (!stored) {
        text_add(line, "missing from the file");
    } else if (same_shape) {
        text_add(line, "%s in the file, which is not a float type", stored->type->name);
    } else {
        checkpoint_describe_shape(parts.shape, line);
        text_add(line, " in the file, ");
        checkpoint_describe_shape(wanted->shape, line);
        text_add(line, " in the model");
    }
}

/* Whether a stored tensor that the model has not taken is one that it need not have. */
static bool may_be_left(const Loading *loading, const char *name)
{
    for (const char *const *spare = loading->dialect->spare; spare && *spare; spare++)
        if (text_after(name, *spare))
            return true;
    bool of_head = false;
    for (size_t i = 0; loading->backbone_only && i < COUNT_OF(CLASSIFIERS); i++)
        of_head |= text_after(name, CLASSIFIERS[i]) != NULL;
    for (int i = 0; i < loading->adaptable->head_count; i++) {
        char *head = string_format("%s.", loading->adaptable->heads[i]);
        of_head |= text_after(name, dialect_translate(loading->dialect, head).items[0]) != NULL;
        free(head);
    }
    return of_head || is_batch_counter(name) || text_after(name, CHECKPOINT_CONSTANT_PREFIX) ||
           json_object_get(loading->adaptable->aliases, name);
}

/* Tensors to spare count too: every tensor of a resnet18 is also in a resnet34. */
static Status compare(Loading *loading)
{
    for (size_t i = 0; i < loading->state.tensor_count; i++) {
        if (model_name(loading, i))
            compare_tensor(loading, model_name(loading, i), &loading->state.tensors[i]);
    }
    for (size_t i = 0; i < loading->file.count; i++) {
        const char *name = text_after(loading->file.tensors[i].name, loading->prefix);
        if (name && !loading->used[i] && !may_be_left(loading, name) && list_mismatch(loading, name))
            text_add(&loading->mismatches, "not in the model");
    }
    if (loading->mismatch_count > LISTED_MISMATCHES)
        text_add(&loading->mismatches, "\n  and %d more", loading->mismatch_count - LISTED_MISMATCHES);
    if (loading->mismatch_count > 0)
        return FAIL(STATUS_BAD_INPUT,
                    "the weights in %s do not fit the model; set %s to what they are for:%s",
                    loading->file.path,
                    loading->adaptable->addition[0] ? "model.backbone and model.width"
                                                    : "model.arch or model.network",
                    loading->mismatches.data);
    return STATUS_OK;
}

static bool is_finite(const HostTensor *tensor)
{
    const float *values = tensor->data;
    bool finite = true;
    for (int64_t i = 0, count = tensor->type == DTYPE_F32 ? shape_count(tensor->shape) : 0; i < count; i++)
        finite &= isfinite(values[i]) != 0;
    return finite;
}

static Status read_positions(const Loading *loading, const StoredTensor *stored, PositionTable grid,
                             const HostTensor *target)
{
    HostTensor table = {target->name, DTYPE_F32, stored->shape,
                        .data = malloc((size_t)shape_count(stored->shape) * sizeof(float))};
    if (!table.data)
        return FAIL_ERRNO(ENOMEM, "cannot read %s", loading->file.path);
    Status status = safetensors_read(&loading->file, stored, &table);
    PositionTable fitted = {target->data, loading->adaptable->grid_height, loading->adaptable->grid_width};
    grid.rows = table.data;
    if (status == STATUS_OK)
        positions_resize(grid, fitted, target->shape.dims[2], !loading->dialect->sharp_positions);
    free(table.data);
    return status;
}

static Status read_tensor(const Loading *loading, const char *name, HostTensor target)
{
    Parts parts = find_parts(loading, name);
    PositionTable grid = other_grid(loading, name, parts.shape, target.shape);
    if (parts.count == 1 && grid.height > 0)
        return read_positions(loading, parts.items[0], grid, &target);
    if (!shape_equal(target.shape, parts.shape))
        return STATUS_OK; /* a batch counter */
    for (int i = 0; i < parts.count; i++) {
        target.shape = parts.items[i]->shape;
        TRY(safetensors_read(&loading->file, parts.items[i], &target));
        target.data = (char *)target.data + (size_t)shape_count(target.shape) * dtype_bytes(target.type);
    }
    return STATUS_OK;
}

static Status load(Loading *loading)
{
    if (checkpoint_claimed_by(&loading->file))
        TRY(safetensors_verify(&loading->file));
    choose_names(loading);
    loading->head_kept = loading->backbone_only = lacks_addition(loading);
    loading->used = memory_new(loading->file.count + 1, sizeof *loading->used);
    TRY(compare(loading));
    for (size_t i = 0; i < loading->state.tensor_count; i++) {
        const char *name = model_name(loading, i);
        if (!name || (loading->head_kept && in_head(loading, name)))
            continue;
        HostTensor target = checkpoint_host_tensor(loading->state, i);
        TRY(read_tensor(loading, name, target));
        if (!is_finite(&target))
            return FAIL(STATUS_BAD_INPUT, "%s has NaN or infinite values in \"%s\"; use other weights",
                        loading->file.path, name);
    }
    return STATUS_OK;
}

/* Says what a file that is not safetensors is instead, going by its first bytes. */
static Status explain_unreadable(const char *path)
{
    char start[16] = {0};
    int descriptor = -1;
    TRY(file_open(path, &descriptor));
    ssize_t got = pread(descriptor, start, sizeof start - 1, 0);
    close(descriptor);
    bool header_follows = got > 0 && start[sizeof(uint64_t)] == '{';
    bool pickle = start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
    if (!header_follows && (pickle || text_after(start, "PK\3\4")))
        return FAIL(
            STATUS_BAD_INPUT,
            "%s is a PyTorch pickle, which Millrace never opens because a pickle can run code. If you "
            "trust it, convert it where PyTorch is installed, and name the new file in model.weights:\n"
            "  python -c \"import sys, torch, safetensors.torch as s; "
            "w = torch.load(sys.argv[1], 'cpu', weights_only=True); "
            "w = w.get('state_dict', w.get('model', w)); "
            "s.save_file({k: v.detach().contiguous().clone() for k, v in w.items()}, sys.argv[2])\" "
            "'%s' weights.safetensors",
            path, path);
    if (text_after(start, "version https:"))
        return FAIL(STATUS_BAD_INPUT, "%s is a Git LFS pointer; fetch the weights with `git lfs pull`", path);
    if (!header_follows)
        return FAIL(STATUS_BAD_INPUT, "%s is not a safetensors file; download the model's .safetensors file",
                    path);
    return STATUS_DAMAGED;
}

Status weights_read(const char *path, StateView state, const Adaptable *adaptable, bool *head_kept)
{
    Loading loading = {.state = state, .adaptable = adaptable};
    Status status = safetensors_open(path, &loading.file);
    if (status == STATUS_OK)
        status = load(&loading);
    else if (status == STATUS_DAMAGED)
        status = explain_unreadable(path);
    *head_kept = loading.head_kept;
    safetensors_close(&loading.file);
    free(loading.used);
    text_free(&loading.mismatches);
    if (status == STATUS_DAMAGED)
        return FAIL(STATUS_BAD_INPUT, "%s; copy or download it again", error_message());
    return status;
}

static Status read_as(const Safetensors *file, const StoredTensor *stored, const char *name,
                      HostTensor *tensor)
{
    if (!stored || stored->type->dtype == DTYPE_NONE || stored->shape.rank < 0)
        return FAIL(STATUS_BAD_INPUT, "%s has a tensor that cannot be exported", file->path);
    *tensor = (HostTensor){name, stored->type->dtype, stored->shape, .data = malloc(stored->bytes + 1)};
    if (!tensor->data)
        return FAIL_ERRNO(ENOMEM, "cannot read %s", file->path);
    return safetensors_read(file, stored, tensor);
}

/* A module that shares a tensor wants it under each of its names. */
static Status read_model(const Safetensors *file, json_t *aliases, HostTensor *tensors, size_t *count)
{
    for (const StoredTensor *stored = file->tensors; stored < file->tensors + file->count; stored++) {
        const char *name = text_after(stored->name, CHECKPOINT_MODEL_PREFIX);
        if (name)
            TRY(read_as(file, stored, name, &tensors[(*count)++]));
    }
    const char *alias = NULL;
    json_t *first_name = NULL;
    json_object_foreach (aliases, alias, first_name) {
        char *key = string_format(CHECKPOINT_MODEL_PREFIX "%s",
                                  json_is_string(first_name) ? json_string_value(first_name) : "");
        const StoredTensor *stored = safetensors_find(file, key);
        free(key);
        TRY(read_as(file, stored, alias, &tensors[(*count)++]));
    }
    return STATUS_OK;
}

Status weights_export(const Checkpoint *checkpoint, const char *path)
{
    json_t *network = json_loads(checkpoint_metadata(checkpoint, CHECKPOINT_NETWORK), 0, NULL);
    json_t *aliases = json_object_get(network, "aliases");
    HostTensor *tensors = memory_new(checkpoint->file.count + json_object_size(aliases), sizeof *tensors);
    /* "pt" is what Hugging Face's loaders look for. The settings stay behind: they hold the user's paths. */
    json_t *metadata = json_pack("{ss ss* ss*}", "format", "pt", CHECKPOINT_STEP,
                                 checkpoint_metadata(checkpoint, CHECKPOINT_STEP), CHECKPOINT_CLASSES,
                                 checkpoint_metadata(checkpoint, CHECKPOINT_CLASSES));
    json_int_t size[2];
    find_image_size(&checkpoint->file, size);
    if (size[0] != size[1])
        json_object_set_new(metadata, EXPORT_SIZE, json_sprintf("[%lld, %lld]", size[0], size[1]));
    SafetensorsContents contents = {.tensors = tensors, .metadata = metadata};
    Status status = read_model(&checkpoint->file, aliases, tensors, &contents.count);
    if (status == STATUS_OK)
        status = safetensors_write(path, &contents);
    for (size_t i = 0; i < contents.count; i++)
        free(tensors[i].data);
    free(tensors);
    json_decref(metadata);
    json_decref(network);
    return status;
}
