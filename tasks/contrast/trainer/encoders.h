/* The two encoders of point clouds. The loader has done their geometry (tasks/contrast/batch.h). */
#ifndef TASKS_CONTRAST_TRAINER_ENCODERS_H
#define TASKS_CONTRAST_TRAINER_ENCODERS_H

#include "tasks/contrast/batch.h"
#include "tasks/contrast/trainer/points.h"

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
static inline Value view_input(Network *network, const ViewSet *set, const char *part, int level)
{
    Value x = input(network, clouds_name(set->name, part, level).text);
    int64_t columns = x->shape.dims[x->shape.rank - 1];
    return reshape(x, SHAPE(set->views, value_count(x) / columns / set->views, columns));
}

/* The same as [rows, columns]. */
static inline Value view_rows(Network *network, const ViewSet *set, const char *part, int level)
{
    Value x = view_input(network, set, part, level);
    return reshape(x, SHAPE(x->shape.dims[0] * x->shape.dims[1], x->shape.dims[2]));
}

#endif
