/* Dilated convolution, by an ordinary one.
 *
 * Taps that are d apart only ever join places with the same remainder by d. So the d remainders become
 * separate samples, in which those places are neighbours, and every fast method of convolution applies. */
#include "base/memory.h"
#include "trainer/operations/operations.h"

static Value remainders_to_samples(Value x, int axis, int apart)
{
    Shape split = shape_split(x->shape, axis, apart);
    Shape folded = shape_resize(shape_resize(x->shape, axis, split.dims[axis]), 0, value_samples(x) * apart);
    return reshape(permute(reshape(x, split), axes_moved(split.rank, axis + 1, 1)), folded);
}

static Value samples_to_remainders(Value y, int axis, int apart)
{
    Shape split = shape_split(y->shape, 0, apart);
    Shape unfolded =
        shape_resize(shape_resize(y->shape, axis, y->shape.dims[axis] * apart), 0, split.dims[0]);
    return reshape(permute(reshape(y, split), axes_moved(split.rank, 1, axis + 1)), unfolded);
}

/* Deals with the axes from `axis` on. */
static Value convolve_from(int axis, Value x, Value w, Value bias, ConvParams params, const int *dilation)
{
    if (axis == x->shape.rank)
        return convolve(x, w, bias, params);
    int side = window_side(x->shape.rank, axis);
    int apart = dilation[side];
    int *kernel = &params.window.kernel[side];
    int *padding = &params.window.padding[side];
    int64_t places = x->shape.dims[axis] + 2 * *padding - apart * (*kernel - 1); /* of y, at stride 1 */

    /* On a small map, the outer taps see nothing but padding. */
    while (apart > 1 && *kernel > 2 && *padding >= apart && places <= *padding) {
        *kernel -= 2;
        *padding -= apart;
        w = slice(w, axis, 1, *kernel);
    }
    if (places < 1)
        window_fail(network_of(x));
    if (apart == 1 || *kernel == 1 || places < 1)
        return convolve_from(axis + 1, x, w, bias, params, dilation);

    int margin = *padding % apart ? *padding : 0;
    int stride = params.window.stride[side];
    *padding = (*padding - margin) / apart;
    params.window.stride[side] = 1;
    x = pad(x, axis, margin, divide_up(x->shape.dims[axis] + 2 * margin, apart) * apart, 0);
    Value y = convolve_from(axis + 1, remainders_to_samples(x, axis, apart), w, bias, params, dilation);
    return slice_every(samples_to_remainders(y, axis, apart), axis, 0, divide_up(places, stride), stride);
}

Value convolve_dilated(Value x, Value w, Value bias, ConvParams params, const int dilation[SPATIAL_AXES])
{
    return convolve_from(FIRST_SPATIAL_AXIS, x, w, bias, params, dilation);
}
