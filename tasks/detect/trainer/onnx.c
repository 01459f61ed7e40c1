/* What decode.c does, in ONNX's operators and for a whole batch at once.
 *
 * Shapes cannot depend on what is found, so each image keeps a place for every candidate, and a box that is
 * dropped gets a negative score. Boxes are clipped to the input, as nothing here knows of a letterbox's
 * padding. */
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "tasks/detect/trainer/detect.h"
#include "trainer/onnx/export.h"

enum { DROPPED = -1, CORNERS = 4 };

typedef struct {
    OnnxGraph *graph;
    const Settings *settings;
    int64_t rows;
    int64_t columns;
    int64_t classes;
    bool takes_peaks; /* as in Detector */
    int64_t peaks;    /* the candidates of one stack */
    int64_t places;   /* of all */
    int64_t kept;
} Decoder;

/* Each of [N, places], and the corners with a last axis of x and y. */
typedef struct {
    Wire low;
    Wire high;
    Wire scores;
    Wire labels;
} Found;

/* ---- Phrases ---- */

/* Of the last axis. */
static Wire part(OnnxGraph *graph, Wire x, int64_t first, int64_t count)
{
    return ONNX(graph, "Slice",
                {x, onnx_list(graph, SHAPE(first)), onnx_list(graph, SHAPE(first + count)),
                 onnx_list(graph, SHAPE(-1))});
}

static Wire with_axis(OnnxGraph *graph, Wire x, int axis)
{
    return ONNX(graph, "Unsqueeze", {x, onnx_list(graph, SHAPE(axis))});
}

static Wire join(OnnxGraph *graph, Wire a, Wire b, int axis)
{
    return ONNX(graph, "Concat", {a, b}, {ONNX_INT("axis", axis)});
}

static Wire pair(OnnxGraph *graph, int64_t x, int64_t y)
{
    return onnx_constant(graph, ONNX_FLOAT, SHAPE(2), (const float[]){(float)x, (float)y});
}

/* From each sample of x, its rows at `places` [N, count]. */
static Wire pick(OnnxGraph *graph, Wire x, Wire places)
{
    return ONNX(graph, "GatherND", {x, with_axis(graph, places, -1)}, {ONNX_INT("batch_dims", 1)});
}

static Wire area(OnnxGraph *graph, Wire low, Wire high)
{
    Wire sides = ONNX(graph, "Relu", {ONNX(graph, "Sub", {high, low})});
    return ONNX(graph, "ReduceProd", {sides}, {ONNX_INTS("axes", SHAPE(-1)), ONNX_INT("keepdims", 0)});
}

static Wire drop_unless(OnnxGraph *graph, Wire kept, Wire scores)
{
    return ONNX(graph, "Where", {kept, scores, onnx_number(graph, DROPPED)});
}

/* ---- Peaks ---- */

/* The logits of the hottest peaks, and -infinity if those run out. `*places` counts by row, column and class,
 * and TopK takes equals in that order. */
static Wire find_peaks(const Decoder *decoder, Wire heat, Wire *places)
{
    OnnxGraph *graph = decoder->graph;
    if (decoder->takes_peaks) {
        Wire planes = ONNX(graph, "Transpose", {heat}, {ONNX_INTS("perm", SHAPE(0, 3, 1, 2))});
        Wire nearby = ONNX(graph, "MaxPool", {planes},
                           {ONNX_INTS("kernel_shape", SHAPE(3, 3)), ONNX_INTS("pads", SHAPE(1, 1, 1, 1))});
        Wire tops = ONNX(graph, "GreaterOrEqual", {planes, nearby});
        Wire peaks = ONNX(graph, "Where", {tops, planes, onnx_number(graph, -INFINITY)});
        heat = ONNX(graph, "Transpose", {peaks}, {ONNX_INTS("perm", SHAPE(0, 2, 3, 1))});
    }
    return ONNX(graph, "TopK", {ONNX(graph, "Flatten", {heat}), onnx_list(graph, SHAPE(decoder->peaks))},
                .second = places);
}

static Wire clipped(const Decoder *decoder, Wire corner)
{
    const int64_t *size = decoder->settings->data.size;
    return ONNX(decoder->graph, "Min",
                {ONNX(decoder->graph, "Relu", {corner}), pair(decoder->graph, size[1], size[0])});
}

/* In the input's pixels. */
static Found boxes_around(const Decoder *decoder, Wire centre, Wire size, Wire stride)
{
    OnnxGraph *graph = decoder->graph;
    Wire reach = ONNX(graph, "Mul", {size, onnx_number(graph, 0.5)});
    return (Found){.low = clipped(decoder, ONNX(graph, "Mul", {ONNX(graph, "Sub", {centre, reach}), stride})),
                   .high =
                       clipped(decoder, ONNX(graph, "Mul", {ONNX(graph, "Add", {centre, reach}), stride}))};
}

/* `cells` [N, count] counts by row and column, and the other two are those cells' own. */
static Found hourglass_boxes(const Decoder *decoder, Wire cells, Wire offset, Wire size)
{
    OnnxGraph *graph = decoder->graph;
    if (decoder->settings->tasks.detect.model.normalized_boxes) {
        offset = ONNX(graph, "Mul", {ONNX(graph, "Sigmoid", {offset}), onnx_number(graph, BOXES_STRIDE)});
        size = ONNX(graph, "Mul",
                    {ONNX(graph, "Sigmoid", {size}), pair(graph, decoder->columns, decoder->rows)});
    }
    Wire cell = with_axis(graph, cells, -1);
    Wire columns = onnx_integer(graph, decoder->columns);
    cell = join(graph, ONNX(graph, "Mod", {cell, columns}), ONNX(graph, "Div", {cell, columns}), -1);
    Wire centre = ONNX(graph, "Add", {ONNX(graph, "Cast", {cell}, {ONNX_INT("to", ONNX_FLOAT)}), offset});
    return boxes_around(decoder, centre, size, onnx_number(graph, BOXES_STRIDE));
}

/* The same for a pyramid, with a table of each cell's centre in strides, and its stride. */
static Found pyramid_boxes(const Decoder *decoder, Wire cells, Wire offset, Wire size)
{
    OnnxGraph *graph = decoder->graph;
    Spot *table = memory_new((size_t)decoder->columns, sizeof *table);
    for (int cell = 0; cell < decoder->columns; cell++) {
        table[cell] = spot_of_cell(cell_grid_of(decoder->settings->data.size), cell);
        table[cell].x /= table[cell].width;
        table[cell].y /= table[cell].height;
    }
    Wire spots =
        ONNX(graph, "Gather", {onnx_constant(graph, ONNX_FLOAT, SHAPE(decoder->columns, 4), table), cells});
    free(table);
    size = ONNX(graph, "Exp", {ONNX(graph, "Min", {size, onnx_number(graph, ASSIGN_MOST_LOGARITHM)})});
    size = ONNX(graph, "Mul", {size, onnx_number(graph, ASSIGN_USUAL_SIDE)});
    return boxes_around(decoder, ONNX(graph, "Add", {part(graph, spots, 0, 2), offset}), size,
                        part(graph, spots, 2, 2));
}

/* `values` is [N, rows, columns, CELL_BOX_CHANNELS]. */
static Found boxes_at(const Decoder *decoder, Wire values, Wire cells)
{
    OnnxGraph *graph = decoder->graph;
    Shape by_cell = SHAPE(-1, decoder->rows * decoder->columns, CELL_BOX_CHANNELS);
    values = pick(graph, ONNX(graph, "Reshape", {values, onnx_list(graph, by_cell)}), cells);
    Wire offset = part(graph, values, CELL_OFFSET_X, 2);
    Wire size = part(graph, values, CELL_WIDTH, 2);
    return (settings_has_pyramid(decoder->settings) ? pyramid_boxes : hourglass_boxes)(decoder, cells, offset,
                                                                                       size);
}

static Found find_in_stack(const Decoder *decoder, Wire maps, int64_t stack)
{
    OnnxGraph *graph = decoder->graph;
    int64_t first = stack * (decoder->classes + CELL_BOX_CHANNELS);
    Wire places = NULL;
    Wire logits = find_peaks(decoder, part(graph, maps, first, decoder->classes), &places);
    Wire classes = onnx_integer(graph, decoder->classes);
    Found found = boxes_at(decoder, part(graph, maps, first + decoder->classes, CELL_BOX_CHANNELS),
                           ONNX(graph, "Div", {places, classes}));
    Wire is_peak = ONNX(graph, "Greater", {logits, onnx_number(graph, -INFINITY)});
    Wire has_area = ONNX(graph, "Greater", {area(graph, found.low, found.high), onnx_number(graph, 0)});
    found.scores =
        drop_unless(graph, ONNX(graph, "And", {is_peak, has_area}), ONNX(graph, "Sigmoid", {logits}));
    found.labels = ONNX(graph, "Mod", {places, classes});
    return found;
}

/* ---- Non-maximum suppression. Each kind yields the scores that it leaves. ---- */

static Wire count_up(OnnxGraph *graph, int64_t end)
{
    return ONNX(graph, "Range", {onnx_integer(graph, 0), onnx_integer(graph, end), onnx_integer(graph, 1)});
}

/* ONNX's operator wants a score in each class for each box, and lists the sample, class and box of those that
 * it keeps. Its y comes before its x, which makes no difference to an overlap. */
static Wire suppress_hard(const Decoder *decoder, Found found)
{
    OnnxGraph *graph = decoder->graph;
    const BoxSettings *settings = &decoder->settings->tasks.detect.boxes;
    Wire by_class = with_axis(graph, found.scores, 1);
    if (!settings->nms_across_classes) {
        Wire classes = with_axis(graph, count_up(graph, decoder->classes), 1);
        by_class =
            drop_unless(graph, ONNX(graph, "Equal", {with_axis(graph, found.labels, 1), classes}), by_class);
    }
    Wire kept =
        ONNX(graph, "NonMaxSuppression",
             {join(graph, found.low, found.high, -1), by_class, onnx_list(graph, SHAPE(decoder->kept)),
              onnx_number(graph, settings->nms_iou), onnx_number(graph, DROPPED / 2.0)});
    kept = ONNX(graph, "Gather", {kept, onnx_list(graph, SHAPE(0, 2))}, {ONNX_INT("axis", 1)});
    Wire none = ONNX(graph, "Expand", {onnx_number(graph, DROPPED), ONNX(graph, "Shape", {found.scores})});
    return ONNX(graph, "ScatterND", {none, kept, ONNX(graph, "GatherND", {found.scores, kept})});
}

/* Of every box with the one at `best` [N, 1]. */
static Wire overlaps(OnnxGraph *graph, Found found, Wire areas, Wire best)
{
    Wire common = area(graph, ONNX(graph, "Max", {found.low, pick(graph, found.low, best)}),
                       ONNX(graph, "Min", {found.high, pick(graph, found.high, best)}));
    Wire both = ONNX(graph, "Add", {areas, pick(graph, areas, best)});
    return ONNX(graph, "Div", {common, ONNX(graph, "Sub", {both, common})});
}

/* No operator does this, so it is a loop. Each turn settles the best of the boxes that wait, and lowers the
 * scores of the others. */
static Wire suppress_softly(const Decoder *decoder, Found found)
{
    OnnxGraph *graph = decoder->graph;
    const BoxSettings *settings = &decoder->settings->tasks.detect.boxes;
    Wire areas = area(graph, found.low, found.high);
    Wire places = count_up(graph, decoder->places);
    Shape shape = SHAPE(ONNX_SAMPLES, decoder->places);

    OnnxGraph *turn = onnx_body(graph);
    onnx_input(turn, "turn", ONNX_INT64, (Shape){0});
    Wire going = onnx_input(turn, "going", ONNX_BOOL, (Shape){0});
    Wire scores = onnx_input(turn, "scores_before", ONNX_FLOAT, shape);
    Wire waiting = onnx_input(turn, "waiting_before", ONNX_BOOL, shape);
    Wire best = ONNX(turn, "ArgMax", {drop_unless(turn, waiting, scores)}, {ONNX_INT("axis", 1)});
    waiting = ONNX(turn, "And", {waiting, ONNX(turn, "Not", {ONNX(turn, "Equal", {places, best})})});
    Wire rivals = waiting;
    if (!settings->nms_across_classes)
        rivals =
            ONNX(turn, "And", {waiting, ONNX(turn, "Equal", {found.labels, pick(turn, found.labels, best)})});
    Wire overlap = overlaps(turn, found, areas, best);
    Wire power =
        ONNX(turn, "Div", {ONNX(turn, "Mul", {overlap, overlap}), onnx_number(turn, -settings->nms_sigma)});
    scores = ONNX(turn, "Where", {rivals, ONNX(turn, "Mul", {scores, ONNX(turn, "Exp", {power})}), scores});
    onnx_output(turn, "going_on", going, ONNX_BOOL, (Shape){0});
    onnx_output(turn, "scores_after", scores, ONNX_FLOAT, shape);
    onnx_output(turn, "waiting_after", waiting, ONNX_BOOL, shape);

    Wire all = ONNX(graph, "GreaterOrEqual", {found.scores, onnx_number(graph, 0)});
    return ONNX(graph, "Loop", {onnx_integer(graph, decoder->kept), WIRE_ABSENT, found.scores, all},
                {ONNX_BODY("body", turn)}, .second = &(Wire){NULL});
}

/* ---- The outputs ---- */

/* Best first, and then the padding. */
static void hand_out(const Decoder *decoder, Found found)
{
    OnnxGraph *graph = decoder->graph;
    Wire zero = onnx_number(graph, 0);
    Wire order = NULL;
    Wire scores =
        ONNX(graph, "TopK", {found.scores, onnx_list(graph, SHAPE(decoder->kept))}, .second = &order);
    Wire least = onnx_number(graph, decoder->settings->tasks.detect.boxes.min_score);
    Wire kept = ONNX(graph, "GreaterOrEqual", {scores, least});
    Wire boxes = pick(graph, join(graph, found.low, found.high, -1), order);
    Wire labels = pick(graph, found.labels, order);
    Shape shape = SHAPE(ONNX_SAMPLES, decoder->kept);
    onnx_output(graph, "boxes", ONNX(graph, "Where", {with_axis(graph, kept, -1), boxes, zero}), ONNX_FLOAT,
                SHAPE(ONNX_SAMPLES, decoder->kept, CORNERS));
    onnx_output(graph, "scores", ONNX(graph, "Where", {kept, scores, zero}), ONNX_FLOAT, shape);
    onnx_output(graph, "labels", ONNX(graph, "Where", {kept, labels, onnx_integer(graph, -1)}), ONNX_INT64,
                shape);
}

void detections_finish_onnx(const TaskContext *context, OnnxGraph *graph, const OnnxResult *results)
{
    const BoxSettings *settings = &context->settings->tasks.detect.boxes;
    const OnnxResult *maps = &results[0];
    Decoder decoder = {graph,
                       context->settings,
                       .rows = maps->shape.dims[1],
                       .columns = maps->shape.dims[2],
                       .classes = context->dataset->class_count,
                       .takes_peaks = detector_of(context->settings)->takes_peaks};
    int64_t stacks = maps->shape.dims[3] / (decoder.classes + CELL_BOX_CHANNELS);
    decoder.peaks = MIN(settings->peaks * (decoder.takes_peaks ? 1 : PYRAMID_SURPLUS),
                        decoder.rows * decoder.columns * decoder.classes);
    decoder.places = stacks * decoder.peaks;
    decoder.kept = MIN(stacks * settings->peaks, decoder.places);
    onnx_note(graph, "fit",
              context->settings->tasks.detect.data.fit == IMAGE_LETTERBOXED ? "letterbox" : "stretch");
    onnx_enter_layer(graph, "decode");

    Found found = find_in_stack(&decoder, maps->wire, 0);
    for (int64_t stack = 1; stack < stacks; stack++) {
        Found more = find_in_stack(&decoder, maps->wire, stack);
        found = (Found){join(graph, found.low, more.low, 1), join(graph, found.high, more.high, 1),
                        join(graph, found.scores, more.scores, 1), join(graph, found.labels, more.labels, 1)};
    }
    if (settings->nms != NMS_NONE)
        found.scores =
            settings->nms == NMS_HARD ? suppress_hard(&decoder, found) : suppress_softly(&decoder, found);
    hand_out(&decoder, found);
}
