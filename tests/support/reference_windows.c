/* References for convolutions, matrix products, pooling and resizing. */
#include <math.h>

#include "tests/support/reference.h"

/* A window sliding over an input. Rows count samples and positions, without the channels. */
typedef struct {
    const Window *window;
    const Tensor *input;
    const Tensor *output;
} Slide;

static int places_of(const Window *window)
{
    return window->kernel[0] * window->kernel[1] * window->kernel[2];
}

/* The input row under one place of an output row's window, or -1 in the padding. */
static int64_t input_row(const Slide *slide, int64_t output_row, int place)
{
    const Window *window = slide->window;
    int64_t row = 0;
    int64_t pitch = 1;
    int axis = SPATIAL_AXES - 1;
    for (int dim = slide->input->shape.rank - 2; dim >= 1; dim--, axis--) {
        int64_t inputs = slide->input->shape.dims[dim];
        int64_t outputs = slide->output->shape.dims[dim];
        int64_t at = output_row % outputs * window->stride[axis] - window->padding[axis] +
                     place % window->kernel[axis];
        if (at < 0 || at >= inputs)
            return -1;
        row += at * pitch;
        pitch *= inputs;
        output_row /= outputs;
        place /= window->kernel[axis];
    }
    return output_row * pitch + row;
}

/* The three passes sum the same products of an input, a weight and an output; each solves for one of them. */
static void convolve(const Call *call, const Slide *slide, double *x, double *w, double *y)
{
    int places = places_of(slide->window);
    int64_t channels = tensor_channels(slide->input);
    int64_t filters = tensor_channels(slide->output);
    int64_t group_channels = channels / call->params.conv.groups;
    int64_t group_filters = filters / call->params.conv.groups;
    for (int64_t pair = 0; pair < tensor_rows(slide->output) * places; pair++) {
        int64_t row = pair / places;
        int place = (int)(pair % places);
        int64_t from = input_row(slide, row, place);
        for (int64_t k = 0; from >= 0 && k < filters; k++) {
            double *inputs = x + from * channels + k / group_filters * group_channels;
            double *weights = w + (k * places + place) * group_channels;
            double *output = y + row * filters + k;
            for (int64_t c = 0; c < group_channels; c++)
                if (call->kind == CALL_CONV)
                    *output += inputs[c] * weights[c];
                else if (call->kind == CALL_CONV_BACKWARD_DATA)
                    inputs[c] += *output * weights[c];
                else
                    weights[c] += *output * inputs[c];
        }
    }
}

void reference_conv(const Call *call, double *const v[])
{
    const Tensor *y = &call->operands[CONV_Y];
    Slide slide = {&call->params.conv.window, &call->operands[CONV_X], y};
    convolve(call, &slide, v[CONV_X], v[CONV_W], v[CONV_Y]);
    for (int64_t i = 0; i < tensor_count(y); i++) {
        double bias = v[CONV_BIAS] ? v[CONV_BIAS][i % tensor_channels(y)] : 0;
        double residual = v[CONV_RESIDUAL] ? v[CONV_RESIDUAL][i] : 0;
        v[CONV_Y][i] = reference_activate(call->params.conv.activation, v[CONV_Y][i] + bias + residual);
    }
}

void reference_conv_backward_data(const Call *call, double *const v[])
{
    Slide slide = {&call->params.conv.window, &call->operands[CONV_BACKWARD_DATA_DX],
                   &call->operands[CONV_BACKWARD_DATA_DY]};
    convolve(call, &slide, v[CONV_BACKWARD_DATA_DX], v[CONV_BACKWARD_DATA_W], v[CONV_BACKWARD_DATA_DY]);
    const Tensor *dx = &call->operands[CONV_BACKWARD_DATA_DX];
    for (int64_t i = 0; i < tensor_count(dx); i++) {
        double *value = &v[CONV_BACKWARD_DATA_DX][i];
        *value += v[CONV_BACKWARD_DATA_BIAS] ? v[CONV_BACKWARD_DATA_BIAS][i % tensor_channels(dx)] : 0;
        *value += v[CONV_BACKWARD_DATA_RESIDUAL] ? v[CONV_BACKWARD_DATA_RESIDUAL][i] : 0;
        if (v[CONV_BACKWARD_DATA_ACTIVATED])
            *value *=
                reference_slope_at_output(call->params.conv.activation, v[CONV_BACKWARD_DATA_ACTIVATED][i]);
    }
}

void reference_conv_backward_weights(const Call *call, double *const v[])
{
    Slide slide = {&call->params.conv.window, &call->operands[CONV_BACKWARD_WEIGHTS_X],
                   &call->operands[CONV_BACKWARD_WEIGHTS_DY]};
    convolve(call, &slide, v[CONV_BACKWARD_WEIGHTS_X], v[CONV_BACKWARD_WEIGHTS_DW],
             v[CONV_BACKWARD_WEIGHTS_DY]);
    for (int64_t i = 0; v[CONV_BACKWARD_WEIGHTS_DBIAS] && i < tensor_count(slide.output); i++)
        v[CONV_BACKWARD_WEIGHTS_DBIAS][i % tensor_channels(slide.output)] += v[CONV_BACKWARD_WEIGHTS_DY][i];
}

void reference_matmul(const Call *call, double *const v[])
{
    const MatmulParams *params = &call->params.matmul;
    const Tensor *y = &call->operands[MATMUL_Y];
    int64_t rows = y->shape.dims[y->shape.rank - 2];
    int64_t columns = tensor_channels(y);
    int64_t depth = tensor_count(&call->operands[MATMUL_A]) / tensor_rows(y);
    for (int64_t i = 0; i < tensor_count(y); i++) {
        const double *a = v[MATMUL_A] + i / (rows * columns) * rows * depth;
        const double *b = v[MATMUL_B] + i / (rows * columns) * depth * columns;
        int64_t m = i / columns % rows;
        int64_t n = i % columns;
        for (int64_t k = 0; k < depth; k++)
            v[MATMUL_Y][i] += a[params->transpose_a ? k * rows + m : m * depth + k] *
                              b[params->transpose_b ? n * depth + k : k * columns + n];
        if (v[MATMUL_BIAS])
            v[MATMUL_Y][i] += v[MATMUL_BIAS][n];
        v[MATMUL_Y][i] = reference_activate(params->activation, v[MATMUL_Y][i]);
    }
}

void reference_max_pool(const Call *call, double *const v[])
{
    Slide slide = {&call->params.pool, &call->operands[MAX_POOL_X], &call->operands[MAX_POOL_Y]};
    int64_t channels = tensor_channels(slide.input);
    for (int64_t i = 0; i < tensor_count(slide.output); i++) {
        int winner = -1;
        for (int place = 0; place < places_of(slide.window); place++) {
            int64_t from = input_row(&slide, i / channels, place);
            if (from < 0)
                continue;
            double value = v[MAX_POOL_X][from * channels + i % channels];
            if (winner < 0 || value > v[MAX_POOL_Y][i] || isnan(value)) {
                winner = place;
                v[MAX_POOL_Y][i] = value;
            }
        }
        if (v[MAX_POOL_ARGMAX])
            v[MAX_POOL_ARGMAX][i] = winner;
    }
}

void reference_max_pool_backward(const Call *call, double *const v[])
{
    Slide slide = {&call->params.pool, &call->operands[MAX_POOL_BACKWARD_DX],
                   &call->operands[MAX_POOL_BACKWARD_DY]};
    int64_t channels = tensor_channels(slide.input);
    for (int64_t i = 0; i < tensor_count(slide.output); i++) {
        int64_t from = input_row(&slide, i / channels, (int)v[MAX_POOL_BACKWARD_ARGMAX][i]);
        v[MAX_POOL_BACKWARD_DX][from * channels + i % channels] += v[MAX_POOL_BACKWARD_DY][i];
    }
}

/* What the input position `in` of `inputs` contributes to the output position `out` of `outputs`. */
static double contribution(Interpolation interpolation, int64_t in, int64_t inputs, int64_t out,
                           int64_t outputs)
{
    if (interpolation == INTERPOLATE_NEAREST)
        return in == out * inputs / outputs;
    double centre = ((double)out + 0.5) * (double)inputs / (double)outputs - 0.5;
    return fmax(0, 1 - fabs(fmin(fmax(centre, 0), (double)inputs - 1) - (double)in));
}

static double row_contribution(const Call *call, const Tensor *x, int64_t in, const Tensor *y, int64_t out)
{
    double weight = 1;
    for (int axis = x->shape.rank - 2; axis >= 1 && weight != 0; axis--) {
        int64_t inputs = x->shape.dims[axis];
        int64_t outputs = y->shape.dims[axis];
        weight *= contribution(call->params.interpolation, in % inputs, inputs, out % outputs, outputs);
        in /= inputs;
        out /= outputs;
    }
    return in == out ? weight : 0;
}

void reference_resize(const Call *call, double *const v[])
{
    const Tensor *from = &call->operands[RESIZE_FROM];
    const Tensor *to = &call->operands[RESIZE_TO];
    int64_t channels = tensor_channels(to);
    int64_t sources = tensor_rows(from);
    for (int64_t row = 0; row < tensor_rows(to); row++)
        for (int64_t source = 0; source < sources; source++) {
            double weight = call->kind == CALL_RESIZE ? row_contribution(call, from, source, to, row)
                                                      : row_contribution(call, to, row, from, source);
            for (int64_t c = 0; weight != 0 && c < channels; c++)
                v[RESIZE_TO][row * channels + c] += weight * v[RESIZE_FROM][source * channels + c];
        }
}
