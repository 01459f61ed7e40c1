/* Cases of the assignment of boxes to a detector's cells. */
#include <stdlib.h>

#include "trainer/selftest/cases.h"

/* n images of d cells, h x w of them on the finest level, with c - 4 classes and room for k boxes. */
static const Size sizes[] = {{.n = 2, .d = 21, .h = 4, .w = 4, .c = 5, .k = 3},
                             {.n = 1, .d = 126, .h = 8, .w = 12, .c = 16, .k = 16},
                             {.n = 3, .d = 252, .h = 16, .w = 12, .c = 7, .k = 40},
                             {0}};

/* ---- The reference ---- */

typedef struct {
    double centre[2];
    double stride;
    bool held;
    double overlap;
    double fit;
} Meeting;

static Meeting meet(const Call *call, const double *cells, int64_t index, const double *truth)
{
    CellGrid grid = call->params.grid;
    int64_t channels = tensor_channels(&call->operands[ASSIGN_CELLS]);
    const double *logits = cells + index * channels;
    const double *box = logits + channels - ASSIGN_CELL_BOX;
    Meeting met = {.stride = ASSIGN_FINEST_STRIDE, .held = true};
    for (; index >= grid.rows * grid.columns; grid.rows /= 2, grid.columns /= 2) {
        index -= grid.rows * grid.columns;
        met.stride *= 2;
    }
    const int64_t place[2] = {index % grid.columns, index / grid.columns};
    double common = 1;
    double own = 1;
    double other = 1;
    for (int axis = 0; axis < 2; axis++) {
        double low = truth[TRUTH_LEFT + axis];
        double high = truth[TRUTH_RIGHT + axis];
        met.centre[axis] = ((double)place[axis] + 0.5) * met.stride;
        met.held &= fabs(2 * met.centre[axis] - low - high) <= fmax(high - low, ASSIGN_FINEST_STRIDE);
        double middle = met.centre[axis] + box[axis] * met.stride;
        double side = ASSIGN_USUAL_SIDE * met.stride * exp(box[2 + axis]);
        common *= fmax(0, fmin(high, middle + side / 2) - fmax(low, middle - side / 2));
        own *= side;
        other *= high - low;
    }
    met.overlap = common / (own + other - common);
    met.fit = met.overlap * pow(1 + exp(-logits[(int)truth[TRUTH_CLASS]]), -1.0 / 6);
    return met;
}

static int falling(const void *left, const void *right)
{
    return (*(const double *)left < *(const double *)right) -
           (*(const double *)left > *(const double *)right);
}

static void reference_bars(const Call *call, double *const v[])
{
    const int64_t *dims = call->operands[BARS_CELLS].shape.dims;
    int64_t boxes = call->operands[BARS_TRUTH].shape.dims[1];
    double *fits = memory_new((size_t)dims[1], sizeof *fits);
    for (int64_t row = 0; row < dims[0] * boxes; row++) {
        const double *truth = v[BARS_TRUTH] + row * TRUTH_COLUMNS;
        double *bar = v[BARS_BARS] + row * BAR_COLUMNS;
        if (truth[TRUTH_ROLE] != TRUTH_OBJECT)
            continue;
        for (int64_t cell = 0; cell < dims[1]; cell++) {
            Meeting met = meet(call, v[BARS_CELLS] + row / boxes * dims[1] * dims[2], cell, truth);
            fits[cell] = met.held * met.fit;
            bar[BAR_BEST_OVERLAP] = fmax(bar[BAR_BEST_OVERLAP], met.held * met.overlap);
        }
        qsort(fits, (size_t)dims[1], sizeof *fits, falling);
        bar[BAR_LEAST_FIT] = fits[ASSIGN_CALLED - 1] * (1 - 1e-5);
        bar[BAR_BEST_FIT] = fits[0];
    }
    free(fits);
}

static void reference_cell(const Call *call, double *const v[], int64_t sample, int64_t cell)
{
    const int64_t *dims = call->operands[ASSIGN_CELLS].shape.dims;
    int64_t boxes = call->operands[ASSIGN_TRUTH].shape.dims[1];
    double *scores = v[ASSIGN_SCORES] + (sample * dims[1] + cell) * (dims[2] - ASSIGN_CELL_BOX);
    double *aim = v[ASSIGN_AIMS] + (sample * dims[1] + cell) * AIM_COLUMNS;
    aim[AIM_WIDTH] = aim[AIM_HEIGHT] = 1;
    double most = 0;
    double *served = NULL;
    for (int64_t row = sample * boxes; row < (sample + 1) * boxes; row++) {
        const double *truth = v[ASSIGN_TRUTH] + row * TRUTH_COLUMNS;
        const double *bar = v[ASSIGN_BARS] + row * BAR_COLUMNS;
        Meeting met = meet(call, v[ASSIGN_CELLS] + sample * dims[1] * dims[2], cell, truth);
        if (met.held && truth[TRUTH_ROLE] == TRUTH_CROWD)
            scores[(int)truth[TRUTH_CLASS]] = -1;
        if (!met.held || truth[TRUTH_ROLE] != TRUTH_OBJECT || met.fit < bar[BAR_LEAST_FIT] ||
            met.overlap <= most)
            continue;
        most = met.overlap;
        served = &scores[(int)truth[TRUTH_CLASS]];
        aim[AIM_WEIGHT] = bar[BAR_BEST_OVERLAP] * pow(met.fit / bar[BAR_BEST_FIT], 6);
        for (int axis = 0; axis < 2; axis++) {
            aim[AIM_WIDTH + axis] = (truth[TRUTH_RIGHT + axis] - truth[TRUTH_LEFT + axis]) / met.stride;
            aim[AIM_X + axis] =
                (truth[TRUTH_LEFT + axis] - met.centre[axis]) / met.stride + aim[AIM_WIDTH + axis] / 2;
        }
    }
    if (served)
        *served = aim[AIM_WEIGHT];
}

static void reference_assign(const Call *call, double *const v[])
{
    const int64_t *dims = call->operands[ASSIGN_CELLS].shape.dims;
    for (int64_t i = 0; i < dims[0] * dims[1]; i++)
        reference_cell(call, v, i / dims[1], i % dims[1]);
}

/* ---- The cases ---- */

static double content_cell(Random *random, const Size *size)
{
    return content_smooth(random, size) / 2;
}

static bool choose(Call *call, const Size *size, int choice)
{
    (void)choice;
    call->params.grid = (CellGrid){size->h, size->w};
    if (call->kind == CALL_ASSIGN)
        call->operands[ASSIGN_SCORES].shape.dims[2] -= ASSIGN_CELL_BOX;
    return true;
}

/* Boxes from a speck to the whole image. The first image is full of them, and each further one has fewer. */
static void arrange(const Call *call, Random *random, int choice)
{
    (void)choice;
    const Tensor *truth = &call->operands[ASSIGN_TRUTH];
    const int sides[2] = {call->params.grid.columns * ASSIGN_FINEST_STRIDE,
                          call->params.grid.rows * ASSIGN_FINEST_STRIDE};
    int64_t boxes = truth->shape.dims[1];
    uint64_t classes = (uint64_t)tensor_channels(&call->operands[ASSIGN_CELLS]) - ASSIGN_CELL_BOX;
    for (int64_t row = 0; row < tensor_rows(truth); row++) {
        for (int axis = 0; axis < 2; axis++) {
            double side = pow(sides[axis], random_uniform(random, 0.3, 1));
            double low = random_uniform(random, 0, sides[axis] - side);
            element_set(truth, row * TRUTH_COLUMNS + TRUTH_LEFT + axis, low);
            element_set(truth, row * TRUTH_COLUMNS + TRUTH_RIGHT + axis, low + side);
        }
        int role = row % 5 == 2 ? TRUTH_CROWD : TRUTH_OBJECT;
        element_set(truth, row * TRUTH_COLUMNS + TRUTH_CLASS, (double)random_below(random, classes));
        element_set(truth, row * TRUTH_COLUMNS + TRUTH_ROLE,
                    row % boxes < boxes >> 2 * (row / boxes) ? role : TRUTH_ABSENT);
        if (call->kind == CALL_ASSIGN)
            element_set(&call->operands[ASSIGN_BARS], row * BAR_COLUMNS + BAR_LEAST_FIT,
                        random_uniform(random, 0.01, 0.1));
    }
}

/* clang-format off */
const Case assignment_cases[] = {
    {CALL_ASSIGN_BARS, sizes, .reference = reference_bars, .choices = 1, .choose = choose, .arrange = arrange,
     .operands = {
        [BARS_CELLS] = {AS_F32, "ndc", content_cell},
        [BARS_TRUTH] = {AS_F32, "nk6"},
        [BARS_BARS] = {AS_F32, "nk3"}}},

    {CALL_ASSIGN, sizes, .reference = reference_assign, .choices = 1, .choose = choose, .arrange = arrange,
     .operands = {
        [ASSIGN_CELLS] = {AS_F32, "ndc", content_cell},
        [ASSIGN_TRUTH] = {AS_F32, "nk6"},
        [ASSIGN_BARS] = {AS_F32, "nk3", content_positive},
        [ASSIGN_SCORES] = {AS_F32, "ndc"},
        [ASSIGN_AIMS] = {AS_F32, "nd5"}}},
    {0},
};
/* clang-format on */
