/* What `launch predict` writes: boxes/NAME.txt, yolo/labels/NAME.txt and pictures/NAME.png for each image,
 * and at the end results.json. */
#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/png.h"
#include "ipc/control.h"
#include "tasks/detect/trainer/detect.h"
#include "trainer/outputs/outputs.h"

enum { MOST_ID_DIGITS = 18, JSON_DIGITS = 8 };

struct Predictor {
    const TaskContext *context;
    char *boxes_folder;
    char *labels_folder; /* not the plain "labels", where the truth may lie */
    char *pictures_folder;
    FileWriter json;
    int64_t entries;
    json_t *names; /* for outputs_claim_name */
};

/* One image. */
typedef struct {
    const char *path;
    char *name;
    const char *ids;
    const Scene *scene;
    Detections found;
} Result;

static void predictor_free(Predictor *predictor)
{
    free(predictor->boxes_folder);
    free(predictor->labels_folder);
    free(predictor->pictures_folder);
    json_decref(predictor->names);
    free(predictor);
}

static Status begin_labels(const Predictor *predictor)
{
    TRY(folder_make(predictor->labels_folder));
    Text names = {0};
    for (int k = 0; k < predictor->context->dataset->class_count; k++) {
        char *name = text_printable(predictor->context->dataset->classes[k]);
        text_add(&names, "%s\n", name);
        free(name);
    }
    char *path = path_absolute("../classes.txt", predictor->labels_folder);
    Status status = file_write(path, names.data, names.length);
    free(path);
    text_free(&names);
    return status;
}

Status results_open(const TaskContext *context, const char *folder, Predictor **predictor)
{
    Predictor *made = memory_new(1, sizeof *made);
    *made = (Predictor){context, path_join(folder, "boxes"), path_join(folder, "yolo/labels"),
                        path_join(folder, "pictures"), .names = json_object()};
    char *path = path_join(folder, "results.json");
    Status status = folder_make(made->boxes_folder);
    if (status == STATUS_OK)
        status = begin_labels(made);
    if (status == STATUS_OK && context->settings->tasks.detect.boxes.pictures)
        status = folder_make(made->pictures_folder);
    if (status == STATUS_OK)
        status = file_begin(path, &made->json);
    free(path);
    if (status != STATUS_OK)
        predictor_free(made);
    *predictor = status == STATUS_OK ? made : NULL;
    return status;
}

/* Empties `text`. */
static Status save_lines(Text *text, const char *folder, const Result *result)
{
    char *path = string_format("%s/%s.txt", folder, result->name);
    Status status = file_write(path, text->data, text->length);
    free(path);
    text_free(text);
    return status;
}

static Status write_text(const Predictor *predictor, const Result *result)
{
    Text text = {0};
    for (const Detection *found = result->found.items; found < result->found.items + result->found.count;
         found++) {
        for (const char *at = predictor->context->dataset->classes[found->class_number]; *at; at++)
            text_add_bytes(&text, (unsigned char)*at <= ' ' ? "_" : at, 1);
        const Box *box = &found->box;
        text_add(&text, " %.6g %.4f %.4f %.4f %.4f\n", found->score, box->low[0], box->low[1], box->high[0],
                 box->high[1]);
    }
    return save_lines(&text, predictor->boxes_folder, result);
}

/* They have no score, and so only the boxes that are sure enough to be drawn. */
static Status write_labels(const Predictor *predictor, const Result *result)
{
    Text text = {0};
    double width = result->scene->frame[0];
    double height = result->scene->frame[1];
    for (const Detection *found = result->found.items; found < result->found.items + result->found.count;
         found++) {
        const Box *box = &found->box;
        if (found->score >= predictor->context->settings->tasks.detect.boxes.picture_score)
            text_add(&text, "%d %.6f %.6f %.6f %.6f\n", found->class_number,
                     (box->low[0] + box->high[0]) / (2 * width), (box->low[1] + box->high[1]) / (2 * height),
                     (box->high[0] - box->low[0]) / width, (box->high[1] - box->low[1]) / height);
    }
    return save_lines(&text, predictor->labels_folder, result);
}

/* That of a class, or after those the image's. */
static const char *given_id(const Result *result, int place)
{
    const char *id = result->ids;
    while (place-- > 0)
        id += strlen(id) + 1;
    return id;
}

/* As JSON. Without an id from a COCO file, a name such as 000000139 gives the number, as in COCO itself. The
 * caller frees it. */
static char *image_id(const Result *result, int classes)
{
    if (given_id(result, classes)[0])
        return string_copy(given_id(result, classes));
    size_t digits = strspn(result->name, "0123456789");
    bool is_number = digits > 0 && digits <= MOST_ID_DIGITS && !result->name[digits];
    json_t *id = is_number ? json_integer(strtoll(result->name, NULL, 10)) : control_string(result->name);
    char *text = json_dumps(id, JSON_ENCODE_ANY);
    json_decref(id);
    return text;
}

/* The ids are copied as text, since a number among them may have any length. */
static Status append_json(Predictor *predictor, const Result *result)
{
    const Dataset *dataset = predictor->context->dataset;
    char *image = image_id(result, dataset->class_count);
    Text text = {0};
    for (const Detection *found = result->found.items; found < result->found.items + result->found.count;
         found++) {
        const char *category = given_id(result, found->class_number);
        text_add(&text, "%s\n{\"image_id\": %s, \"category_id\": %s", predictor->entries++ > 0 ? "," : "[",
                 image, category);
        if (!category[0])
            text_add(&text, "%d", found->class_number + 1);
        double bbox[4];
        coco_round(found->box, bbox);
        json_t *rest = json_pack("{s[ffff] sf so ss}", "bbox", bbox[0], bbox[1], bbox[2], bbox[3], "score",
                                 found->score, "file_name", control_string(result->path), "category_name",
                                 dataset->classes[found->class_number]);
        char *fields = json_dumps(rest, JSON_EMBED | JSON_REAL_PRECISION(JSON_DIGITS));
        text_add(&text, ", %s}", fields);
        free(fields);
        json_decref(rest);
    }
    Status status = file_append(&predictor->json, text.data, text.length);
    text_free(&text);
    free(image);
    return status;
}

static Status write_picture(const Predictor *predictor, const Result *result, const uint8_t *view)
{
    const TaskContext *context = predictor->context;
    int size[2];
    scene_view_size(result->scene, size);
    Canvas canvas = {.width = size[0], .height = size[1], .stride = (size_t)size[0] * sizeof(Colour)};
    size_t bytes = (size_t)canvas.height * canvas.stride;
    canvas.pixels = memcpy(memory_new(bytes, 1), view, bytes);
    for (int32_t i = result->found.count - 1; i >= 0; i--) {
        Detection found = result->found.items[i];
        if (found.score < context->settings->tasks.detect.boxes.picture_score)
            continue;
        char *name = canvas_class_label(found.class_number, context->dataset->classes[found.class_number]);
        char *label = string_format("%s %.2f", name, found.score);
        scene_draw_box(result->scene, canvas, found.box, found.class_number, label);
        free(label);
        free(name);
    }
    char *path = string_format("%s/%s.png", predictor->pictures_folder, result->name);
    Status status =
        file_is_same(path, result->path)
            ? FAIL(STATUS_BAD_INPUT, "%s would be drawn over; choose another folder with --out", path)
            : png_save((PngPicture){canvas.pixels, canvas.height, canvas.width, sizeof(Colour)}, path);
    free(path);
    free(canvas.pixels);
    return status;
}

static Status write_result(Predictor *predictor, const Result *result, const uint8_t *view)
{
    TRY(write_text(predictor, result));
    TRY(write_labels(predictor, result));
    TRY(append_json(predictor, result));
    return view ? write_picture(predictor, result, view) : STATUS_OK;
}

Status results_add(Predictor *predictor, const Inference *inference)
{
    const Batch *batch = inference->batch;
    const char *paths = batch_data(batch, inference->payload, "path");
    const char *ids = batch_data(batch, inference->payload, "ids");
    const uint8_t *views = batch_data(batch, inference->payload, "view");
    for (int64_t row = 0; row < batch->samples; row++) {
        if (!task_has_sample(inference, row))
            continue;
        Result result = {.path = paths + row * PATH_MAX,
                         .name = outputs_claim_name(predictor->names, paths + row * PATH_MAX),
                         .ids = ids + row * (predictor->context->dataset->class_count + 1) * BOXES_ID_BYTES,
                         .scene = scene_of_row(batch, inference->payload, row),
                         .found = detections_find(predictor->context, inference, row)};
        size_t view_offset = (size_t)row * BOXES_VIEW_SIDE * BOXES_VIEW_SIDE * sizeof(Colour);
        Status status = write_result(predictor, &result, views ? views + view_offset : NULL);
        free(result.found.items);
        free(result.name);
        TRY(status);
    }
    return STATUS_OK;
}

Status results_close(Predictor *predictor, bool abandon)
{
    const char *end = predictor->entries > 0 ? "\n]\n" : "[]\n";
    Status status = file_finish(&predictor->json, abandon ? STATUS_INTERRUPTED
                                                          : file_append(&predictor->json, end, strlen(end)));
    predictor_free(predictor);
    return abandon ? STATUS_OK : status;
}
