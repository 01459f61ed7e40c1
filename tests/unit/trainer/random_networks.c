/* Seeded random networks of views, broadcasts, sums, products, norms and attention, compiled with and without
 * fusion. Their losses and gradients are held against the same arithmetic on plain arrays of doubles, and its
 * differences.
 *
 * An argument is the number of networks to try. */
#include "tests/support/expect.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/random.h"
#include "trainer/learner.h"
#include "trainer/models/layers.h"

enum { PARAMETERS = 3, OPERATIONS = 14, MOST_ELEMENTS = 400, MOST_AXES = 5 };

static int network_count = 300;

/* A value of the network, and what it should hold, row-major. */
typedef struct {
    Value value; /* NULL while only the doubles are computed */
    Shape shape;
    double data[MOST_ELEMENTS];
} Twin;

static struct {
    uint64_t seed;
    uint64_t draws;
    Network *network;
    double weights[PARAMETERS][MOST_ELEMENTS];
    int64_t counts[PARAMETERS];
    Twin twins[PARAMETERS + OPERATIONS];
    int count;
} story;

static int64_t draw(int64_t below)
{
    return (int64_t)(random_at(story.seed, story.draws++) % (uint64_t)below);
}

static void index_at(Shape shape, int64_t place, int64_t index[SHAPE_MAX_RANK])
{
    for (int axis = shape.rank - 1; axis >= 0; place /= shape.dims[axis--])
        index[axis] = place % shape.dims[axis];
}

/* The place in `shape` of an index with `rank` axes, by the rules of broadcasting. */
static int64_t place_of(Shape shape, const int64_t *index, int rank)
{
    int64_t place = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        place = place * shape.dims[axis] + index[rank - shape.rank + axis] % shape.dims[axis];
    return place;
}

/* Goes over the places and indices of a shape. */
#define EACH(shape)                                      \
    for (int64_t place = 0, index[SHAPE_MAX_RANK] = {0}; \
         place < shape_count(shape) && (index_at(shape, place, index), true); place++)

/* ---- Each of these makes y from x, or declines ---- */

static bool make_unary(const Twin *x, Twin *y)
{
    static const Element elements[] = {ELEMENT_TANH, ELEMENT_SIGMOID, ELEMENT_SILU, ELEMENT_SOFTPLUS};
    int64_t which = draw(COUNT_OF(elements));
    y->shape = x->shape;
    for (int64_t i = 0; i < shape_count(y->shape); i++) {
        double a = x->data[i];
        y->data[i] = (const double[]){tanh(a), 1 / (1 + exp(-a)), a / (1 + exp(-a)), log1p(exp(a))}[which];
    }
    y->value = x->value ? unary(elements[which], x->value) : NULL;
    return true;
}

static bool make_binary(const Twin *x, Twin *y)
{
    static const Element elements[] = {ELEMENT_ADD, ELEMENT_SUB, ELEMENT_MUL};
    int64_t which = draw(COUNT_OF(elements));
    const Twin *other = &story.twins[draw(story.count)];
    y->shape = shape_broadcast(x->shape, other->shape);
    if (!shape_expands(x->shape, y->shape) || !shape_expands(other->shape, y->shape) ||
        shape_count(y->shape) > MOST_ELEMENTS)
        return false;
    EACH (y->shape) {
        double a = x->data[place_of(x->shape, index, y->shape.rank)];
        double b = other->data[place_of(other->shape, index, y->shape.rank)];
        y->data[place] = (const double[]){a + b, a - b, a * b}[which];
    }
    y->value = x->value ? binary(elements[which], x->value, other->value) : NULL;
    return true;
}

static bool make_permuted(const Twin *x, Twin *y)
{
    Axes axes = {.rank = x->shape.rank};
    for (int axis = 0; axis < axes.rank; axis++) {
        int64_t other = draw(axis + 1);
        axes.from[axis] = axes.from[other];
        axes.from[other] = axis;
    }
    y->shape = shape_permute(x->shape, axes);
    EACH (y->shape) {
        int64_t source[SHAPE_MAX_RANK] = {0};
        for (int axis = 0; axis < axes.rank; axis++)
            source[axes.from[axis]] = index[axis];
        y->data[place] = x->data[place_of(x->shape, source, axes.rank)];
    }
    y->value = x->value ? permute(x->value, axes) : NULL;
    return true;
}

static bool make_reshaped(const Twin *x, Twin *y)
{
    *y = *x;
    y->shape = shape_at_rank(SCALAR, 1 + (int)draw(MOST_AXES));
    for (int64_t rest = shape_count(x->shape), factor = 2; rest > 1; factor++)
        for (; rest % factor == 0; rest /= factor)
            y->shape.dims[draw(y->shape.rank)] *= factor;
    y->value = x->value ? reshape(x->value, y->shape) : NULL;
    return true;
}

static void take_slice(const Twin *x, int axis, int64_t first, int64_t count, Twin *y)
{
    y->shape = shape_resize(x->shape, axis, count);
    EACH (y->shape) {
        index[axis] += first;
        y->data[place] = x->data[place_of(x->shape, index, x->shape.rank)];
    }
    y->value = x->value ? slice(x->value, axis, first, count) : NULL;
}

static bool make_sliced(const Twin *x, Twin *y)
{
    int axis = (int)draw(x->shape.rank);
    int64_t first = draw(x->shape.dims[axis]);
    take_slice(x, axis, first, 1 + draw(x->shape.dims[axis] - first), y);
    return true;
}

static bool make_joined(const Twin *x, Twin *y)
{
    const Twin *other = &story.twins[draw(story.count)];
    int axis = (int)draw(x->shape.rank);
    int64_t size = x->shape.dims[axis];
    y->shape = shape_resize(x->shape, axis, size + other->shape.dims[axis]);
    if (!shape_equal(shape_resize(other->shape, axis, size), x->shape) ||
        shape_count(y->shape) > MOST_ELEMENTS)
        return false;
    EACH (y->shape) {
        const Twin *part = index[axis] < size ? x : other;
        index[axis] -= index[axis] < size ? 0 : size;
        y->data[place] = part->data[place_of(part->shape, index, y->shape.rank)];
    }
    y->value = x->value ? concat((Value[]){x->value, other->value}, 2, axis) : NULL;
    return true;
}

static bool make_expanded(const Twin *x, Twin *y)
{
    y->shape = shape_at_rank(x->shape, x->shape.rank + (x->shape.rank < MOST_AXES));
    for (int axis = 0; axis < y->shape.rank; axis++)
        y->shape.dims[axis] += y->shape.dims[axis] == 1 ? draw(3) : 0;
    if (shape_count(y->shape) > MOST_ELEMENTS)
        return false;
    EACH (y->shape)
        y->data[place] = x->data[place_of(x->shape, index, y->shape.rank)];
    y->value = x->value ? expand(x->value, y->shape) : NULL;
    return true;
}

static bool make_mean(const Twin *x, Twin *y)
{
    *y = (Twin){.shape = x->shape};
    for (int axis = 0; axis < y->shape.rank; axis++)
        y->shape.dims[axis] = draw(2) ? y->shape.dims[axis] : 1;
    double scale = (double)shape_count(y->shape) / (double)shape_count(x->shape);
    EACH (x->shape)
        y->data[place_of(y->shape, index, x->shape.rank)] += scale * x->data[place];
    y->value = x->value ? sum_to(x->value, y->shape, scale) : NULL;
    return true;
}

/* Times the transposes of other matrices, and sometimes with an activation to absorb. */
static bool make_product(const Twin *x, Twin *y)
{
    const Twin *other = &story.twins[draw(story.count)];
    int last = x->shape.rank - 1;
    int others_last = other->shape.rank - 1;
    int64_t inner = x->shape.dims[last];
    if (last < 1 || others_last < 1 || other->shape.dims[others_last] != inner)
        return false;
    Shape rows = shape_resize(x->shape, last, 1);
    Shape columns =
        shape_permute(shape_resize(other->shape, others_last, 1), axes_transposed(other->shape.rank));
    *y = (Twin){.shape = shape_broadcast(rows, columns)};
    if (!shape_expands(rows, y->shape) || !shape_expands(columns, y->shape) ||
        shape_count(y->shape) > MOST_ELEMENTS)
        return false;
    bool activates = draw(2);
    EACH (y->shape) {
        double sum = 0;
        for (int64_t k = 0; k < inner; k++)
            sum += x->data[place_of(rows, index, y->shape.rank) * inner + k] *
                   other->data[place_of(columns, index, y->shape.rank) * inner + k];
        y->data[place] = activates ? 1 / (1 + exp(-sum)) : sum;
    }
    y->value = x->value ? matmul(x->value, transpose(other->value), NULL) : NULL;
    y->value = x->value && activates ? unary(ELEMENT_SIGMOID, y->value) : y->value;
    return true;
}

/* Any value that broadcasts to the shape, or now and then none. */
static const Twin *draw_within(Shape shape)
{
    const Twin *other = &story.twins[draw(story.count)];
    return other->shape.rank <= shape.rank && shape_expands(other->shape, shape) ? other : NULL;
}

/* The start of another value, as a vector along that axis of `like`. */
static bool draw_vector(Shape like, int axis, Twin *vector)
{
    *vector = story.twins[draw(PARAMETERS)];
    int64_t count = shape_count(vector->shape);
    vector->shape = shape_resize(shape_at_rank(SCALAR, like.rank), axis, like.dims[axis]);
    if (draw(4) == 0 || count < like.dims[axis])
        return false;
    if (vector->value)
        vector->value =
            reshape(slice(reshape(vector->value, SHAPE(count)), 0, 0, like.dims[axis]), vector->shape);
    return true;
}

static bool make_normed(const Twin *x, Twin *y)
{
    const double epsilon = 0.5;
    int axis = (int)draw(x->shape.rank);
    Shape statistics = shape_resize(x->shape, axis, 1);
    double means[MOST_ELEMENTS] = {0};
    double squares[MOST_ELEMENTS] = {0};
    EACH (x->shape) {
        means[place_of(statistics, index, x->shape.rank)] += x->data[place] / (double)x->shape.dims[axis];
        squares[place_of(statistics, index, x->shape.rank)] +=
            pow(x->data[place], 2) / (double)x->shape.dims[axis];
    }
    Twin gamma;
    Twin beta;
    bool scales = draw_vector(x->shape, axis, &gamma);
    bool shifts = draw_vector(x->shape, axis, &beta);
    y->shape = x->shape;
    EACH (x->shape) {
        int64_t row = place_of(statistics, index, x->shape.rank);
        y->data[place] = (x->data[place] - means[row]) / sqrt(squares[row] - pow(means[row], 2) + epsilon) *
                             (scales ? gamma.data[index[axis]] : 1) +
                         (shifts ? beta.data[index[axis]] : 0);
    }
    y->value = x->value ? standardize(x->value, statistics, epsilon) : NULL;
    y->value = x->value && scales ? mul(y->value, gamma.value) : y->value;
    y->value = x->value && shifts ? add(beta.value, y->value) : y->value;
    return true;
}

enum { SAMPLE, HEAD, ROW, COLUMN, ATTENTION_RANK };

/* Queries, keys and values: neighbouring or overlapping parts of x, of which the last two may be the shorter.
 */
static void draw_heads(const Twin *x, Twin parts[3])
{
    Twin whole = *x;
    whole.shape = shape_at_rank(x->shape, ATTENTION_RANK);
    whole.value = x->value ? reshape(x->value, whole.shape) : NULL;
    int axis = (int)draw(ATTENTION_RANK);
    int64_t size = whole.shape.dims[axis];
    int64_t each = divide_up(size, 1 + draw(3));
    bool fewer_keys = draw(3) == 0;
    for (int i = 0; i < 3; i++) {
        Twin part = {0};
        take_slice(&whole, axis, (i + 1) * each <= size ? i * each : size - each, each, &part);
        take_slice(&part, ROW, 0, divide_up(part.shape.dims[ROW], i > 0 && fewer_keys ? 2 : 1), &parts[i]);
    }
}

static bool make_attended(const Twin *x, Twin *y)
{
    const double scale = 0.75;
    Twin parts[3];
    if (x->shape.rank > ATTENTION_RANK)
        return false;
    draw_heads(x, parts);
    int64_t keys = parts[1].shape.dims[ROW];
    int64_t width = parts[1].shape.dims[COLUMN];
    Shape scores = shape_resize(parts[0].shape, COLUMN, keys);
    if (shape_count(scores) > MOST_ELEMENTS)
        return false;
    Twin vector;
    const Twin *bias = draw_within(scores);
    if (!bias && draw_vector(scores, (int)draw(ATTENTION_RANK), &vector))
        bias = &vector;

    *y = (Twin){.shape = parts[0].shape};
    double totals[MOST_ELEMENTS] = {0};
    EACH (scores) {
        int64_t query = place / keys;
        int64_t key = query / scores.dims[ROW] * keys + index[COLUMN];
        double score = bias ? bias->data[place_of(bias->shape, index, ATTENTION_RANK)] : 0;
        for (int64_t i = 0; i < width; i++)
            score += scale * parts[0].data[query * width + i] * parts[1].data[key * width + i];
        totals[query] += exp(score);
        for (int64_t i = 0; i < width; i++)
            y->data[query * width + i] += exp(score) * parts[2].data[key * width + i];
    }
    for (int64_t i = 0; i < shape_count(y->shape); i++)
        y->data[i] /= totals[i / width];
    y->value = x->value
                   ? attend(parts[0].value, parts[1].value, parts[2].value, bias ? bias->value : NULL, scale)
                   : NULL;
    return true;
}

/* ---- The whole network ---- */

static void make_parameter(int which)
{
    Twin *twin = &story.twins[which];
    int64_t rows = 2 + draw(5);
    twin->shape = SHAPE(rows, 2 * (1 + draw(4)));
    story.counts[which] = shape_count(twin->shape);
    memcpy(twin->data, story.weights[which], sizeof twin->data);
    twin->value = story.network ? parameter(scope(scope_root(story.network), "%d", which), "weight",
                                            twin->shape, (Init){0})
                                : NULL;
}

/* The last value counts, and some others. Each element has a weight of its own, so that none can stand for
 * another. */
static double make_loss(void)
{
    double loss = 0;
    Value total = NULL;
    for (int i = PARAMETERS; i < story.count; i++) {
        const Twin *twin = &story.twins[i];
        int64_t count = shape_count(twin->shape);
        if (draw(4) > 0 && i + 1 < story.count)
            continue;
        for (int64_t k = 0; k < count; k++)
            loss += tanh(twin->data[k]) * (double)(k % 7 + 1) / (double)count;
        if (!story.network)
            continue;
        Value weights = reshape(slice(input(story.network, "weights"), 0, 0, count), twin->shape);
        Value term = mean_from(mul(unary(ELEMENT_TANH, twin->value), weights), 0);
        total = total ? add(total, term) : term;
    }
    if (story.network)
        minimize(total);
    return loss;
}

/* Builds the story's network, if `network` is given, and yields its loss. */
static double tell(Network *network)
{
    static bool (*const makers[])(const Twin *, Twin *) = {
        make_unary,  make_unary,  make_binary,   make_binary, make_binary,  make_permuted, make_reshaped,
        make_sliced, make_joined, make_expanded, make_mean,   make_product, make_normed,   make_attended};
    story.network = network;
    story.draws = 0;
    for (story.count = 0; story.count < PARAMETERS; story.count++)
        make_parameter(story.count);
    while (story.count < PARAMETERS + OPERATIONS) {
        const Twin *x = &story.twins[draw(3) ? story.count - 1 : draw(story.count)];
        story.count += makers[draw(COUNT_OF(makers))](x, &story.twins[story.count]);
    }
    return make_loss();
}

static const Batch BATCH = {.samples = 1,
                            .device_bytes = sizeof(float[MOST_ELEMENTS]),
                            .tensor_count = 1,
                            .tensors = {{"weights", DTYPE_F32, {1, {MOST_ELEMENTS}}}}};

static Status build(Network *network, const TaskContext *context)
{
    (void)context;
    network->batch = BATCH; /* also while the parameters are declared */
    tell(network);
    return STATUS_OK;
}

static void check_gradients(const Learner *learner, bool plain)
{
    const double nudge = 1e-6;
    size_t bytes = 0;
    const char *gradients = learner_gradients(learner, &bytes);
    for (int which = 0; which < PARAMETERS; which++) {
        const float *got = (const float *)(gradients + learner_state(learner)->tensors[which].offset);
        for (int64_t i = 0; i < story.counts[which]; i++) {
            double *weight = &story.weights[which][i];
            *weight += nudge;
            double ahead = tell(NULL);
            *weight -= nudge;
            double slope = (ahead - tell(NULL)) / nudge;
            if (!(fabs(got[i] - slope) < 1e-4 * (1 + fabs(slope))))
                fail_msg("network %llu, %s: element %lld of parameter %d has the gradient %g, not %g",
                         (unsigned long long)story.seed, plain ? "plain" : "fused", (long long)i, which,
                         (double)got[i], slope);
        }
    }
}

/* In two micro-batches, the second of which adds to the first. */
static void check_network(Backend *backend, const Settings *settings)
{
    static const Task task = {.meters = {"loss"}, .build = build};
    static const Dataset dataset = {.class_count = 2};
    static float weights[MOST_ELEMENTS];
    for (int k = 0; k < MOST_ELEMENTS; k++)
        weights[k] = (float)(k % 7 + 1);
    Learner *learner = NULL;
    EXPECT_OK(learner_create(
        &(LearnerOptions){backend, &task, {settings, &dataset, .ranks = 1}, .precision = DTYPE_F32},
        &learner));
    EXPECT_OK(learner_plan(learner, ENTRY_TRAIN, &BATCH));
    EXPECT_OK(learner_allocate(learner));
    const State *state = learner_state(learner);
    learner_initial_state(learner, state->memory);
    for (int which = 0; which < PARAMETERS; which++)
        for (int64_t i = 0; i < story.counts[which]; i++)
            ((float *)((char *)state->memory + state->tensors[which].offset))[i] =
                (float)story.weights[which][i];

    StepReport report;
    EXPECT_OK(learner_accumulate(learner, 0, &BATCH, weights));
    EXPECT_OK(learner_accumulate(learner, 1, &BATCH, weights));
    EXPECT_OK(learner_update(learner, &(StepOrder){0}));
    EXPECT_OK(learner_retire(learner, &report));
    double loss = tell(NULL);
    assert_float_equal(report.meters[0], loss, (1e-5 * (1 + fabs(loss))));
    check_gradients(learner, backend->plain);
    learner_destroy(learner);
}

static void losses_and_gradients_are_right_with_and_without_fusion(void **state)
{
    (void)state;
    static Settings settings;
    EXPECT_OK(settings_parse("data.batch = 2\ndata.accumulate = 2", "test", &settings));
    Backend *backend = NULL;
    EXPECT_OK(cpu_backend()->open(&(BackendOptions){.threads = 1}, &backend));
    for (story.seed = 1; story.seed <= (uint64_t)network_count; story.seed++) {
        for (uint64_t i = 0; i < (uint64_t)PARAMETERS * MOST_ELEMENTS; i++)
            story.weights[i % PARAMETERS][i / PARAMETERS] = 2 * random_unit(random_at(~story.seed, i)) - 1;
        for (int plain = 0; plain < 2; plain++) {
            backend->plain = plain;
            check_network(backend, &settings);
        }
    }
    backend->table->close(backend);
}

int main(int count, char **arguments)
{
    if (count > 1)
        network_count = (int)strtol(arguments[1], NULL, 10);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(losses_and_gradients_are_right_with_and_without_fusion)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
