/* The run's calendar and its learning-rate curves. */
#include "trainer/stage/schedule.h"

#include <math.h>

#include "ipc/batch.h"

Schedule schedule_of(const Settings *settings, const Dataset *dataset)
{
    int64_t epoch_steps = batch_epoch_steps(settings, dataset);
    int64_t warmup_steps = settings->schedule.warmup_steps;
    return (Schedule){
        .settings = settings,
        .epoch_steps = epoch_steps,
        .total_steps = settings->run.steps > 0 ? settings->run.steps : settings->run.epochs * epoch_steps,
        .warmup_steps =
            warmup_steps > 0 ? warmup_steps : llround(settings->schedule.warmup_epochs * (double)epoch_steps),
        .head_steps = llround(settings->optimizer.head_epochs * (double)epoch_steps),
    };
}

/* Each curve gives the rate as a fraction of the initial one, after `done` steps. */

static double constant(const Schedule *schedule, int64_t done)
{
    (void)schedule;
    (void)done;
    return 1;
}

/* Half a cosine over the steps that follow the warm-up. */
static double cosine(const Schedule *schedule, int64_t done)
{
    if (done < schedule->warmup_steps)
        return 1;
    double lr = schedule->settings->optimizer.lr;
    double least = lr > 0 ? schedule->settings->schedule.min_lr / lr : 0;
    double part =
        (double)(done - schedule->warmup_steps) / (double)(schedule->total_steps - schedule->warmup_steps);
    return least + (1 - least) * (1 + cos(M_PI * part)) / 2;
}

static double multistep(const Schedule *schedule, int64_t done)
{
    const ScheduleSettings *settings = &schedule->settings->schedule;
    double factor = 1;
    for (int i = 0; i < settings->milestones.count; i++) {
        if ((double)done >= settings->milestones.items[i] * (double)schedule->epoch_steps)
            factor *= settings->gamma;
    }
    return factor;
}

static double exponential(const Schedule *schedule, int64_t done)
{
    int64_t whole_epochs = done / schedule->epoch_steps;
    return pow(schedule->settings->schedule.gamma, (double)whole_epochs);
}

double schedule_rate_factor(const Schedule *schedule, int64_t step)
{
    static double (*const curves[])(const Schedule *, int64_t) = {
        [SCHEDULE_CONSTANT] = constant,
        [SCHEDULE_COSINE] = cosine,
        [SCHEDULE_MULTISTEP] = multistep,
        [SCHEDULE_EXPONENTIAL] = exponential,
    };
    double factor = curves[schedule->settings->schedule.kind](schedule, step - 1);
    if (step < schedule->warmup_steps)
        factor *= (double)step / (double)schedule->warmup_steps;
    return factor;
}

int64_t schedule_epoch(const Schedule *schedule, int64_t step)
{
    return (step - 1) / schedule->epoch_steps + 1;
}

/* A period of 0 means never. */
static bool every(int64_t step, int64_t period)
{
    return period > 0 && step % period == 0;
}

bool schedule_ends_epoch(const Schedule *schedule, int64_t step)
{
    return every(step, schedule->epoch_steps);
}

bool schedule_logs(const Schedule *schedule, int64_t step)
{
    return step == schedule->total_steps || every(step, schedule->settings->log.every_steps);
}

bool schedule_logs_histograms(const Schedule *schedule, int64_t step)
{
    return every(step, schedule->settings->log.histograms_every_steps);
}

bool schedule_validates(const Schedule *schedule, int64_t step)
{
    const ValidateSettings *settings = &schedule->settings->validate;
    return step == schedule->total_steps || every(step, settings->every_steps) ||
           every(step, settings->every_epochs * schedule->epoch_steps);
}

bool schedule_loses_patience(const Schedule *schedule, int64_t step, int64_t best_step)
{
    const ValidateSettings *settings = &schedule->settings->validate;
    int64_t period = settings->every_steps + settings->every_epochs * schedule->epoch_steps; /* one is 0 */
    return settings->patience > 0 && best_step > 0 && every(step, period) &&
           step / period - best_step / period >= settings->patience;
}

bool schedule_checkpoints(const Schedule *schedule, int64_t step)
{
    const CheckpointSettings *settings = &schedule->settings->checkpoint;
    return step == schedule->total_steps || every(step, settings->every_steps) ||
           every(step, settings->every_epochs * schedule->epoch_steps) ||
           every(step, settings->keep_every_epochs * schedule->epoch_steps);
}

bool schedule_shows_samples(const Schedule *schedule, int64_t step)
{
    int64_t epoch = schedule_epoch(schedule, step);
    return schedule->settings->log.images && every(step - 1, schedule->epoch_steps) &&
           (epoch & (epoch - 1)) == 0;
}
