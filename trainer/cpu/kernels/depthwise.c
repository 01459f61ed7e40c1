/* 2D convolutions whose groups fit within a vector: depthwise ones, and ResNeXt's groups of 4 or 8.
 *
 * Each lane is a channel. Lane l of x meets lane l ^ m of y for every member m of a group, so a group needs
 * one product for each member and tap, but only one exchange of lanes for each member. */
#include "base/memory.h"
#include "trainer/cpu/kernels/methods.h"

enum { MAX_SUMS = 8, DEPTHWISE_VECTORS = 4, MAX_SLICES = 64 };

/* Along one axis, what one position meets in the other image: `count` successive positions from `first`. */
typedef struct {
    int first;
    int count;
    int tap; /* which joins it to the first */
} Contact;

/* Walks the pixels of the `centre` image, which is x for the data gradient and otherwise y. */
typedef struct {
    const Convolution *conv;
    const Volume *centre;
    const Volume *other;
    float *centre_values;
    const float *other_values;
    int members;
    int64_t task_lines;
    Contact *contacts[SPATIAL_AXES];
    int tap_steps[SPATIAL_AXES];
    float *weights; /* [taps, channels / LANES, members, LANES]; for the weight gradient, one for each task */
} Walk;

/* The pixels and taps that one pixel of the centre meets. Strides are in elements. */
typedef struct {
    float *centre;
    const float *other;
    float *weights;
    int rows;
    int columns;
    int64_t other_row;
    int64_t other_column;
    int64_t weights_row;
    int64_t weights_column;
} Neighbours;

INLINE Vector exchange_lanes(Vector vector, int member)
{
    typedef int Lanes __attribute__((vector_size(sizeof(Vector))));
    Lanes partners;
    FOR_UNROLLED (int lane = 0; lane < LANES; lane++)
        partners[lane] = lane ^ member;
#ifdef __clang__
    Vector exchanged;
    for (int lane = 0; lane < LANES; lane++)
        exchanged[lane] = vector[partners[lane]];
    return exchanged;
#else
    return __builtin_shuffle(vector, partners);
#endif
}

/* Computes `vectors` vectors of the centre, from channel c on. */
INLINE void gather(int members, int vectors, const Neighbours *near, int c)
{
    Vector sums[MAX_SUMS] = {0};
    for (int row = 0; row < near->rows; row++) {
        const float *other = near->other + row * near->other_row + c;
        int64_t tap = row * near->weights_row + c * members;
        for (int n = near->columns; n > 0; n--, other += near->other_column, tap += near->weights_column)
            FOR_UNROLLED (int i = 0; i < vectors * members; i++)
                sums[i] +=
                    vector_load(other + i / members * LANES) * vector_load(near->weights + tap + i * LANES);
    }
    FOR_UNROLLED (int i = 0; i < vectors; i++) {
        Vector total = sums[i * members];
        FOR_UNROLLED (int member = 1; member < members; member++)
            total += exchange_lanes(sums[i * members + member], member);
        vector_store(near->centre + c + i * LANES, total);
    }
}

/* Adds their share to the weight gradient instead. */
INLINE void scatter(int members, int vectors, const Neighbours *near, int c)
{
    Vector dy[MAX_SUMS];
    FOR_UNROLLED (int i = 0; i < vectors * members; i++)
        dy[i] = exchange_lanes(vector_load(near->centre + c + i / members * LANES), i % members);
    for (int row = 0; row < near->rows; row++) {
        const float *other = near->other + row * near->other_row + c;
        float *dw = near->weights + row * near->weights_row + c * members;
        for (int n = near->columns; n > 0; n--, other += near->other_column, dw += near->weights_column)
            FOR_UNROLLED (int i = 0; i < vectors * members; i++)
                vector_store(dw + i * LANES,
                             vector_load(dw + i * LANES) + vector_load(other + i / members * LANES) * dy[i]);
    }
}

INLINE void visit(bool gradient, int members, int vectors, const Neighbours *near, int c)
{
    if (gradient)
        scatter(members, vectors, near, c);
    else
        gather(members, vectors, near, c);
}

INLINE void walk_line(bool gradient, int members, const Walk *walk, float *weights, int64_t line)
{
    const int vectors = members == 1 ? DEPTHWISE_VECTORS : 1;
    const int channels = walk->centre->channels;
    const int width = walk->centre->size[AXIS_WIDTH];
    const int64_t tap_size = (int64_t)channels * members;
    const int64_t tap_row = walk->conv->window.kernel[AXIS_WIDTH] * tap_size;
    const Contact down = walk->contacts[AXIS_HEIGHT][line % walk->centre->size[AXIS_HEIGHT]];
    const int sample = (int)(line / walk->centre->size[AXIS_HEIGHT]);
    const float *other = walk->other_values + volume_row(walk->other, sample, 0, down.first, 0) * channels;
    Neighbours near = {.centre = walk->centre_values + line * width * channels,
                       .rows = down.count,
                       .other_row = (int64_t)walk->other->size[AXIS_WIDTH] * channels,
                       .other_column = channels,
                       .weights_row = walk->tap_steps[AXIS_HEIGHT] * tap_row,
                       .weights_column = walk->tap_steps[AXIS_WIDTH] * tap_size};
    for (int w = 0; w < width; w++, near.centre += channels) {
        Contact across = walk->contacts[AXIS_WIDTH][w];
        near.columns = across.count;
        near.other = other + (int64_t)across.first * channels;
        near.weights = weights + down.tap * tap_row + across.tap * tap_size;
        int c = 0;
        for (; c + vectors * LANES <= channels; c += vectors * LANES)
            visit(gradient, members, vectors, &near, c);
        for (; c < channels; c += LANES)
            visit(gradient, members, 1, &near, c);
    }
}

static int64_t walk_lines(const Walk *walk)
{
    return (int64_t)walk->centre->samples * walk->centre->size[AXIS_HEIGHT];
}

static void walk_task(const void *context, int64_t task)
{
    const Walk *walk = context;
    bool gradient = walk->conv->op == OP_CONV_BACKWARD_WEIGHTS;
    float *weights = walk->weights + (gradient ? task * convolution_weights(walk->conv) : 0);
    if (gradient)
        memset(weights, 0, (size_t)convolution_weights(walk->conv) * sizeof(float));
    Part lines = part_of(walk_lines(walk), walk->task_lines, task);
    static const int group_sizes[] = {1, 4, MAX_SUMS};
    for (int64_t line = lines.first; line < lines.first + lines.count; line++)
        FOR_UNROLLED (size_t i = 0; i < COUNT_OF(group_sizes); i++) {
            if (walk->members != group_sizes[i] || group_sizes[i] > LANES)
                continue;
            if (gradient)
                walk_line(true, group_sizes[i], walk, weights, line);
            else
                walk_line(false, group_sizes[i], walk, weights, line);
        }
}

static void find_contacts(Walk *walk, int axis)
{
    const Window *window = &walk->conv->window;
    bool backward = walk->conv->op == OP_CONV_BACKWARD_DATA;
    walk->tap_steps[axis] = backward ? -window->stride[axis] : 1;
    for (int at = 0; at < walk->centre->size[axis]; at++) {
        Reach reach = backward ? window_outputs(window, axis, at, walk->other->size[axis])
                               : window_inputs(window, axis, at, walk->other->size[axis]);
        int tap = backward ? at - window_origin(window, axis, reach.first)
                           : reach.first - window_origin(window, axis, at);
        walk->contacts[axis][at] =
            reach.end > reach.first ? (Contact){reach.first, reach.end - reach.first, tap} : (Contact){0};
    }
}

/* Copies the weights to the walk's order, or their gradient back. Lanes are channels of the other image. */
static void rearrange(const Walk *walk, float *w, float *arranged)
{
    OpKind op = walk->conv->op;
    int taps = convolution_taps(walk->conv);
    int members = walk->members;
    for (int tap = 0; tap < taps; tap++)
        for (int first = 0; first < walk->centre->channels; first += LANES)
            for (int i = 0; i < members * LANES; i++, arranged++) {
                int own = first + i % LANES;
                int partner = own ^ (i / LANES);
                int filter = op == OP_CONV_BACKWARD_DATA ? own : partner;
                int channel = op == OP_CONV_BACKWARD_DATA ? partner : own;
                float *weight = w + (filter * taps + tap) * members + (channel & (members - 1));
                if (op == OP_CONV_BACKWARD_WEIGHTS)
                    *weight = *arranged;
                else
                    *arranged = *weight;
            }
}

static bool depthwise_suits(const Convolution *conv)
{
    int members = conv->x.channels / conv->groups;
    return convolution_is_flat(conv) && conv->groups > 1 && conv->x.channels == conv->y.channels &&
           conv->x.channels % LANES == 0 && (members == 1 || members == 4 || members == MAX_SUMS) &&
           members <= LANES;
}

static void depthwise_run(const Convolution *conv, const ConvolutionData *data, Scratch *scratch)
{
    bool backward = conv->op == OP_CONV_BACKWARD_DATA;
    bool gradient = conv->op == OP_CONV_BACKWARD_WEIGHTS;
    Walk walk = {.conv = conv,
                 .centre = backward ? &conv->x : &conv->y,
                 .other = backward ? &conv->y : &conv->x,
                 .centre_values = backward ? data->x : data->y,
                 .other_values = backward ? data->y : data->x,
                 .members = conv->x.channels / conv->groups};
    walk.task_lines =
        greater(divide_up(PARALLEL_GRAIN, walk.centre->size[AXIS_WIDTH] * walk.centre->channels),
                divide_up(walk_lines(&walk), MAX_SLICES));
    int64_t tasks = divide_up(walk_lines(&walk), walk.task_lines);
    float *arranged = scratch_take(scratch, convolution_weights(conv));
    walk.weights = gradient ? scratch_take(scratch, tasks * convolution_weights(conv)) : arranged;
    for (int axis = AXIS_HEIGHT; axis <= AXIS_WIDTH; axis++)
        walk.contacts[axis] = scratch_take_bytes(scratch, walk.centre->size[axis] * sizeof(Contact));
    if (!scratch->memory)
        return;
    find_contacts(&walk, AXIS_HEIGHT);
    find_contacts(&walk, AXIS_WIDTH);
    if (!gradient)
        rearrange(&walk, data->w, arranged);
    parallel_for(tasks, walk_task, &walk);
    if (gradient) {
        sum_parts(walk.weights, tasks, convolution_weights(conv), arranged);
        rearrange(&walk, data->w, arranged);
    }
}

const Method depthwise_method = {depthwise_suits, depthwise_run};
