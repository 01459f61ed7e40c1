/* Four small networks and two entropy models. The networks' names follow the paper, and CompressAI. */
#include "tasks/compress/trainer/hyperprior.h"

#include "base/canvas.h"
#include "tasks/compress/trainer/codec/scales.h"
#include "trainer/graph/maps.h"

enum { STAGES = 4 };

typedef struct {
    int64_t width;
    int64_t latents;
    double gdn_beta;
} Design;

static Design design_of(Value x)
{
    const Settings *settings = graph_settings(x->graph);
    const CompressModel *own = &settings->tasks.compress.model;
    return (Design){settings->model.width, own->latents, own->gdn_beta};
}

static Scope network(Value x, const char *name)
{
    return scope(scope_root(x->graph), "%s", name);
}

static Value in_precision(Value x)
{
    return cast(x, x->graph->options.precision);
}

/* One that halves the sides, or doubles them if it is transposed. */
static Conv resampling(int64_t out)
{
    return (Conv){.out = (int)out, .kernel = 5, .stride = 2, .bias = true};
}

static Conv level(int64_t out)
{
    return (Conv){.out = (int)out, .kernel = 3, .bias = true};
}

Value hyperprior_analysis(Value image)
{
    Design design = design_of(image);
    Scope net = network(image, "g_a");
    Value x = in_precision(image);
    for (int i = 0; i < STAGES - 1; i++) {
        x = conv(scope(net, "%d", 2 * i), x, resampling(design.width));
        x = gdn(scope(net, "%d", 2 * i + 1), x, (Gdn){.beta = design.gdn_beta});
    }
    return cast(conv(scope(net, "6"), x, resampling(design.latents)), DTYPE_F32);
}

Value hyperprior_synthesis(Value y)
{
    Design design = design_of(y);
    Scope net = network(y, "g_s");
    Value x = in_precision(y);
    for (int i = 0; i < STAGES - 1; i++) {
        x = conv_transposed(scope(net, "%d", 2 * i), x, resampling(design.width));
        x = gdn(scope(net, "%d", 2 * i + 1), x, (Gdn){.inverse = true, .beta = design.gdn_beta});
    }
    return cast(conv_transposed(scope(net, "6"), x, resampling(RGB)), DTYPE_F32);
}

static Value hyper_analysis(Scope net, Value y)
{
    int64_t width = design_of(y).width;
    Value x = in_precision(map(MAP_ABS, y));
    x = relu(conv(scope(net, "0"), x, level(width)));
    x = relu(conv(scope(net, "2"), x, resampling(width)));
    return cast(conv(scope(net, "4"), x, resampling(width)), DTYPE_F32);
}

/* codec/scales.c computes the same in integers. */
static Value hyper_synthesis(Scope net, Value z)
{
    Design design = design_of(z);
    Value x = relu(conv_transposed(scope(net, "0"), in_precision(z), resampling(design.width)));
    x = relu(conv_transposed(scope(net, "2"), x, resampling(design.width)));
    x = relu(conv_transposed(scope(net, "4"), x, level(design.latents)));
    return at_least(cast(x, DTYPE_F32), SCALE_LEAST);
}

Code hyperprior_entropy(Value y)
{
    Code code;
    code.z = quantize(network(y, "z"), hyper_analysis(network(y, "h_a"), y));
    code.z_bits = learned_bits(network(y, "prior"), code.z);
    Value scales = hyper_synthesis(network(y, "h_s"), code.z);
    code.y = quantize(network(y, "y"), y);
    layer_begin(network(y, "conditional"), "Gaussian");
    code.y_bits = layer_end(map_pair(MAP_GAUSSIAN_BITS, code.y, scales));
    return code;
}
