/* An anchor-free head on three levels of a feature pyramid, and its losses.
 *
 * Its cells, and which of them are to find which box, are those of trainer/calls/assignment.h. Scores learn
 * by the quality focal loss (Li et al., NeurIPS 2020), and boxes by generalised IoU (Rezatofighi et al., CVPR
 * 2019). */
#include "tasks/detect/trainer/detect.h"
#include "trainer/models/pyramid.h"

_Static_assert((int)LISTED_CLASS == TRUTH_CLASS && (int)LISTED_ROLE == TRUTH_ROLE &&
                   (int)LISTED_COLUMNS == TRUTH_COLUMNS && (int)LISTED_OBJECT == TRUTH_OBJECT &&
                   (int)LISTED_CROWD == TRUTH_CROWD && (int)CELL_BOX_CHANNELS == ASSIGN_CELL_BOX,
               "the loader lists the boxes as the assignment takes them");

enum { TERM_SCORE, TERM_BOX, TERM_COUNT };

/* ---- The head ---- */

static Value tower(Scope branch, Value x)
{
    for (int i = 0; i < model_settings(branch)->blocks; i++)
        x = pyramid_block(scope(branch, "%d", i), x, 3);
    return x;
}

/* [N, cells, channels], in fp32, since bf16 would place a box no better than to 1 part in 256. */
static Value predict(Scope layer, Value x, int channels, double bias)
{
    layer.weight_deviation = 0.01F;
    Value y = conv(layer, widen(x), (Conv){.out = channels, .kernel = 1, .bias = true});
    parameter_start(layer, "bias", (Init){INIT_CONSTANT, .scale = (float)bias}, channels);
    return reshape(channels_last(y), SHAPE(value_samples(y), y->shape.dims[2] * y->shape.dims[3], channels));
}

static Status build_cells(Network *network, int classes, Value *logits, Value *boxes)
{
    ModelOrder order = {.image = input_image(network)};
    const int strides[ASSIGN_LEVELS] = {ASSIGN_FINEST_STRIDE, 2 * ASSIGN_FINEST_STRIDE,
                                        4 * ASSIGN_FINEST_STRIDE};
    Value maps[ASSIGN_LEVELS];
    TRY(model_features(&order, strides, ASSIGN_LEVELS, maps));
    Scope head = pyramid_scope(network);
    scope_mark_head(scope(head, "classes"));
    Value by_class[ASSIGN_LEVELS];
    Value by_side[ASSIGN_LEVELS];
    for (int i = 0; i < ASSIGN_LEVELS; i++) {
        int level = features_level(strides[i]);
        by_class[i] =
            predict(scope(head, "classes.%d", level), tower(scope(head, "class_tower.%d", level), maps[i]),
                    classes, network_settings(network)->tasks.detect.model.heat_bias);
        by_side[i] = predict(scope(head, "boxes.%d", level),
                             tower(scope(head, "box_tower.%d", level), maps[i]), CELL_BOX_CHANNELS, 0);
    }
    *logits = concat(by_class, ASSIGN_LEVELS, 1);
    *boxes = concat(by_side, ASSIGN_LEVELS, 1);
    return STATUS_OK;
}

/* ---- The assignment ---- */

static void bars_shape(Node *node)
{
    node_yield(node, BARS_BARS, DTYPE_F32, shape_resize(node->operands[BARS_TRUTH]->shape, 2, BAR_COLUMNS));
}

static void assign_shape(Node *node)
{
    Shape cells = node->operands[ASSIGN_CELLS]->shape;
    node_yield(node, ASSIGN_SCORES, DTYPE_F32, shape_resize(cells, 2, cells.dims[2] - CELL_BOX_CHANNELS));
    node_yield(node, ASSIGN_AIMS, DTYPE_F32, shape_resize(cells, 2, AIM_COLUMNS));
}

static const Operation bars_operation = {"assign_bars", bars_shape, .stops_gradient = true,
                                         .call = CALL_ASSIGN_BARS};
static const Operation assign_operation = {"assign", assign_shape, .stops_gradient = true,
                                           .call = CALL_ASSIGN};

/* Yields the scores. */
static Value assign(Value cells, Value *aims)
{
    Network *network = network_of(cells);
    CellGrid grid = cell_grid_of(&batch_find(&network->batch, "image")->shape.dims[1]);
    Value truth = input(network, "truth");
    Value bars = APPLY(network, &bars_operation, .operands = {cells, truth}, .attributes.call.grid = grid);
    Value scores =
        APPLY(network, &assign_operation, .operands = {cells, truth, bars}, .attributes.call.grid = grid);
    *aims = scores->node->operands[ASSIGN_AIMS];
    return scores;
}

/* ---- The losses ---- */

static Value quality_focal_loss(Value logits, Value scores)
{
    Value miss = unary(ELEMENT_SQUARE, sub(unary(ELEMENT_SIGMOID, logits), scores));
    return mul(miss, binary(ELEMENT_BCE, logits, scores));
}

/* Along one axis, in strides: [N, cells, 1]. */
typedef struct {
    Value own;
    Value aimed;
    Value shared;
    Value spanned;
} Lengths;

static Lengths lengths_along(Value boxes, Value aims, int axis)
{
    Lengths lengths = {.aimed = slice(aims, 2, AIM_WIDTH + axis, 1)};
    Value logarithm =
        binary_with(ELEMENT_MINIMUM, slice(boxes, 2, CELL_WIDTH + axis, 1), ASSIGN_MOST_LOGARITHM);
    lengths.own = scaled(unary(ELEMENT_EXP, logarithm), ASSIGN_USUAL_SIDE);
    Value offset = slice(boxes, 2, CELL_OFFSET_X + axis, 1);
    Value apart = unary(ELEMENT_ABS, sub(offset, slice(aims, 2, AIM_X + axis, 1)));
    Value both = add(lengths.own, lengths.aimed);
    Value crossing = sub(scaled(both, 0.5), apart); /* negative for a gap */
    crossing = binary(ELEMENT_MINIMUM, crossing, binary(ELEMENT_MINIMUM, lengths.own, lengths.aimed));
    lengths.shared = relu(crossing);
    lengths.spanned = sub(both, crossing);
    return lengths;
}

/* 1 - GIoU */
static Value overlap_loss(Value boxes, Value aims)
{
    Lengths x = lengths_along(boxes, aims, 0);
    Lengths y = lengths_along(boxes, aims, 1);
    Value common = mul(x.shared, y.shared);
    Value own = mul(x.own, y.own);
    Value either = sub(add(own, mul(x.aimed, y.aimed)), common);
    Value overlap = binary(ELEMENT_DIV, common, either);
    Value filled_part = binary(ELEMENT_DIV, either, mul(x.spanned, y.spanned));
    return binary_with(ELEMENT_ADD, scaled(add(overlap, filled_part), -1), 2);
}

static Value by_sample(Value x)
{
    return reshape(sum_from(x, 1, 1), SHAPE(value_samples(x), 1));
}

/* The samples of all ranks over their count, which is taken to be at least 1. */
static Value inverse_mean(Value count)
{
    Value columns[] = {count, NULL};
    columns[1] = filled(network_of(count), count->shape, 1);
    Value totals = sum_over_ranks(sum_by_channel(concat(columns, 2, 1)));
    Value sought = binary_with(ELEMENT_MAXIMUM, slice(totals, 0, 0, 1), 1);
    return binary(ELEMENT_DIV, slice(totals, 0, 1, 1), sought);
}

static Status build(Network *network, const TaskContext *context, Value *terms, Value *count)
{
    Value parts[2];
    TRY(build_cells(network, context->dataset->class_count, &parts[0], &parts[1]));
    Value cells = concat(parts, 2, 2);
    output("maps",
           reshape(cells, SHAPE(value_samples(cells), 1, cells->shape.dims[1], cells->shape.dims[2])));
    if (context->dataset->unlabelled)
        return STATUS_OK;

    layer_begin(scope(scope_root(network), "loss"), "quality focal and GIoU losses");
    Value aims = NULL;
    Value scores = assign(stop_gradient(cells), &aims);
    Value weights = slice(aims, 2, AIM_WEIGHT, 1);
    *count = by_sample(weights);
    terms[TERM_SCORE] = by_sample(quality_focal_loss(parts[0], scores));
    terms[TERM_BOX] = layer_end(by_sample(mul(weights, overlap_loss(parts[1], aims))));
    Value factor = network_trains(network) ? inverse_mean(*count) : NULL;
    for (int term = 0; factor && term < TERM_COUNT; term++)
        terms[term] = mul(terms[term], factor);
    return STATUS_OK;
}

static void locate(const Settings *settings, const Maps *maps, int stack, const int cell[2],
                   double corners[2][2])
{
    const int64_t *size = settings->data.size;
    Spot box = spot_predicted(spot_of_cell(cell_grid_of(size), cell[0]),
                              maps_at(maps, stack, cell[0], 0) + maps->classes);
    for (int end = 0; end < 2; end++) {
        corners[end][0] = (box.x + (end - 0.5) * box.width) / (double)size[1];
        corners[end][1] = (box.y + (end - 0.5) * box.height) / (double)size[0];
    }
}

const Detector pyramid_detector = {
    .terms = {[TERM_SCORE] = {"score_loss", offsetof(DetectLoss, score_weight), false},
              [TERM_BOX] = {"box_loss", offsetof(DetectLoss, box_weight), true}},
    .term_count = TERM_COUNT,
    .build = build,
    .locate = locate,
};
