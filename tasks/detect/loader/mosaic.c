/* Chooses the samples of a mosaic, and joins their scenes. */
#include "tasks/detect/loader/mosaic.h"

#include "loader/augment.h"

static double part_done(const Source *source, const Draw *draw)
{
    const Settings *settings = source->settings;
    int64_t epoch_steps = batch_epoch_steps(settings, &source->index.dataset);
    int64_t step = draw->epoch * epoch_steps + draw->place / settings->data.batch;
    return (double)step /
           (double)(settings->run.steps ? settings->run.steps : settings->run.epochs * epoch_steps);
}

bool mosaic_choose(const Source *source, const Draw *draw, const IndexSample *samples[MOSAIC_QUARTERS])
{
    const DetectAugment *augment = &source->settings->tasks.detect.augment;
    Random random = {.key = draw_key(source->settings, draw, RANDOM_MIX)};
    if (!augment_applies(source->settings, draw->split) || random_uniform(&random, 0, 1) >= augment->mosaic ||
        part_done(source, draw) >= augment->mosaic_until)
        return false;
    const Index *index = &source->index;
    for (int quarter = 0; quarter < MOSAIC_QUARTERS; quarter++)
        samples[quarter] =
            &index->samples[SPLIT_TRAIN][random_below(&random, (uint64_t)index->sample_counts[SPLIT_TRAIN])];
    samples[random_below(&random, MOSAIC_QUARTERS)] = draw_sample(index, draw);
    return true;
}

void mosaic_add_objects(Scene *whole, const Scene *quarter, Rect place)
{
    const float corner[2] = {(float)place.x, (float)place.y};
    for (int32_t i = 0; i < quarter->count && whole->count < BOXES_MOST; i++) {
        Object object = quarter->objects[i];
        for (int axis = 0; axis < 2; axis++) {
            object.box.low[axis] += corner[axis];
            object.box.high[axis] += corner[axis];
        }
        whole->objects[whole->count++] = object;
    }
}
