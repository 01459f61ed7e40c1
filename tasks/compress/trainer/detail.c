/* Finds the square with the greatest error, and draws it without any loss of its own. */
#include "tasks/compress/trainer/detail.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/png.h"

enum { DETAIL_SIDE = 128 };

static Canvas part_of(Photo photo, Outline part)
{
    return (Canvas){canvas_at(photo_canvas(photo), part.left, part.top), part.right + 1 - part.left,
                    part.bottom + 1 - part.top, photo_canvas(photo).stride};
}

static int64_t error_within(const Reconstruction *pair, Outline part)
{
    Canvas original = part_of(pair->original, part);
    Canvas decoded = part_of(pair->decoded, part);
    int64_t sum = 0;
    for (int y = 0; y < original.height; y++) {
        for (int i = 0; i < original.width * RGB; i++) {
            int error = canvas_at(original, 0, y)[i] - canvas_at(decoded, 0, y)[i];
            sum += error * error;
        }
    }
    return sum;
}

static Outline worst_part(const Reconstruction *pair)
{
    int width = MIN(DETAIL_SIDE, pair->original.width);
    int height = MIN(DETAIL_SIDE, pair->original.height);
    Outline worst = {0};
    int64_t most = -1;
    for (int top = 0; top + height <= pair->original.height; top += height) {
        for (int left = 0; left + width <= pair->original.width; left += width) {
            Outline part = {left, top, left + width - 1, top + height - 1};
            int64_t error = error_within(pair, part);
            worst = error > most ? part : worst;
            most = MAX(most, error);
        }
    }
    return worst;
}

static void add_exactly(Plate *plate, const char *caption, Canvas part)
{
    Canvas dense = plate_blank(part.width, part.height);
    plate_fill(part, dense);
    Text file = {0};
    png_encode((PngPicture){dense.pixels, dense.height, dense.width, RGB}, &file);
    plate_add_file(plate, caption, file.data, file.length);
    text_free(&file);
    free(dense.pixels);
}

void detail_draw(const void *reconstruction, Plate *plate)
{
    const Reconstruction *pair = reconstruction;
    Outline part = worst_part(pair);
    double width = pair->original.width;
    double height = pair->original.height;
    plate_add(plate, "its worst part", photo_canvas(pair->original));
    plate_mark(plate, &(Mark){{part.left / width, part.top / height, (part.right + 1) / width,
                               (part.bottom + 1) / height},
                              .fault = true});
    add_exactly(plate, "original", part_of(pair->original, part));
    add_exactly(plate, "decoded", part_of(pair->decoded, part));
}
