/* Puts an ONNX file together: the network, the task's outputs, the metadata and the weights. */
#include "trainer/onnx/export.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/network_file.h"
#include "base/path.h"
#include "ipc/control.h"
#include "trainer/onnx/translation.h"

/* ---- Metadata ---- */

static void note_numbers(OnnxGraph *graph, const char *key, const double *numbers, size_t count)
{
    Text list = {0};
    for (size_t i = 0; i < count; i++)
        text_add(&list, "%s%s", i ? ", " : "", text_exact(numbers[i]).text);
    onnx_note(graph, key, "[%s]", list.data);
    text_free(&list);
}

/* The other settings stay behind: they hold the user's paths. */
static void note_run(OnnxGraph *graph, const Settings *settings, const Checkpoint *checkpoint)
{
    static const char *const backgrounds[] = {[BACKGROUND_AUTO] = "none",
                                              [BACKGROUND_NONE] = "none",
                                              [BACKGROUND_BLACK] = "black",
                                              [BACKGROUND_GREY] = "grey",
                                              [BACKGROUND_WHITE] = "white"};
    const DataSettings *data = &settings->data;
    const char *classes = checkpoint_metadata(checkpoint, CHECKPOINT_CLASSES);
    onnx_note(graph, "task", "%s", settings_task_name(settings->run.task));
    onnx_note(graph, "step", "%" PRId64, checkpoint_step(checkpoint));
    onnx_note(graph, "classes", "%s", classes ? classes : "[]");
    onnx_note(graph, "size", "[%" PRId64 ", %" PRId64 "]", data->size[0], data->size[1]);
    onnx_note(graph, "filter", data->interpolation == RESIZE_BICUBIC ? "bicubic" : "bilinear");
    onnx_note(graph, "background", "%s", backgrounds[data->background]);
    if (data->pixel_range[0] != 0 || data->pixel_range[1] != 0)
        note_numbers(graph, "pixel_range", data->pixel_range, COUNT_OF(data->pixel_range));
    note_numbers(graph, "mean", data->mean, COUNT_OF(data->mean));
    note_numbers(graph, "std", data->std, COUNT_OF(data->std));
}

void onnx_finish_classifier(const TaskContext *context, OnnxGraph *graph, const OnnxResult *results)
{
    BatchSize cover = batch_cover_size(&context->settings->data);
    onnx_note(graph, "fit", "crop");
    onnx_note(graph, "cover", "[%" PRId64 ", %" PRId64 "]", cover.height, cover.width);
    onnx_output(graph, "logits", results[0].wire, ONNX_FLOAT, results[0].shape);
}

/* ---- The file ---- */

static Status read_weights(const Checkpoint *checkpoint, const Variables *variables, void *block)
{
    StateTensor *tensors = memory_new(variables->count, sizeof *tensors);
    for (size_t i = 0; i < variables->count; i++) {
        tensors[i] = variables->items[i]->tensor;
        tensors[i].channels_last = false;
    }
    Status status = checkpoint_read(checkpoint, (StateView){tensors, variables->count, block});
    free(tensors);
    return status;
}

static Status write_model(Translation *translation, void *weights, const Checkpoint *checkpoint,
                          const char *path)
{
    const NetworkSource *source = &translation->network->source;
    OnnxGraph *graph = translation->graph;
    TRY(translation_run(translation, weights));
    note_run(graph, source->context.settings, checkpoint);
    source->task->finish_onnx(&source->context, graph, translation->results);
    if (onnx_bytes(graph) > ONNX_MAX_BYTES)
        return FAIL(STATUS_BAD_INPUT,
                    "the model takes %s, and an ONNX file holds at most %s; export its weights to a "
                    ".safetensors file",
                    text_size(onnx_bytes(graph)).text, text_size(ONNX_MAX_BYTES).text);
    TRY(read_weights(checkpoint, source->variables, weights));

    char *folder = path_folder(path);
    Status status = folder_make(folder);
    free(folder);
    return status == STATUS_OK ? onnx_write(graph, path) : status;
}

Status onnx_export(const Task *task, const TaskContext *context, const Checkpoint *checkpoint,
                   const char *path)
{
    Variables variables = {0};
    OnnxGraph *graph = onnx_create(settings_task_name(context->settings->run.task));
    Translation translation;
    Status status = translation_open(&translation, &(NetworkSource){&variables, task, *context}, graph);
    if (status == STATUS_OK) {
        variables_arrange(&variables);
        size_t bytes = variables.sections[ROLE_COUNT];
        void *weights = malloc(bytes + 1);
        status = weights ? write_model(&translation, weights, checkpoint, path)
                         : FAIL(STATUS_FAILED, "there is no memory for %s of weights", text_size(bytes).text);
        free(weights);
    }
    translation_close(&translation);
    onnx_destroy(graph);
    variables_free(&variables);
    return status;
}

/* ---- The command ---- */

enum { WORD_CHECKPOINT = 2, WORD_FILE, WORD_OVERRIDES };

static Status refuse_task(const Checkpoint *checkpoint, TaskKind refused)
{
    error_set("%s is of the %s task, whose weights go to a .safetensors file; ONNX is for",
              checkpoint_path(checkpoint), settings_task_name(refused));
    int named = 0;
    for (TaskKind kind = 0; kind < TASK_COUNT; kind++)
        if (task_find(kind)->finish_onnx)
            error_set("%s%s %s", error_message(), named++ ? "," : "", settings_task_name(kind));
    return STATUS_BAD_INPUT;
}

static Status export_checkpoint(const Checkpoint *checkpoint, int argc, char **argv)
{
    const char *text = checkpoint_metadata(checkpoint, CHECKPOINT_SETTINGS);
    if (!text)
        return FAIL(STATUS_BAD_INPUT, "%s holds no settings", checkpoint_path(checkpoint));
    Settings settings;
    TRY(settings_parse(text, checkpoint_path(checkpoint), &settings));
    TRY(settings_override(&settings, (const char *const *)argv + WORD_OVERRIDES, argc - WORD_OVERRIDES));
    const Task *task = task_find(settings.run.task);
    if (!task->finish_onnx)
        return refuse_task(checkpoint, settings.run.task);

    json_t *classes = json_loads(checkpoint_metadata(checkpoint, CHECKPOINT_CLASSES), 0, NULL);
    Dataset dataset = {.unlabelled = true};
    dataset.classes = control_strings(classes, &dataset.class_count);
    json_decref(classes);
    Status status = dataset.class_count == 0
                        ? FAIL(STATUS_BAD_INPUT, "%s names no classes", checkpoint_path(checkpoint))
                        : STATUS_OK;
    json_t *network = NULL;
    if (status == STATUS_OK && settings_network_file(&settings)[0])
        status = network_file_describe(checkpoint_path(checkpoint), &network);
    if (status == STATUS_OK)
        status = onnx_export(task, &(TaskContext){&settings, &dataset, .ranks = 1, .network = network},
                             checkpoint, argv[WORD_FILE]);
    json_decref(network);
    dataset_free(&dataset);
    return status;
}

int onnx_main(int argc, char **argv)
{
    signal(SIGXFSZ, SIG_IGN); /* so that the write fails, and its remains are removed */
    Checkpoint *checkpoint = NULL;
    Status status = argc < WORD_OVERRIDES ? FAIL(STATUS_BAD_INPUT, "this is for `launch export` to run")
                                          : checkpoint_open(argv[WORD_CHECKPOINT], &checkpoint);
    if (status == STATUS_OK) {
        status = export_checkpoint(checkpoint, argc, argv);
        checkpoint_close(checkpoint);
    }
    if (status != STATUS_OK)
        fputs(error_message(), stderr);
    return error_exit_code(status);
}
