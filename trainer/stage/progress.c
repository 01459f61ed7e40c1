/* Counting steps, and the names under which that count is stored. */
#include "trainer/stage/progress.h"

#include <stdio.h>

void progress_tensors(size_t offset, StateTensor tensors[PROGRESS_TENSORS])
{
    static const struct {
        const char *name;
        size_t offset;
        DType type;
        int length; /* 0: a scalar */
    } fields[PROGRESS_TENSORS] = {
        {"step", offsetof(Progress, step), DTYPE_I64, 0},
        {"closed_step", offsetof(Progress, closed_step), DTYPE_I64, 0},
        {"window.meters", offsetof(Progress, window.meters), DTYPE_F64, TASK_MAX_METERS},
        {"window.grad_norm", offsetof(Progress, window.gradient_norm), DTYPE_F64, 0},
        {"window.steps", offsetof(Progress, window.steps), DTYPE_I64, 0},
        {"window.loss_scale", offsetof(Progress, loss_scale), DTYPE_F64, 0},
        {"epoch.meters", offsetof(Progress, epoch.meters), DTYPE_F64, TASK_MAX_METERS},
        {"epoch.grad_norm", offsetof(Progress, epoch.gradient_norm), DTYPE_F64, 0},
        {"epoch.steps", offsetof(Progress, epoch.steps), DTYPE_I64, 0},
        {"bad_samples", offsetof(Progress, bad_samples), DTYPE_I64, 0},
        {"best.step", offsetof(Progress, best_step), DTYPE_I64, 0},
        {"best.score", offsetof(Progress, best_score), DTYPE_F64, 0},
    };
    for (int i = 0; i < PROGRESS_TENSORS; i++) {
        tensors[i] = (StateTensor){
            .type = fields[i].type,
            .shape = {.rank = fields[i].length > 0, .dims = {fields[i].length}},
            .offset = offset + fields[i].offset,
        };
        snprintf(tensors[i].name, sizeof tensors[i].name, "state.%s", fields[i].name);
    }
}

static void add_step(Sums *sums, const StepReport *report)
{
    for (int i = 0; i < TASK_MAX_METERS; i++)
        sums->meters[i] += report->meters[i];
    sums->gradient_norm += report->gradient_norm;
    sums->steps++;
}

void progress_advance(Progress *progress, const StepReport *report, int64_t bad_samples)
{
    progress->step++;
    progress->bad_samples += bad_samples;
    progress->loss_scale = report->loss_scale;
    if (!report->skipped) {
        add_step(&progress->window, report);
        add_step(&progress->epoch, report);
    }
}
