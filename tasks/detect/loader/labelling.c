/* Applies the boxes' unit, their flags and the image's EXIF orientation. */
#include "tasks/detect/loader/labelling.h"

#include "tasks/detect/loader/scenes.h"

static bool is_framed_as(const Scene *scene, Extent extent)
{
    return scene->frame[0] == extent.width && scene->frame[1] == extent.height;
}

/* Some labelling tools heed the EXIF orientation and others do not. The stated size tells which, where the
 * image lies on its side. */
static bool was_labelled_as_stored(const DetectData *data, const Scene *scene, Extent stored, Extent upright)
{
    if (data->box_frame != BOX_FRAME_AUTO)
        return data->box_frame == BOX_FRAME_STORED;
    return is_framed_as(scene, stored) && !is_framed_as(scene, upright);
}

static Box turn_upright(Box box, Orientation orientation, Extent stored)
{
    const bool mirrors[2] = {orientation.mirror_x, orientation.mirror_y};
    const float sides[2] = {(float)stored.width, (float)stored.height};
    Box turned;
    for (int axis = 0; axis < 2; axis++) {
        int to = orientation.transpose ? 1 - axis : axis;
        turned.low[to] = mirrors[axis] ? sides[axis] - box.high[axis] : box.low[axis];
        turned.high[to] = mirrors[axis] ? sides[axis] - box.low[axis] : box.high[axis];
    }
    return turned;
}

static BoxUnit unit_of(const DetectData *data, const Scene *labelled)
{
    if (data->box_unit != BOX_UNIT_AUTO)
        return data->box_unit;
    return labelled->frame[0] == SCENES_IN_FRACTIONS ? BOX_UNIT_FRACTIONS : BOX_UNIT_PIXELS;
}

bool labelling_is_relative(const DetectData *data, const Scene *labelled)
{
    return unit_of(data, labelled) != BOX_UNIT_PIXELS;
}

static Box scale_to_pixels(Box box, BoxUnit unit, Extent extent)
{
    float whole = unit == BOX_UNIT_PERCENT ? 100 : 1;
    float x = (float)extent.width / whole;
    float y = (float)extent.height / whole;
    return (Box){{box.low[0] * x, box.low[1] * y}, {box.high[0] * x, box.high[1] * y}};
}

void labelling_read(const DetectData *data, const Scene *labelled, ImageSize size, Scene *scene)
{
    Extent stored = orientation_extent(size.orientation, size.full);
    bool turns = was_labelled_as_stored(data, labelled, stored, size.full);
    *scene = (Scene){{size.full.width, size.full.height}, labelled->count};
    for (int32_t i = 0; i < scene->count; i++) {
        Object object = labelled->objects[i];
        if (labelling_is_relative(data, labelled))
            object.box = scale_to_pixels(object.box, unit_of(data, labelled), turns ? stored : size.full);
        if (turns)
            object.box = turn_upright(object.box, size.orientation, stored);
        if (data->box_flags == BOX_FLAGS_IGNORE)
            object.kind = OBJECT_PLAIN;
        scene->objects[i] = object;
    }
}

bool labelling_states_other_size(const Scene *labelled, ImageSize size)
{
    return labelled->frame[0] > 0 && labelled->frame[1] > 0 && !is_framed_as(labelled, size.full) &&
           !is_framed_as(labelled, orientation_extent(size.orientation, size.full));
}
