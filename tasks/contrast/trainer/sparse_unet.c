/* A residual U-Net over occupied voxels (Choy, Gwak and Savarese, CVPR 2019); by default Res16UNet34. */
#include "tasks/contrast/trainer/encoders.h"

static const float NORM_MOMENTUM = 0.02F;
static const float BLOCK_NORM_MOMENTUM = 0.1F;

/* The tables that write at one level's sites. */
typedef struct {
    Value neighbours;
    Value children; /* from the level below */
    Value parents;  /* from the level above */
} Sites;

static Value table_at(Graph *graph, const ViewSet *set, const char *part, int level)
{
    return sparse_table(view_input(graph, set, part, level), view_input(graph, set, "ends", level));
}

static void find_sites(Graph *graph, const ViewSet *set, Sites *levels)
{
    for (int i = 0; i < set->settings->tasks.contrast.voxels.widths.count; i++) {
        levels[i] = (Sites){.neighbours = table_at(graph, set, "neighbours", i)};
        if (i == 0)
            continue;
        levels[i].children = table_at(graph, set, "children", i);
        levels[i - 1].parents = table_at(graph, set, "parents", i - 1);
        levels[i].children->reverse = levels[i - 1].parents;
        levels[i - 1].parents->reverse = levels[i].children;
    }
}

static Value conv_norm(Scope layer, Value x, SparseConv options)
{
    return batch_norm(scope(layer, "bn"), sparse_conv(scope(layer, "conv"), x, options));
}

static Value residual_block(Scope block, Value x, int width, const Sites *sites)
{
    Scope main = block;
    main.norm_momentum = BLOCK_NORM_MOMENTUM;
    SparseConv same = {.out = width, .table = sites->neighbours};
    Value y = relu(conv_norm(scope(main, "first"), x, same));
    y = conv_norm(scope(main, "second"), y, same);
    if (value_channels(x) != width)
        x = conv_norm(scope(block, "shortcut"), x, (SparseConv){.out = width});
    return relu(add(y, x));
}

static Value blocks(Scope stage, Value x, int count, int width, const Sites *sites)
{
    for (int i = 0; i < count; i++)
        x = residual_block(scope(stage, "blocks.%d", i), x, width, sites);
    return x;
}

Encoding sparse_unet(Scope net, const ViewSet *set)
{
    const VoxelSettings *design = &set->settings->tasks.contrast.voxels;
    int top = design->widths.count - 1;
    int up_width = (int)design->up_width;
    Sites sites[VOXEL_MAX_LEVELS] = {0};
    Value skips[VOXEL_MAX_LEVELS];
    find_sites(net.graph, set, sites);
    net.norm_momentum = NORM_MOMENTUM;

    Value x = view_activations(net.graph, set, "colours", 0);
    x = relu(conv_norm(scope(net, "stem"), x,
                       (SparseConv){(int)design->widths.items[0], sites[0].neighbours, false}));
    for (int level = 1; level <= top; level++) {
        Scope stage = scope(net, "down.%d", level - 1);
        skips[level - 1] = x;
        x = relu(
            conv_norm(stage, x, (SparseConv){.out = (int)value_channels(x), .table = sites[level].children}));
        x = blocks(stage, x, (int)design->blocks.items[level - 1], (int)design->widths.items[level],
                   &sites[level]);
    }
    for (int level = top - 1; level >= 0; level--) {
        Scope stage = scope(net, "up.%d", top - 1 - level);
        x = relu(conv_norm(stage, x, (SparseConv){up_width, sites[level].parents, .transposed = true}));
        x = concat((Value[]){x, skips[level]}, 2);
        x = blocks(stage, x, (int)design->up_blocks, up_width, &sites[level]);
    }

    Value features = cast(segment_max(scope(net, "pool"), x, set->views), DTYPE_F32);
    x = linear(scope(net, "head.0"), features, (Linear){.out = up_width});
    return (Encoding){features, linear(scope(net, "head.1"), x,
                                       (Linear){.out = (int)set->settings->tasks.contrast.model.embedding})};
}
