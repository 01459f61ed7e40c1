/* A note is the size of a PNG, that PNG, and a path with its NUL. */
#include "tasks/contrast/trainer/sketches.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/png.h"
#include "trainer/outputs/assessment.h"
#include "trainer/outputs/outputs.h"

static void append(Records *notes, const void *data, size_t bytes)
{
    if (bytes > 0)
        memcpy(records_append(notes, bytes), data, bytes);
}

void sketches_keep(const TaskContext *context, const Inference *inference, Assessment *assessment)
{
    (void)context;
    Records *notes = assessment_notes(assessment);
    for (int64_t row = 0; row < inference->batch->samples; row++) {
        if (!task_has_sample(inference, row))
            continue;
        Canvas sketch = plate_input(inference, row);
        Text png = {0};
        png_encode((PngPicture){sketch.pixels, sketch.height, sketch.width, RGB}, &png);
        append(notes, &png.length, sizeof png.length);
        append(notes, png.data, png.length);
        append(notes, task_path(inference, row), strlen(task_path(inference, row)) + 1);
        text_free(&png);
    }
}

Sketch *sketches_list(Assessment *assessment)
{
    const Records *notes = assessment_notes(assessment);
    Sketch *sketches = NULL;
    size_t capacity = 0;
    for (size_t at = 0, count = 0; at < notes->bytes; count++) {
        sketches = memory_grow(sketches, &capacity, count + 1, sizeof *sketches);
        Sketch *sketch = &sketches[count];
        memcpy(&sketch->bytes, notes->data + at, sizeof sketch->bytes);
        sketch->png = notes->data + at + sizeof sketch->bytes;
        sketch->path = (const char *)sketch->png + sketch->bytes;
        at += sizeof sketch->bytes + sketch->bytes + strlen(sketch->path) + 1;
    }
    return sketches;
}

void sketches_draw(const void *pair, Plate *plate)
{
    const Sketch *cloud = ((const SketchPair *)pair)->cloud;
    const Sketch *rival = ((const SketchPair *)pair)->rival;
    char *caption = string_format("nearest other: %s", path_name(rival->path));
    plate_add_file(plate, "cloud", cloud->png, cloud->bytes);
    plate_add_file(plate, caption, rival->png, rival->bytes);
    free(caption);
}
