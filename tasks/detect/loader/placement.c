/* Every step of the augmentation keeps the axes apart, so together they are one antialiased resize. */
#include "tasks/detect/loader/placement.h"

#include "loader/augment.h"
#include "loader/image/resize.h"

/* Beyond those of augment.c, which share the key. */
enum { DRAWS_PLACEMENT = 16, DRAWS_MEETING, DRAWS_FIRST_QUARTER };

/* How far from the middle the quarters may meet, as a part of each side. */
static const double MEETING_REACH = 0.25;

/* Even the greatest zoom keeps as many pixels as the output has. */
double placement_shrink_limit(const Settings *settings, Split split, Extent extent)
{
    const AugmentSettings *augment = &settings->augment;
    double crop = settings->tasks.detect.augment.crop;
    double zoom = augment_applies(settings, split) ? augment->scale[1] / (1 - 2 * crop) : 1;
    BatchSize size = batch_largest_size(settings, split);
    double across = extent.width / (double)size.width;
    double down = extent.height / (double)size.height;
    return (settings->tasks.detect.data.fit == IMAGE_LETTERBOXED ? fmax(across, down) : fmin(across, down)) /
           zoom;
}

Placement placement_plain(void)
{
    return (Placement){.scale = {1, 1}};
}

Placement placement_fit(const Settings *settings, Extent image, Extent out)
{
    const int32_t sides[2] = {out.width, out.height};
    Box window = boxes_window(settings, (const int32_t[]){image.width, image.height}, sides);
    Placement fit = {0};
    for (int axis = 0; axis < 2; axis++) {
        fit.scale[axis] = (double)(window.high[axis] - window.low[axis]) / sides[axis];
        fit.offset[axis] = (double)window.low[axis] / sides[axis];
    }
    return fit;
}

Placement placement_draw(const Settings *settings, uint64_t key, Placement fit)
{
    const AugmentSettings *augment = &settings->augment;
    const DetectAugment *own = &settings->tasks.detect.augment;
    Random random = {.key = random_at(key, DRAWS_PLACEMENT)};
    double zoom = random_uniform(&random, augment->scale[0], augment->scale[1]);
    const double flips[2] = {augment->flip, augment->flip_vertical};
    Placement placement;
    for (int axis = 0; axis < 2; axis++) {
        double offset = (1 - zoom) / 2 + random_uniform(&random, -own->shift, own->shift);
        double cut_before = random_uniform(&random, 0, own->crop);
        double kept = 1 - cut_before - random_uniform(&random, 0, own->crop);
        placement.scale[axis] = zoom * fit.scale[axis] / kept;
        placement.offset[axis] = (offset + zoom * fit.offset[axis] - cut_before) / kept;
        placement.flip[axis] = random_uniform(&random, 0, 1) < flips[axis];
    }
    return placement;
}

Rect placement_quarter(uint64_t key, int quarter, Extent out)
{
    Random random = {.key = random_at(key, DRAWS_MEETING)};
    int x = (int)lround(out.width * (0.5 + random_uniform(&random, -MEETING_REACH, MEETING_REACH)));
    int y = (int)lround(out.height * (0.5 + random_uniform(&random, -MEETING_REACH, MEETING_REACH)));
    bool right = quarter % 2;
    bool below = quarter / 2;
    return (Rect){right ? x : 0, below ? y : 0, right ? out.width - x : x, below ? out.height - y : y};
}

Placement placement_draw_quarter(const Settings *settings, uint64_t key, int quarter, Placement fit,
                                 Extent out)
{
    const AugmentSettings *augment = &settings->augment;
    Rect part = placement_quarter(key, quarter, out);
    const double enlargements[2] = {(double)out.width / part.width, (double)out.height / part.height};
    const double flips[2] = {augment->flip, augment->flip_vertical};
    Random random = {.key = random_at(key, DRAWS_FIRST_QUARTER + (uint64_t)quarter)};
    double zoom = random_uniform(&random, augment->scale[0], augment->scale[1]);
    Placement placement;
    for (int axis = 0; axis < 2; axis++) {
        placement.scale[axis] = zoom * fit.scale[axis] * enlargements[axis];
        placement.flip[axis] = random_uniform(&random, 0, 1) < flips[axis];
        double slack = 1 - placement.scale[axis];
        double anywhere = random_uniform(&random, 0, 1);
        bool meets_at_start = (quarter >> axis & 1) != placement.flip[axis];
        placement.offset[axis] = slack * (slack < 0 ? anywhere : !meets_at_start);
    }
    return placement;
}

static double clamp(double value, double most)
{
    return fmin(most, fmax(0, value));
}

/* The run of output pixels that the image covers, and in `*first` where it starts. */
static ResizeAxis covered_axis(Placement placement, int axis, int side, int out_side, int *first)
{
    double start = placement.offset[axis] * out_side;
    double length = placement.scale[axis] * out_side;
    int low = (int)round(clamp(start, out_side));
    int high = (int)round(clamp(start + length, out_side));
    *first = placement.flip[axis] ? out_side - high : low;
    double step = side / length;
    return (ResizeAxis){high - low, (low - start) * step, step, .high = side, .flip = placement.flip[axis]};
}

Status placement_paint(Placement placement, Image image, Image out, Scratch *scratch)
{
    Rect covered;
    ResizePlan plan = {covered_axis(placement, 0, image.width, out.width, &covered.x),
                       covered_axis(placement, 1, image.height, out.height, &covered.y)};
    covered.width = plan.x.count;
    covered.height = plan.y.count;
    if (covered.width == 0 || covered.height == 0)
        return STATUS_OK;
    return resize_image(&plan, image_part(image, resize_rect(&plan)), image_part(out, covered), scratch);
}

void placement_move(Placement placement, Scene *scene, Extent out, double least_visible)
{
    const int32_t sides[2] = {out.width, out.height};
    int32_t kept = 0;
    for (int32_t i = 0; i < scene->count; i++) {
        Object object = scene->objects[i];
        Box *box = &object.box;
        double visible = 1;
        for (int axis = 0; axis < 2; axis++) {
            double ends[2] = {box->low[axis], box->high[axis]};
            double whole = placement.scale[axis] * (ends[1] - ends[0]) / scene->frame[axis];
            for (int end = 0; end < 2; end++) {
                double fraction = clamp(ends[end] / scene->frame[axis], 1);
                ends[end] = clamp(placement.offset[axis] + placement.scale[axis] * fraction, 1);
            }
            visible *= (ends[1] - ends[0]) / whole;
            box->low[axis] = (float)(sides[axis] * (placement.flip[axis] ? 1 - ends[1] : ends[0]));
            box->high[axis] = (float)(sides[axis] * (placement.flip[axis] ? 1 - ends[0] : ends[1]));
        }
        if (box->low[0] < box->high[0] && box->low[1] < box->high[1] && visible > least_visible)
            scene->objects[kept++] = object;
    }
    *scene = (Scene){{out.width, out.height}, kept};
}
