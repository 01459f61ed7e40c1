/* Convolutions whose groups fit within a vector, such as ResNeXt's groups of 4 or 8.
 *
 * Each lane is a channel. Lane l of x meets lane l ^ m of y for every member m of a group, so a group needs
 * one product for each member and tap, but only one exchange of lanes for each member. */
#include "base/memory.h"
#include "trainer/cpu/kernels/convolvers.h"

enum {
    MAX_SUMS = 8,    /* vectors held in registers */
    MAX_SLICES = 64, /* tasks, each of which sums a weight gradient of its own */
    MAX_ROWS = 64,   /* of a filter, over its depth and height */
};

/* The members that a group may have. Each size gets a loop of its own. */
static const int group_sizes[] = {4, MAX_SUMS};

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

/* A line of the other image that a line of the centre meets, and the line of taps that joins them. */
typedef struct {
    const float *other;
    float *weights;
} Row;

/* The pixels and taps that one pixel of the centre meets: the same columns of each row. Offsets and strides
 * are in elements. */
typedef struct {
    float *centre;
    Row rows[MAX_ROWS];
    int row_count;
    int columns;
    int64_t other_first;
    int64_t other_column;
    int64_t weights_first;
    int64_t weights_column;
} Neighbours;

INLINE Vector exchange_lanes(Vector vector, int member)
{
    VectorWords partners = {0};
    FOR_UNROLLED (int lane = 0; lane < LANES; lane++)
        partners[lane] = lane ^ member;
    return vector_shuffle(vector, vector, partners);
}

/* Computes `vectors` vectors of the centre, from channel c on. */
INLINE void gather(int members, int vectors, const Neighbours *near, int c)
{
    Vector sums[MAX_SUMS] = {0};
    for (const Row *row = near->rows; row < near->rows + near->row_count; row++) {
        const float *other = row->other + near->other_first + c;
        const float *w = row->weights + near->weights_first + c * members;
        for (int n = near->columns; n > 0; n--, other += near->other_column, w += near->weights_column)
            FOR_UNROLLED (int i = 0; i < vectors * members; i++)
                sums[i] += vector_load(other + i / members * LANES) * vector_load(w + i * LANES);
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
    /* Copies, or the stores below might for all the compiler knows change them. */
    const int columns = near->columns;
    const int64_t other_column = near->other_column;
    const int64_t weights_column = near->weights_column;
    for (const Row *row = near->rows; row < near->rows + near->row_count; row++) {
        const float *other = row->other + near->other_first + c;
        float *dw = row->weights + near->weights_first + c * members;
        for (int n = columns; n > 0; n--, other += other_column, dw += weights_column)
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

static void find_rows(const Walk *walk, float *weights, int64_t line, Neighbours *near)
{
    const int channels = walk->centre->channels;
    Place place = volume_place(walk->centre, line * walk->centre->size[AXIS_WIDTH]);
    Contact deep = walk->contacts[AXIS_DEPTH][place.at[AXIS_DEPTH]];
    Contact down = walk->contacts[AXIS_HEIGHT][place.at[AXIS_HEIGHT]];
    near->row_count = 0;
    for (int d = 0; d < deep.count; d++)
        for (int h = 0; h < down.count; h++) {
            int64_t pixel = volume_row(walk->other, place.sample, deep.first + d, down.first + h, 0);
            int64_t tap = window_tap(&walk->conv->window, deep.tap + d * walk->tap_steps[AXIS_DEPTH],
                                     down.tap + h * walk->tap_steps[AXIS_HEIGHT], 0);
            Row *row = &near->rows[near->row_count++];
            row->other = walk->other_values + pixel * channels;
            row->weights = weights + tap * channels * walk->members;
        }
}

INLINE void walk_line(bool gradient, int members, const Walk *walk, float *weights, int64_t line)
{
    const int vectors = MAX_SUMS / members;
    const int channels = walk->centre->channels;
    const int width = walk->centre->size[AXIS_WIDTH];
    const int64_t tap_size = (int64_t)channels * members;
    Neighbours near;
    near.centre = walk->centre_values + line * width * channels;
    near.other_column = channels;
    near.weights_column = walk->tap_steps[AXIS_WIDTH] * tap_size;
    find_rows(walk, weights, line, &near);
    for (int w = 0; w < width; w++, near.centre += channels) {
        Contact across = walk->contacts[AXIS_WIDTH][w];
        near.columns = across.count;
        near.other_first = (int64_t)across.first * channels;
        near.weights_first = across.tap * tap_size;
        int c = 0;
        for (; c + vectors * LANES <= channels; c += vectors * LANES)
            visit(gradient, members, vectors, &near, c);
        for (; c + LANES <= channels; c += LANES)
            visit(gradient, members, 1, &near, c);
    }
}

static void walk_task(const void *context, int64_t task)
{
    const Walk *walk = context;
    bool gradient = walk->conv->kind == CALL_CONV_BACKWARD_WEIGHTS;
    float *weights = walk->weights + (gradient ? task * convolution_weights(walk->conv) : 0);
    if (gradient)
        memset(weights, 0, (size_t)convolution_weights(walk->conv) * sizeof(float));
    Part lines = part_of(volume_lines(walk->centre), walk->task_lines, task);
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
    bool backward = walk->conv->kind == CALL_CONV_BACKWARD_DATA;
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
    CallKind kind = walk->conv->kind;
    int taps = convolution_taps(walk->conv);
    int members = walk->members;
    for (int tap = 0; tap < taps; tap++)
        for (int first = 0; first < walk->centre->channels; first += LANES)
            for (int i = 0; i < members * LANES; i++, arranged++) {
                int own = first + i % LANES;
                int partner = own ^ (i / LANES);
                int filter = kind == CALL_CONV_BACKWARD_DATA ? own : partner;
                int channel = kind == CALL_CONV_BACKWARD_DATA ? partner : own;
                float *weight = w + (filter * taps + tap) * members + (channel & (members - 1));
                if (kind == CALL_CONV_BACKWARD_WEIGHTS)
                    *weight = *arranged;
                else
                    *arranged = *weight;
            }
}

static bool has_loop_for(int members)
{
    for (size_t i = 0; i < COUNT_OF(group_sizes); i++)
        if (members == group_sizes[i])
            return members <= LANES;
    return false;
}

bool grouped_takes(const Call *call)
{
    Convolution conv = convolution_of(call);
    int members = conv.x.channels / conv.groups;
    if (conv.groups == 1 || conv.x.channels != conv.y.channels ||
        conv.window.kernel[AXIS_DEPTH] * conv.window.kernel[AXIS_HEIGHT] > MAX_ROWS)
        return false;
    return conv.x.channels % LANES == 0 && has_loop_for(members);
}

void grouped_convolve(const Convolution *conv, const ConvolutionData *data, Scratch *scratch)
{
    bool backward = conv->kind == CALL_CONV_BACKWARD_DATA;
    bool gradient = conv->kind == CALL_CONV_BACKWARD_WEIGHTS;
    Walk walk = {.conv = conv,
                 .centre = backward ? &conv->x : &conv->y,
                 .other = backward ? &conv->y : &conv->x,
                 .centre_values = backward ? data->x : data->y,
                 .other_values = backward ? data->y : data->x,
                 .members = conv->x.channels / conv->groups};
    walk.task_lines =
        greater(divide_up(PARALLEL_GRAIN, walk.centre->size[AXIS_WIDTH] * walk.centre->channels),
                divide_up(volume_lines(walk.centre), MAX_SLICES));
    int64_t tasks = divide_up(volume_lines(walk.centre), walk.task_lines);
    float *arranged = scratch_take(scratch, convolution_weights(conv));
    walk.weights = gradient ? scratch_take(scratch, tasks * convolution_weights(conv)) : arranged;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        walk.contacts[axis] = scratch_take_bytes(scratch, walk.centre->size[axis] * sizeof(Contact));
    if (!scratch->memory)
        return;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        find_contacts(&walk, axis);
    if (!gradient)
        rearrange(&walk, data->w, arranged);
    parallel_for(tasks, walk_task, &walk);
    if (gradient) {
        sum_parts(walk.weights, tasks, convolution_weights(conv), arranged);
        rearrange(&walk, data->w, arranged);
    }
}
