/* Which cells of a detector are to find which boxes: task-aligned assignment (Feng et al., ICCV 2021).
 *
 * The cells of three levels follow each other row by row, the finest first. A cell has a logit for each of K
 * classes, and then a box: its centre's offset from the cell's, in strides, and the logarithms of its sides,
 * in units of ASSIGN_USUAL_SIDE strides.
 *
 * A cell's fit to a true box is their overlap times the sixth root of its chance of that class. Of the cells
 * whose centres a box holds, it calls on the ASSIGN_CALLED that fit best. One that is called on by several
 * serves the box that it overlaps most. All is fp32. */
#ifndef TRAINER_CALLS_ASSIGNMENT_H
#define TRAINER_CALLS_ASSIGNMENT_H

#include "trainer/calls/common.h"
#include "trainer/calls/elementary.h"

enum { ASSIGN_LEVELS = 3, ASSIGN_FINEST_STRIDE = 8, ASSIGN_CALLED = 13 };
enum { ASSIGN_USUAL_SIDE = 4, ASSIGN_MOST_LOGARITHM = 8, ASSIGN_CELL_BOX = 4 };

/* A sample's true boxes, in pixels. After the first that is absent, all are. */
enum { TRUTH_LEFT, TRUTH_TOP, TRUTH_RIGHT, TRUTH_BOTTOM, TRUTH_CLASS, TRUTH_ROLE, TRUTH_COLUMNS };
enum { TRUTH_ABSENT, TRUTH_OBJECT, TRUTH_CROWD };

/* From cells [N, A, K + 4] and truth [N, B, 6], bars [N, B, 3]: for each object, the least fit that it calls
 * on, and the best fit and overlap within it. Other rows get zeros. */
enum { BARS_CELLS, BARS_TRUTH, BARS_BARS };
enum { BAR_LEAST_FIT, BAR_BEST_FIT, BAR_BEST_OVERLAP, BAR_COLUMNS };

/* From those three, what each cell is to learn. A cell that serves a box has the weight
 *
 *     best overlap * (its fit / best fit)^6
 *
 * as its score [N, A, K] for that class. Its other scores are 0, or -1 within a crowd of their class. Its aim
 * [N, A, 5] is the box's offset and sides in strides, and that weight; an idle cell's is 0, 0, 1, 1, 0. */
enum { ASSIGN_CELLS, ASSIGN_TRUTH, ASSIGN_BARS, ASSIGN_SCORES, ASSIGN_AIMS };
enum { AIM_X, AIM_Y, AIM_WIDTH, AIM_HEIGHT, AIM_WEIGHT, AIM_COLUMNS };

/* Of the finest level. Each further one has half as many of both. */
typedef struct {
    int rows;
    int columns;
} CellGrid;

/* clang-format off */
#define ASSIGNMENT_PARAMS CellGrid grid;

#define ASSIGNMENT_CALLS(ROW, PORTABLE_ROW)                                          \
    PORTABLE_ROW(CALL_ASSIGN_BARS, assign_bars, IN("cells"), IN("truth"), OUT("bars")) \
    PORTABLE_ROW(CALL_ASSIGN, assign, IN("cells"), IN("truth"), IN("bars"), OUT("scores"), OUT("aims"))
/* clang-format on */

/* Of images of that height and width. */
PORTABLE CellGrid cell_grid_of(const int64_t size[2])
{
    CellGrid grid = {(int)size[0] / ASSIGN_FINEST_STRIDE, (int)size[1] / ASSIGN_FINEST_STRIDE};
    return grid;
}

/* A cell's centre and stride, or a box's centre and sides, in pixels. */
typedef struct {
    float x;
    float y;
    float width;
    float height;
} Spot;

PORTABLE Spot spot_of_place(int level, int row, int column)
{
    float stride = (float)(ASSIGN_FINEST_STRIDE << level);
    Spot spot = {((float)column + 0.5F) * stride, ((float)row + 0.5F) * stride, stride, stride};
    return spot;
}

PORTABLE Spot spot_of_cell(CellGrid grid, int cell)
{
    int level = 0;
    for (int count = grid.rows * grid.columns; cell >= count; count /= 4, level++)
        cell -= count;
    return spot_of_place(level, cell / (grid.columns >> level), cell % (grid.columns >> level));
}

/* `values` are the cell's last four. */
PORTABLE Spot spot_predicted(Spot cell, const float *values)
{
    Spot box = {cell.x + values[0] * cell.width, cell.y + values[1] * cell.height,
                ASSIGN_USUAL_SIDE * cell.width * exponential(fminf(values[2], ASSIGN_MOST_LOGARITHM)),
                ASSIGN_USUAL_SIDE * cell.height * exponential(fminf(values[3], ASSIGN_MOST_LOGARITHM))};
    return box;
}

#endif

#ifdef PORTABLE_KERNELS

PORTABLE Spot spot_of_truth(const float *truth)
{
    Spot box = {(truth[TRUTH_LEFT] + truth[TRUTH_RIGHT]) / 2, (truth[TRUTH_TOP] + truth[TRUTH_BOTTOM]) / 2,
                truth[TRUTH_RIGHT] - truth[TRUTH_LEFT], truth[TRUTH_BOTTOM] - truth[TRUTH_TOP]};
    return box;
}

/* From a box's centre. However small, it holds a centre of the finest level. */
PORTABLE float spot_reach(float side)
{
    return (side > ASSIGN_FINEST_STRIDE ? side : (float)ASSIGN_FINEST_STRIDE) / 2;
}

PORTABLE bool spot_holds(Spot box, Spot cell)
{
    return fabsf(cell.x - box.x) <= spot_reach(box.width) && fabsf(cell.y - box.y) <= spot_reach(box.height);
}

/* The length that two spans share. */
PORTABLE float spot_shared(float distance, float side, float other)
{
    return fmaxf(0, fminf((side + other) / 2 - fabsf(distance), fminf(side, other)));
}

typedef struct {
    float overlap;
    float fit;
} CellFit;

PORTABLE CellFit cell_fit(const float *values, int classes, Spot cell, const float *truth)
{
    Spot a = spot_predicted(cell, values + classes);
    Spot b = spot_of_truth(truth);
    float common = spot_shared(a.x - b.x, a.width, b.width) * spot_shared(a.y - b.y, a.height, b.height);
    CellFit found;
    found.overlap = common > 0 ? common / (a.width * a.height + b.width * b.height - common) : 0;
    found.fit = found.overlap * exponential(-softplus(-values[(int)truth[TRUTH_CLASS]]) / 6);
    return found;
}

/* The row or column of a level that a place lies in, or the nearest. */
PORTABLE int cell_near(float place, int level, int finest_count)
{
    return (int)fmaxf(
        0, fminf(place / (float)(ASSIGN_FINEST_STRIDE << level), (float)((finest_count >> level) - 1)));
}

/* The best fits so far, in falling order. No index varies, so a GPU keeps them in registers. */
typedef struct {
    float fits[ASSIGN_CALLED];
    float best_overlap;
} CellRanking;

PORTABLE void cell_rank(CellRanking *ranking, CellFit found)
{
    float moved = found.fit;
    for (int i = 0; i < ASSIGN_CALLED; i++) {
        float held = ranking->fits[i];
        ranking->fits[i] = moved > held ? moved : held;
        moved = moved > held ? held : moved;
    }
    ranking->best_overlap = found.overlap > ranking->best_overlap ? found.overlap : ranking->best_overlap;
}

PORTABLE int64_t assign_bars_items(const Call *call)
{
    return tensor_rows(&call->operands[BARS_TRUTH]);
}

PORTABLE void assign_bars_item(const Call *call, int64_t item)
{
    const float rounding = 1e-5F; /* by which the next call may differ on a fit */
    const int64_t *dims = call->operands[BARS_CELLS].shape.dims;
    const float *cells = operand_floats(call, BARS_CELLS) +
                         item / call->operands[BARS_TRUTH].shape.dims[1] * dims[1] * dims[2];
    const float *truth = operand_floats(call, BARS_TRUTH) + item * TRUTH_COLUMNS;
    CellGrid grid = call->params.grid;
    Spot box = spot_of_truth(truth);
    CellRanking ranking = {{0}, 0};
    int levels = truth[TRUTH_ROLE] == TRUTH_OBJECT ? ASSIGN_LEVELS : 0;
    for (int level = 0; level < levels; level++) {
        int columns = grid.columns >> level;
        int left = cell_near(box.x - spot_reach(box.width), level, grid.columns);
        int right = cell_near(box.x + spot_reach(box.width), level, grid.columns);
        int bottom = cell_near(box.y + spot_reach(box.height), level, grid.rows);
        for (int row = cell_near(box.y - spot_reach(box.height), level, grid.rows); row <= bottom; row++) {
            for (int column = left; column <= right; column++) {
                Spot cell = spot_of_place(level, row, column);
                if (spot_holds(box, cell))
                    cell_rank(&ranking, cell_fit(cells + (row * columns + column) * dims[2],
                                                 (int)dims[2] - ASSIGN_CELL_BOX, cell, truth));
            }
        }
        cells += (grid.rows >> level) * columns * dims[2];
    }
    float *bar = operand_floats(call, BARS_BARS) + item * BAR_COLUMNS;
    bar[BAR_LEAST_FIT] = ranking.fits[ASSIGN_CALLED - 1] * (1 - rounding);
    bar[BAR_BEST_FIT] = ranking.fits[0];
    bar[BAR_BEST_OVERLAP] = ranking.best_overlap;
}

PORTABLE int64_t assign_items(const Call *call)
{
    return tensor_rows(&call->operands[ASSIGN_CELLS]);
}

PORTABLE void assign_aim(float *aim, Spot cell, Spot box, float weight)
{
    aim[AIM_X] = (box.x - cell.x) / cell.width;
    aim[AIM_Y] = (box.y - cell.y) / cell.height;
    aim[AIM_WIDTH] = box.width / cell.width;
    aim[AIM_HEIGHT] = box.height / cell.height;
    aim[AIM_WEIGHT] = weight;
}

PORTABLE void assign_item(const Call *call, int64_t item)
{
    const int64_t *dims = call->operands[ASSIGN_CELLS].shape.dims;
    int classes = (int)dims[2] - ASSIGN_CELL_BOX;
    int64_t boxes = call->operands[ASSIGN_TRUTH].shape.dims[1];
    const float *truth = operand_floats(call, ASSIGN_TRUTH) + item / dims[1] * boxes * TRUTH_COLUMNS;
    const float *bar = operand_floats(call, ASSIGN_BARS) + item / dims[1] * boxes * BAR_COLUMNS;
    float *scores = operand_floats(call, ASSIGN_SCORES) + item * classes;
    float *aim = operand_floats(call, ASSIGN_AIMS) + item * AIM_COLUMNS;
    Spot cell = spot_of_cell(call->params.grid, (int)(item % dims[1]));
    for (int k = 0; k < classes; k++)
        scores[k] = 0;
    assign_aim(aim, cell, cell, 0);

    float most = 0;
    int served_class = -1;
    for (; boxes-- > 0 && truth[TRUTH_ROLE] != TRUTH_ABSENT; truth += TRUTH_COLUMNS, bar += BAR_COLUMNS) {
        if (!spot_holds(spot_of_truth(truth), cell))
            continue;
        if (truth[TRUTH_ROLE] == TRUTH_CROWD) {
            scores[(int)truth[TRUTH_CLASS]] = -1;
            continue;
        }
        CellFit found = cell_fit(operand_floats(call, ASSIGN_CELLS) + item * dims[2], classes, cell, truth);
        if (found.fit >= bar[BAR_LEAST_FIT] && found.overlap > most && bar[BAR_BEST_FIT] > 0) {
            float part = found.fit / bar[BAR_BEST_FIT];
            part *= part * part;
            assign_aim(aim, cell, spot_of_truth(truth), bar[BAR_BEST_OVERLAP] * part * part);
            most = found.overlap;
            served_class = (int)truth[TRUTH_CLASS];
        }
    }
    if (served_class >= 0)
        scores[served_class] = aim[AIM_WEIGHT];
}

#endif
