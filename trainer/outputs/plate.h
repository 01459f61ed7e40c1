/* The pictures of one sample in a report, side by side. Their captions and boxes stay apart from the pixels,
 * so that names remain text. */
#ifndef TRAINER_OUTPUTS_PLATE_H
#define TRAINER_OUTPUTS_PLATE_H

#include "base/canvas.h"
#include "base/text.h"
#include "trainer/task.h"

typedef struct {
    /* [{caption, file (control_bytes of a PNG or JPEG), marks: [{box, label?, fault}]}] */
    json_t *pictures;
} Plate;

/* A box on a picture. */
typedef struct {
    double box[4];     /* left, top, right and bottom, as fractions of the picture */
    const char *label; /* may be NULL */
    bool fault;
} Mark;

/* A row of the batch's "image". */
Canvas plate_input(const Inference *inference, int64_t row);

/* Black, in these proportions, and no larger than a report shows. The caller frees the pixels. */
Canvas plate_blank(int width, int height);

/* Stretches `source` over the canvas. Each pixel is the mean of those that it covers. */
void plate_fill(Canvas source, Canvas canvas);

/* Adds it no larger than a report shows, and with some loss unless it is tiny. */
void plate_add(Plate *plate, const char *caption, Canvas picture);

/* Adds a PNG as it is. */
void plate_add_file(Plate *plate, const char *caption, const void *file, size_t bytes);

/* On the latest picture. */
void plate_mark(Plate *plate, const Mark *mark);

/* A Verdict's `draw` for a subject that is a Canvas. */
void plate_draw_canvas(const void *canvas, Plate *plate);

#endif
