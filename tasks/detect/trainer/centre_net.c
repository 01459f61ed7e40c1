/* CenterNet's losses over all stacks of an hourglass, and the box that a cell of its maps stands for. */
#include "tasks/detect/trainer/detect.h"
#include "trainer/calls/activation.h"
#include "trainer/models/models.h"

enum { TERM_HEAT, TERM_OFFSET, TERM_SIZE, TERM_COUNT };

/* Summed over the maps. `census` may be NULL. */
static void build_terms(const TaskContext *context, const DenseMaps *maps, Value census,
                        Value terms[TERM_COUNT])
{
    const DetectSettings *own = &context->settings->tasks.detect;
    int classes = context->dataset->class_count;
    CentreParams params = {classes, (int)own->loss.focal_alpha, (int)own->loss.focal_beta,
                           own->model.normalized_boxes};
    Value targets = channels_first(input(network_of(maps->items[0]), "target"));
    Value sums = NULL;
    for (int i = 0; i < maps->count; i++) {
        Value stack = sum_from(centre_loss(maps->items[i], targets, census, params), 2, 1);
        sums = sums ? add(sums, stack) : stack;
    }
    const int edges[TERM_COUNT + 1] = {0, classes + CELL_OFFSET_X, classes + CELL_WIDTH,
                                       classes + CELL_BOX_CHANNELS};
    for (int term = 0; term < TERM_COUNT; term++) {
        Value channels = slice(sums, 1, edges[term], edges[term + 1] - edges[term]);
        terms[term] = sum_to(channels, SHAPE(value_samples(targets), 1), 1);
    }
}

static Status build(Network *network, const TaskContext *context, Value *terms, Value *count)
{
    ModelOrder order = {input_image(network), .outputs = context->dataset->class_count + CELL_BOX_CHANNELS};
    DenseMaps maps;
    TRY(model_maps(&order, BOXES_STRIDE, &maps));
    output("maps", channels_last(concat(maps.items, maps.count, 1)));
    if (context->dataset->unlabelled)
        return STATUS_OK;
    Value census = input(network, "census");
    build_terms(context, &maps, network_trains(network) ? sum_over_ranks(sum_by_channel(census)) : NULL,
                terms);
    *count = slice(census, 1, CENSUS_CENTRES, 1);
    return STATUS_OK;
}

static void locate(const Settings *settings, const Maps *maps, int stack, const int cell[2],
                   double corners[2][2])
{
    const float *values = maps_at(maps, stack, cell[0], cell[1]) + maps->classes;
    for (int axis = 0; axis < 2; axis++) {
        double offset = values[CELL_OFFSET_X + axis];
        double size = values[CELL_WIDTH + axis];
        if (settings->tasks.detect.model.normalized_boxes) {
            offset = (double)sigmoid((float)offset) * BOXES_STRIDE;
            size = (double)sigmoid((float)size) * maps->sides[axis];
        }
        corners[0][axis] = (cell[axis] + offset - size / 2) / maps->sides[axis];
        corners[1][axis] = (cell[axis] + offset + size / 2) / maps->sides[axis];
    }
}

const Detector centre_detector = {
    .terms = {[TERM_HEAT] = {"heat_loss", offsetof(DetectLoss, heat_weight), false},
              [TERM_OFFSET] = {"offset_loss", offsetof(DetectLoss, offset_weight), true},
              [TERM_SIZE] = {"size_loss", offsetof(DetectLoss, size_weight), true}},
    .term_count = TERM_COUNT,
    .build = build,
    .locate = locate,
    .takes_peaks = true,
};
