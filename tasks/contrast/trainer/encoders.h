/* The two encoders of point clouds. The loader has done their geometry (tasks/contrast/batch.h). */
#ifndef TASKS_CONTRAST_TRAINER_ENCODERS_H
#define TASKS_CONTRAST_TRAINER_ENCODERS_H

#include "tasks/contrast/batch.h"
#include "trainer/graph/points.h"

/* One of the batch's sets of views. */
typedef struct {
    const Settings *settings;
    const char *name;
    int64_t views; /* in all rows */
} ViewSet;

/* In fp32, a row for each view. */
typedef struct {
    Value features;  /* what a network that is fine-tuned would start from */
    Value embedding; /* what the projection head makes of them, for the loss */
} Encoding;

typedef Encoding EncoderBuilder(Scope net, const ViewSet *set);

EncoderBuilder pointnet2, sparse_unet;

/* SET.PART.LEVEL, with an axis that counts the views. */
static inline Value view_input(Graph *graph, const ViewSet *set, const char *part, int level)
{
    Value x = input(graph, clouds_name(set->name, part, level).text);
    return reshape(x, SHAPE(set->views, value_rows(x) / set->views, value_channels(x)));
}

/* The same as rows of activations. */
static inline Value view_activations(Graph *graph, const ViewSet *set, const char *part, int level)
{
    Value x = view_input(graph, set, part, level);
    return cast(reshape(x, SHAPE(value_rows(x), value_channels(x))), graph->options.precision);
}

#endif
