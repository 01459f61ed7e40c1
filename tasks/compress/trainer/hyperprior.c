/* Four small networks and two entropy models. The networks' names follow the paper, and CompressAI. */
#include "tasks/compress/trainer/hyperprior.h"

#include "base/canvas.h"
#include "tasks/compress/trainer/codec/scales.h"
#include "tasks/compress/trainer/layers.h"

enum { STAGES = 4 };

typedef struct {
    int64_t width;
    int64_t latents;
    double gdn_beta;
} Design;

static Design design_of(Value x)
{
    const Settings *settings = network_settings(network_of(x));
    const CompressModel *own = &settings->tasks.compress.model;
    return (Design){settings->model.width, own->latents, own->gdn_beta};
}

static Scope part(Value x, const char *name)
{
    return scope(scope_root(network_of(x)), "%s", name);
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
    Scope net = part(image, "g_a");
    Value x = narrow(image);
    for (int i = 0; i < STAGES - 1; i++) {
        x = conv(scope(net, "%d", 2 * i), x, resampling(design.width));
        x = gdn(scope(net, "%d", 2 * i + 1), x, (Gdn){.beta = design.gdn_beta});
    }
    return widen(conv(scope(net, "6"), x, resampling(design.latents)));
}

Value hyperprior_synthesis(Value y)
{
    Design design = design_of(y);
    Scope net = part(y, "g_s");
    Value x = narrow(y);
    for (int i = 0; i < STAGES - 1; i++) {
        x = conv_transposed(scope(net, "%d", 2 * i), x, resampling(design.width));
        x = gdn(scope(net, "%d", 2 * i + 1), x, (Gdn){.inverse = true, .beta = design.gdn_beta});
    }
    return widen(conv_transposed(scope(net, "6"), x, resampling(RGB)));
}

static Value hyper_analysis(Scope net, Value y)
{
    int64_t width = design_of(y).width;
    Value x = narrow(unary(ELEMENT_ABS, y));
    x = relu(conv(scope(net, "0"), x, level(width)));
    x = relu(conv(scope(net, "2"), x, resampling(width)));
    return widen(conv(scope(net, "4"), x, resampling(width)));
}

/* codec/scales.c computes the same in integers. */
static Value hyper_synthesis(Scope net, Value z)
{
    Design design = design_of(z);
    Value x = relu(conv_transposed(scope(net, "0"), narrow(z), resampling(design.width)));
    x = relu(conv_transposed(scope(net, "2"), x, resampling(design.width)));
    x = relu(conv_transposed(scope(net, "4"), x, level(design.latents)));
    return binary_with(ELEMENT_AT_LEAST, widen(x), SCALE_LEAST);
}

Code hyperprior_entropy(Value y)
{
    Code code;
    code.z = quantize(part(y, "z"), hyper_analysis(part(y, "h_a"), y));
    code.z_bits = learned_bits(part(y, "prior"), code.z);
    Value scales = hyper_synthesis(part(y, "h_s"), code.z);
    code.y = quantize(part(y, "y"), y);
    layer_begin(part(y, "conditional"), "Gaussian");
    code.y_bits = layer_end(binary(ELEMENT_GAUSSIAN_BITS, code.y, scales));
    return code;
}
