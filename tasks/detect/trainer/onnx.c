/* What decode.c does, in ONNX's operators and for a whole batch at once.
 *
 * Shapes cannot depend on what is found, so each image keeps a place for every peak of every stack, and a box
 * that is dropped gets a negative score. */
#include <math.h>
#include <sys/param.h>

#include "tasks/detect/trainer/detect.h"
#include "trainer/onnx/export.h"

enum { DROPPED = -1, CORNERS = 4 };

typedef struct {
    OnnxGraph *graph;
    const Settings *settings;
    int64_t rows;
    int64_t columns;
    int64_t classes;
    int64_t peaks;  /* of one stack */
    int64_t places; /* of all */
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
    Wire planes = ONNX(graph, "Transpose", {heat}, {ONNX_INTS("perm", SHAPE(0, 3, 1, 2))});
    Wire nearby = ONNX(graph, "MaxPool", {planes},
                       {ONNX_INTS("kernel_shape", SHAPE(3, 3)), ONNX_INTS("pads", SHAPE(1, 1, 1, 1))});
    Wire tops = ONNX(graph, "GreaterOrEqual", {planes, nearby});
    Wire peaks = ONNX(graph, "Where", {tops, planes, onnx_number(graph, -INFINITY)});
    peaks = ONNX(graph, "Transpose", {peaks}, {ONNX_INTS("perm", SHAPE(0, 2, 3, 1))});
    return ONNX(graph, "TopK", {ONNX(graph, "Flatten", {peaks}), onnx_list(graph, SHAPE(decoder->peaks))},
                .second = places);
}

/* From cells to the input's pixels, and clipped to those. */
static Wire in_pixels(const Decoder *decoder, Wire corner)
{
    OnnxGraph *graph = decoder->graph;
    Wire within =
        ONNX(graph, "Min", {ONNX(graph, "Relu", {corner}), pair(graph, decoder->columns, decoder->rows)});
    return ONNX(graph, "Mul", {within, onnx_number(graph, BOXES_STRIDE)});
}

/* `values` is [N, rows, columns, CELL_BOX_CHANNELS], and `cells` counts by row and column. */
static Found boxes_at(const Decoder *decoder, Wire values, Wire cells)
{
    OnnxGraph *graph = decoder->graph;
    Shape by_cell = SHAPE(-1, decoder->rows * decoder->columns, CELL_BOX_CHANNELS);
    values = pick(graph, ONNX(graph, "Reshape", {values, onnx_list(graph, by_cell)}), cells);
    Wire offset = part(graph, values, CELL_OFFSET_X, 2);
    Wire size = part(graph, values, CELL_WIDTH, 2);
    if (decoder->settings->tasks.detect.model.normalized_boxes) {
        offset = ONNX(graph, "Mul", {ONNX(graph, "Sigmoid", {offset}), onnx_number(graph, BOXES_STRIDE)});
        size = ONNX(graph, "Mul",
                    {ONNX(graph, "Sigmoid", {size}), pair(graph, decoder->columns, decoder->rows)});
    }
    Wire cell = with_axis(graph, cells, -1);
    Wire columns = onnx_integer(graph, decoder->columns);
    cell = join(graph, ONNX(graph, "Mod", {cell, columns}), ONNX(graph, "Div", {cell, columns}), -1);
    Wire centre = ONNX(graph, "Add", {ONNX(graph, "Cast", {cell}, {ONNX_INT("to", ONNX_FLOAT)}), offset});
    Wire reach = ONNX(graph, "Mul", {size, onnx_number(graph, 0.5)});
    return (Found){.low = in_pixels(decoder, ONNX(graph, "Sub", {centre, reach})),
                   .high = in_pixels(decoder, ONNX(graph, "Add", {centre, reach}))};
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
             {join(graph, found.low, found.high, -1), by_class, onnx_list(graph, SHAPE(decoder->places)),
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
    return ONNX(graph, "Loop", {onnx_integer(graph, decoder->places), WIRE_ABSENT, found.scores, all},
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
        ONNX(graph, "TopK", {found.scores, onnx_list(graph, SHAPE(decoder->places))}, .second = &order);
    Wire least = onnx_number(graph, decoder->settings->tasks.detect.boxes.min_score);
    Wire kept = ONNX(graph, "GreaterOrEqual", {scores, least});
    Wire boxes = pick(graph, join(graph, found.low, found.high, -1), order);
    Wire labels = pick(graph, found.labels, order);
    Shape shape = SHAPE(ONNX_SAMPLES, decoder->places);
    onnx_output(graph, "boxes", ONNX(graph, "Where", {with_axis(graph, kept, -1), boxes, zero}), ONNX_FLOAT,
                SHAPE(ONNX_SAMPLES, decoder->places, CORNERS));
    onnx_output(graph, "scores", ONNX(graph, "Where", {kept, scores, zero}), ONNX_FLOAT, shape);
    onnx_output(graph, "labels", ONNX(graph, "Where", {kept, labels, onnx_integer(graph, -1)}), ONNX_INT64,
                shape);
}

void detections_finish_onnx(const TaskContext *context, OnnxGraph *graph, const OnnxResult *results)
{
    const BoxSettings *settings = &context->settings->tasks.detect.boxes;
    const OnnxResult *maps = &results[0];
    Decoder decoder = {graph, context->settings, .rows = maps->shape.dims[1], .columns = maps->shape.dims[2],
                       .classes = context->dataset->class_count};
    int64_t stacks = maps->shape.dims[3] / (decoder.classes + CELL_BOX_CHANNELS);
    decoder.peaks = MIN(settings->peaks, decoder.rows * decoder.columns * decoder.classes);
    decoder.places = stacks * decoder.peaks;
    onnx_note(graph, "fit", "stretch");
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
