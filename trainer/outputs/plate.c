/* Shrinking and encoding a report's pictures. */
#include "trainer/outputs/plate.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/png.h"
#include "ipc/control.h"
#include "trainer/outputs/jpeg_writer.h"

enum { MOST_SIDE = 384, MOST_EXACT_PIXELS = 80 * 80, QUALITY = 88 };

Canvas plate_input(const Inference *inference, int64_t row)
{
    const int64_t *dims = batch_find(inference->batch, "image")->shape.dims;
    uint8_t *images = batch_data(inference->batch, inference->payload, "image");
    return (Canvas){images + row * dims[1] * dims[2] * RGB, (int)dims[2], (int)dims[1],
                    (size_t)dims[2] * RGB};
}

Canvas plate_blank(int width, int height)
{
    double zoom = fmin(1, (double)MOST_SIDE / MAX(width, height));
    Canvas canvas = {.width = (int)fmax(1, round(zoom * width)),
                     .height = (int)fmax(1, round(zoom * height))};
    canvas.stride = (size_t)canvas.width * RGB;
    canvas.pixels = memory_new((size_t)canvas.height, canvas.stride);
    return canvas;
}

/* Of `side` pixels, those under one of `places`: at least one. */
static Span covered(int place, int places, int side)
{
    int64_t first = (int64_t)place * side / places;
    return (Span){first, MAX(1, (int64_t)(place + 1) * side / places - first)};
}

static void average(Canvas source, Span columns, Span rows, uint8_t mean[RGB])
{
    int64_t sums[RGB] = {0};
    for (int64_t y = rows.first; y < rows.first + rows.count; y++)
        for (int64_t i = 0; i < columns.count * RGB; i++)
            sums[i % RGB] += canvas_at(source, (int)columns.first, (int)y)[i];
    for (int channel = 0; channel < RGB; channel++)
        mean[channel] = (uint8_t)(sums[channel] / (rows.count * columns.count));
}

void plate_fill(Canvas source, Canvas canvas)
{
    for (int y = 0; y < canvas.height; y++)
        for (int x = 0; x < canvas.width; x++)
            average(source, covered(x, canvas.width, source.width), covered(y, canvas.height, source.height),
                    canvas_at(canvas, x, y));
}

void plate_add_file(Plate *plate, const char *caption, const void *file, size_t bytes)
{
    json_array_append_new(plate->pictures, json_pack("{so so s[]}", "caption", control_string(caption),
                                                     "file", control_bytes(file, bytes), "marks"));
}

/* Either encoder fails only for want of memory, and the report then has an empty picture. */
void plate_add(Plate *plate, const char *caption, Canvas picture)
{
    Canvas shown = plate_blank(picture.width, picture.height);
    plate_fill(picture, shown);
    Text file = {0};
    if (shown.width * shown.height <= MOST_EXACT_PIXELS)
        png_encode((PngPicture){shown.pixels, shown.height, shown.width, RGB}, &file);
    else
        jpeg_writer_encode(shown, QUALITY, &file);
    plate_add_file(plate, caption, file.data, file.length);
    text_free(&file);
    free(shown.pixels);
}

void plate_mark(Plate *plate, const Mark *mark)
{
    const json_t *latest = json_array_get(plate->pictures, json_array_size(plate->pictures) - 1);
    json_array_append_new(json_object_get(latest, "marks"),
                          json_pack("{s[ffff] so* sb}", "box", mark->box[0], mark->box[1], mark->box[2],
                                    mark->box[3], "label", mark->label ? control_string(mark->label) : NULL,
                                    "fault", mark->fault));
}

void plate_draw_canvas(const void *canvas, Plate *plate)
{
    plate_add(plate, "", *(const Canvas *)canvas);
}
