/* A residual U-Net over occupied voxels (Choy, Gwak and Savarese, CVPR 2019); by default Res16UNet34. */
#include "tasks/contrast/trainer/encoders.h"

static const float NORM_MOMENTUM = 0.02F;
static const float BLOCK_NORM_MOMENTUM = 0.1F;

/* One level's sites, and the tables that write there. */
typedef struct {
    SparseTable itself;
    SparseTable neighbours;
    SparseTable children; /* from the level below */
    SparseTable parents;  /* from the level above */
} Sites;

static Sites find_sites(Network *network, const ViewSet *set, int level, int top)
{
    Value live = view_input(network, set, "ends", level);
    Sites sites = {.itself.live = live, .neighbours.live = live, .children.live = live, .parents.live = live};
    sites.neighbours.entries = view_rows(network, set, "neighbours", level);
    sites.children.entries = level > 0 ? view_rows(network, set, "children", level) : NULL;
    sites.parents.entries = level < top ? view_rows(network, set, "parents", level) : NULL;
    return sites;
}

static Value conv_norm(Scope layer, Value x, SparseConv options)
{
    return batch_norm_live(scope(layer, "bn"), sparse_conv(scope(layer, "conv"), x, options),
                           options.table.live);
}

static SparseConv among(SparseTable table, int64_t width)
{
    return (SparseConv){.out = (int)width, .table = table, .reverse = table};
}

static Value residual_block(Scope block, Value x, int width, const Sites *sites)
{
    Scope main = block;
    main.norm_momentum = BLOCK_NORM_MOMENTUM;
    SparseConv same = among(sites->neighbours, width);
    Value y = relu(conv_norm(scope(main, "first"), x, same));
    y = conv_norm(scope(main, "second"), y, same);
    if (value_channels(x) != width)
        x = conv_norm(scope(block, "shortcut"), x, among(sites->itself, width));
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
    for (int level = 0; level <= top; level++)
        sites[level] = find_sites(net.network, set, level, top);
    net.norm_momentum = NORM_MOMENTUM;

    Value x = narrow(view_rows(net.network, set, "colours", 0));
    x = relu(conv_norm(scope(net, "stem"), x, among(sites[0].neighbours, design->widths.items[0])));
    for (int level = 1; level <= top; level++) {
        Scope stage = scope(net, "down.%d", level - 1);
        SparseConv down = {(int)value_channels(x), sites[level].children,
                           .reverse = sites[level - 1].parents};
        skips[level - 1] = x;
        x = relu(conv_norm(stage, x, down));
        x = blocks(stage, x, (int)design->blocks.items[level - 1], (int)design->widths.items[level],
                   &sites[level]);
    }
    for (int level = top - 1; level >= 0; level--) {
        Scope stage = scope(net, "up.%d", top - 1 - level);
        SparseConv up = {up_width, sites[level].parents, sites[level + 1].children, .transposed = true};
        x = concat((Value[]){relu(conv_norm(stage, x, up)), skips[level]}, 2, 1);
        x = blocks(stage, x, (int)design->up_blocks, up_width, &sites[level]);
    }

    Value features = widen(segment_max(scope(net, "pool"), x, sites[0].itself.live, set->views));
    x = linear(scope(net, "head.0"), features, (Linear){.out = up_width});
    return (Encoding){features, linear(scope(net, "head.1"), x,
                                       (Linear){.out = (int)set->settings->tasks.contrast.model.embedding})};
}
