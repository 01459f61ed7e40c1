/* PointNet++ (Qi et al., NeurIPS 2017): four levels of set abstraction, then two of feature propagation. */
#include <math.h>

#include "tasks/contrast/trainer/encoders.h"

enum { ABSTRACTION_LAYERS = 3, PROPAGATION_LAYERS = 2 };

static const int ABSTRACTION_WIDTHS[POINT_LEVELS][ABSTRACTION_LAYERS] = {
    {64, 64, 128}, {128, 128, 256}, {128, 128, 256}, {128, 128, 256}};

static int scaled_width(int width, double scale)
{
    return (int)fmax(1, round(width * scale));
}

/* As published, 512 at scales 1 and 2, and growing in proportion from there in both directions. */
static int propagation_width(double scale)
{
    return scale < 1 ? scaled_width(512, scale) : scaled_width(256, fmax(2, scale));
}

static Value mlp_layer(Scope layer, Value x, int width)
{
    Init he = {INIT_NORMAL, .scale = sqrtf(2 / (float)value_channels(x))};
    x = linear(scope(layer, "linear"), x, (Linear){.out = width, .unbiased = true, .weight = he});
    return relu(batch_norm(scope(layer, "bn"), x));
}

/* Each centre takes the maximum over its ball of what an MLP makes of the members' offsets and features. */
static Value abstract(Scope block, const ViewSet *set, int level, Value below)
{
    const PointSettings *settings = &set->settings->tasks.contrast.points;
    Value x = narrow(view_rows(block.network, set, "offsets", level));
    if (below)
        x = concat((Value[]){x, gather(below, view_input(block.network, set, "members", level), NULL)}, 2, 1);
    for (int i = 0; i < ABSTRACTION_LAYERS; i++)
        x = mlp_layer(scope(block, "%d", i), x, scaled_width(ABSTRACTION_WIDTHS[level][i], settings->width));
    return segment_max(block, x, NULL, set->views * settings->centres[level]);
}

/* Each centre takes what lies around it in the level above, beside its own features. */
static Value propagate(Scope block, const ViewSet *set, int level, Value above, Value own)
{
    Value nearest = view_input(block.network, set, "nearest", level);
    Value x =
        concat((Value[]){gather(above, nearest, view_input(block.network, set, "shares", level)), own}, 2, 1);
    for (int i = 0; i < PROPAGATION_LAYERS; i++)
        x = mlp_layer(scope(block, "%d", i), x,
                      propagation_width(set->settings->tasks.contrast.points.width));
    return x;
}

Encoding pointnet2(Scope net, const ViewSet *set)
{
    Value levels[POINT_LEVELS];
    Value x = NULL;
    for (int level = 0; level < POINT_LEVELS; level++)
        x = levels[level] = abstract(scope(net, "abstract.%d", level), set, level, x);
    for (int level = POINT_LEVELS - 2, i = 0; level >= FIRST_RETURN_LEVEL; level--, i++)
        x = propagate(scope(net, "propagate.%d", i), set, level, x, levels[level]);

    Value features = widen(segment_max(scope(net, "pool"), x, NULL, set->views));
    x = relu(linear(scope(net, "head.0"), features, (Linear){.out = (int)value_channels(features)}));
    return (Encoding){features, linear(scope(net, "head.2"), x,
                                       (Linear){.out = (int)set->settings->tasks.contrast.model.embedding})};
}
