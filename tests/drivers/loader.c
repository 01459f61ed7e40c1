/* Shows the Python tests what the loader makes of files.
 *
 *   loader decode FILE                        the upright image, as a PPM
 *   loader index RUN.toml [key=value]...      the classes and samples, as JSON
 *   loader check PNG RUN.toml [...]           the result of the check, as JSON
 *   loader train|val COUNT RUN.toml [...]     that many batches: for each a line of JSON, then its payload
 *   loader measure COUNT RUN.toml [...]       the time and memory of the index and that many batches, as JSON
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/file.h"
#include "ipc/control.h"
#include "loader/check.h"
#include "loader/task.h"
#include "tests/support/loader_rig.h"

static Status print_image(Decoder *decoder, const char *data, size_t bytes)
{
    ImageInfo info;
    Image image;
    TRY(decoder_open(decoder, (const uint8_t *)data, bytes, &info));
    TRY(decoder_read(decoder, 1, rect_whole(info.extent), &image));
    printf("P6 %d %d 255\n", image.width, image.height);
    for (int y = 0; y < image.height; y++)
        fwrite(image_at(image, 0, y), IMAGE_CHANNELS, (size_t)image.width, stdout);
    return STATUS_OK;
}

static Status decode(const char *path)
{
    char *data = NULL;
    size_t bytes = 0;
    TRY(file_read(path, READER_MAX_FILE_BYTES, &data, &bytes));
    Decoder *decoder = decoder_create();
    Status status = print_image(decoder, data, bytes);
    decoder_destroy(decoder);
    free(data);
    return status;
}

static void print_json(json_t *json)
{
    json_dumpf(json, stdout, JSON_COMPACT);
    putchar('\n');
    json_decref(json);
}

/* Each sample is its name and its annotation as integers. */
static json_t *list_samples(const Index *index, Split split)
{
    json_t *samples = json_array();
    for (int64_t i = 0; i < index->sample_counts[split]; i++) {
        const IndexSample *sample = &index->samples[split][i];
        const int32_t *numbers = index_annotation(index, sample);
        json_t *annotation = json_array();
        for (size_t n = 0; n < sample->annotation_bytes / sizeof *numbers; n++)
            json_array_append_new(annotation, json_integer(numbers[n]));
        const char *name = index_name(index, sample->first_file);
        json_array_append_new(samples, json_pack("[oo]", control_string(name), annotation));
    }
    return samples;
}

static Status print_index(const LoaderRig *rig)
{
    const Index *index = &rig->source.index;
    print_json(json_pack("{so ss sI so so}", "classes", dataset_classes_to_json(&index->dataset), "hash",
                         index->dataset.index_hash, "bytes", (json_int_t)index->segment.bytes, "train",
                         list_samples(index, SPLIT_TRAIN), "val", list_samples(index, SPLIT_VAL)));
    return STATUS_OK;
}

static json_t *describe_batch(const Batch *batch)
{
    json_t *tensors = json_object();
    for (const BatchTensor *tensor = batch->tensors; tensor < batch->tensors + batch->tensor_count;
         tensor++) {
        json_t *shape = json_array();
        for (int axis = 0; axis < tensor->shape.rank; axis++)
            json_array_append_new(shape, json_integer(tensor->shape.dims[axis]));
        json_object_set_new(tensors, tensor->name,
                            json_pack("[soI]", dtype_name(tensor->type), shape, (json_int_t)tensor->offset));
    }
    return json_pack("{sI sI so}", "bytes", (json_int_t)batch->bytes, "bad", (json_int_t)batch->bad_samples,
                     "tensors", tensors);
}

static Status print_batches(LoaderRig *rig, Split split, long count)
{
    Ring *ring = &rig->rings[0][split];
    ring_seek(ring, 0);
    for (long i = 0; i < count; i++) {
        RingSlot slot;
        TRY(rig_take(rig, ring, &slot));
        print_json(describe_batch(slot.batch));
        fwrite(slot.payload, 1, slot.batch->bytes, stdout);
        ring_release(ring);
    }
    return STATUS_OK;
}

/* What the process has used so far. Its peak is not getrusage's, which counts the parent that it was forked
 * from. */
static json_t *resources_used(double since)
{
    struct rusage used;
    getrusage(RUSAGE_SELF, &used);
    char *status = NULL;
    if (file_read("/proc/self/status", BUFSIZ, &status, NULL) != STATUS_OK)
        abort();
    json_int_t peak = strtoll(strstr(status, "VmHWM:") + strlen("VmHWM:"), NULL, 10) * 1024;
    json_int_t heap = strtoll(strstr(status, "RssAnon:") + strlen("RssAnon:"), NULL, 10) * 1024;
    free(status);
    return json_pack("{sf sf sI sI sI sI}", "seconds", clock_now() - since, "cpu_seconds",
                     clock_read(CLOCK_PROCESS_CPUTIME_ID), "peak_bytes", peak, "private_bytes", heap,
                     "faults", (json_int_t)used.ru_minflt, "waits", (json_int_t)used.ru_nvcsw);
}

/* A line at the start, one with the index, and one after each epoch and the last batch. */
static Status measure(LoaderRig *rig, long count)
{
    double start = clock_now();
    print_json(resources_used(start));
    TRY(rig_start(rig));
    const Index *index = &rig->source.index;
    json_t *indexed = resources_used(start);
    json_object_update_new(indexed, json_pack("{sI sI}", "index_bytes", (json_int_t)index->segment.bytes,
                                              "samples", (json_int_t)index->dataset.train_samples));
    print_json(indexed);
    Ring *ring = &rig->rings[0][SPLIT_TRAIN];
    ring_seek(ring, 0);
    for (long taken = 1; taken <= count; taken++) {
        RingSlot slot;
        TRY(rig_take(rig, ring, &slot));
        ring_release(ring);
        if (taken == count || taken % batch_epoch_steps(&rig->brief.settings, &index->dataset) == 0)
            print_json(resources_used(start));
    }
    return STATUS_OK;
}

static Status print_check(LoaderRig *rig)
{
    json_t *result = NULL;
    TRY(check_data(&rig->source, &result));
    print_json(result);
    return STATUS_OK;
}

static Status run_rig(LoaderRig *rig, const char *command, const char *argument)
{
    if (strcmp(command, "measure") == 0)
        return measure(rig, strtol(argument, NULL, 10));
    if (strcmp(command, "check") == 0) {
        rig->brief.mode = MODE_CHECK;
        snprintf(rig->brief.output, sizeof rig->brief.output, "%s", argument);
    }
    TRY(rig_start(rig));
    if (rig->brief.mode == MODE_CHECK)
        return print_check(rig);
    if (strcmp(command, "index") == 0)
        return print_index(rig);
    return print_batches(rig, strcmp(command, "val") == 0 ? SPLIT_VAL : SPLIT_TRAIN,
                         strtol(argument, NULL, 10));
}

static Status run(int argc, char **argv)
{
    static Settings settings;
    static LoaderRig rig;
    if (argc == 3 && strcmp(argv[1], "decode") == 0)
        return decode(argv[2]);
    int first = argc > 1 && strcmp(argv[1], "index") == 0 ? 2 : 3;
    if (argc <= first)
        return FAIL(STATUS_BAD_INPUT, "for the usage, see %s", __FILE__);

    SettingsSource source = {argv[first], (const char *const *)argv + first + 1, argc - first - 1, NULL};
    TRY(settings_load(&source, &settings));
    TRY(rig_create(&rig, &settings));
    Status status = run_rig(&rig, argv[1], argv[2]);
    rig_destroy(&rig);
    return status;
}

int main(int argc, char **argv)
{
    Status status = run(argc, argv);
    if (status != STATUS_OK)
        fprintf(stderr, "%s\n", error_message());
    return error_exit_code(status);
}
