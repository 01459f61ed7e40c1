/* detect: an image and its objects' boxes. The annotation is that of scenes.h, or for an input of
 * `launch predict` nothing or its "ids". */
#include <stdatomic.h>
#include <stdlib.h>
#include <strings.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/path.h"
#include "ipc/stage/notice.h"
#include "loader/augment.h"
#include "loader/datasets/folders.h"
#include "loader/task.h"
#include "tasks/detect/loader/centres.h"
#include "tasks/detect/loader/coco_scenes.h"
#include "tasks/detect/loader/labelling.h"
#include "tasks/detect/loader/placement.h"
#include "tasks/detect/loader/review.h"
#include "tasks/detect/loader/voc.h"
#include "tasks/detect/task.h"

static bool is_file_of(const char *path, const char *extension)
{
    return file_exists(path) && strcasecmp(path_extension(path), extension) == 0;
}

static Status list(Catalog *catalog, const char *path)
{
    return is_file_of(path, ".json") ? coco_list_scenes(catalog, path) : voc_list_scenes(catalog, path);
}

static Status list_input(Catalog *catalog, const char *path)
{
    if (is_file_of(path, ".json"))
        return coco_list_inputs(catalog, path);
    return is_file_of(path, ".txt") ? voc_list_images(catalog, path) : folders_list_images(catalog, path);
}

static int classes_of(const Index *index, const IndexSample *sample, int32_t *classes)
{
    const Scene *scene = index_annotation(index, sample);
    int count = 0;
    for (int32_t i = 0; i < scene->count; i++) {
        int at = 0;
        while (at < count && classes[at] != scene->objects[i].class_number)
            at++;
        classes[at] = scene->objects[i].class_number;
        count += at == count;
    }
    return count;
}

/* ---- The boxes on the upright image ---- */

/* `launch check` names every such image, and a run only the first. */
static void report_doubt(const Fetcher *fetcher, const char *doubt)
{
    static atomic_flag reported = ATOMIC_FLAG_INIT;
    bool checking = fetcher->source->brief->mode == MODE_CHECK;
    if (fetcher->quiet || (!checking && atomic_flag_test_and_set(&reported)))
        return;
    char *path = index_path(&fetcher->source->index, fetcher->file);
    stage_notice("%s %s%s", path_brief(path), doubt, checking ? "" : "; `launch check` names any others");
    free(path);
}

static void take_scene(const Fetcher *fetcher, const Scene *labelled, ImageSize size, Scene *scene)
{
    labelling_read(&fetcher->source->settings->tasks.detect.data, labelled, size, scene);
    placement_move(placement_plain(), scene, size.full);
    if (labelling_states_other_size(labelled, size) &&
        !labelling_is_relative(&fetcher->source->settings->tasks.detect.data))
        report_doubt(fetcher, "is not of the size that its annotation states, and its boxes are not scaled");
    else if (scene->count < labelled->count)
        report_doubt(fetcher, "has boxes that lie outside it, which are left out");
}

/* ---- Rows ---- */

static void fill_target(const Source *source, Row row, const Scene *scene)
{
    float *census = row_data(row, "census");
    if (!census)
        return;
    Image image = row_image(row);
    CentreMap map = {row_data(row, "target"),
                     {image.width / BOXES_STRIDE, image.height / BOXES_STRIDE},
                     source->index.dataset.class_count,
                     source->settings->tasks.detect.model.normalized_boxes};
    census[CENSUS_CENTRES] = (float)centres_render(map, scene);
    census[CENSUS_SAMPLES] = 1;
}

/* The whole image, since an augmentation seldom leaves much of it out. */
static Status read_whole(Fetcher *fetcher, ImageSize size, Image *image)
{
    return fetcher_read_image(fetcher, rect_whole(size.decoded), image);
}

static double view_shrink_limit(const Settings *settings, Split split, Extent extent)
{
    (void)settings;
    (void)split;
    return fmax(extent.width, extent.height) / BOXES_VIEW_SIDE;
}

/* The image is opened again for this, so that the network sees what it would in validation. */
static Status fill_view(Fetcher *fetcher, int64_t file, const Scene *scene, uint8_t *pixels)
{
    ImageSize size;
    Image image;
    TRY(fetcher_open_image(fetcher, file, SPLIT_VAL, view_shrink_limit, &size));
    TRY(read_whole(fetcher, size, &image));
    int sides[2];
    scene_view_size(scene, sides);
    return placement_paint(placement_plain(), image, image_dense(pixels, (Extent){sides[0], sides[1]}),
                           &fetcher->scratch);
}

static Status describe_input(Fetcher *fetcher, const IndexSample *sample, Extent extent, Row row)
{
    const Index *index = &fetcher->source->index;
    Scene *scene = row_data(row, "scene");
    *scene = (Scene){.frame = {extent.width, extent.height}};
    char *ids = memset(row_data(row, "ids"), '\0', (size_t)index->dataset.class_count + 1);
    memcpy(ids, index_annotation(index, sample), sample->annotation_bytes);
    uint8_t *view = row_data(row, "view");
    return view ? fill_view(fetcher, sample->first_file, scene, view) : STATUS_OK;
}

static Status load(Fetcher *fetcher, const Draw *draw, const IndexSample *sample, Row row)
{
    const Source *source = fetcher->source;
    const AugmentSettings *augment = &source->settings->augment;
    bool augmented = augment_applies(source->settings, draw->split);
    uint64_t key = draw_key(source->settings, draw, RANDOM_AUGMENT);
    Placement placement = augmented ? placement_draw(source->settings, key) : placement_plain();

    ImageSize size;
    Image image;
    Image out = row_image(row);
    TRY(fetcher_open_image(fetcher, sample->first_file, draw->split, placement_shrink_limit, &size));
    TRY(read_whole(fetcher, size, &image));
    TRY(placement_paint(placement, image, out, &fetcher->scratch));
    if (source->index.dataset.unlabelled)
        return describe_input(fetcher, sample, size.full, row);
    if (augmented)
        augment_jitter_colour(augment, out, key);

    Scene *scene = row_data(row, "scene");
    take_scene(fetcher, index_annotation(&source->index, sample), size, scene);
    if (draw->split == SPLIT_TRAIN)
        placement_move(placement, scene, (Extent){out.width, out.height});
    fill_target(source, row, scene);
    return STATUS_OK;
}

static void leave_out(const Source *source, Row row)
{
    Scene *scene = row_data(row, "scene");
    *scene = (Scene){.frame = {1, 1}};
    fill_target(source, row, scene);
    image_fill(row_image(row), 0);
}

static void draw_targets(const Source *source, Row row, Image picture)
{
    const Scene *scene = row_data(row, "scene");
    for (const Object *object = scene->objects; object < scene->objects + scene->count; object++) {
        char *label =
            canvas_class_label(object->class_number, source->index.dataset.classes[object->class_number]);
        scene_draw_box(scene, image_canvas(picture), object->box, object->class_number, label);
        free(label);
    }
}

/* The crop has a say in the scale at which an image is decoded. */
static uint64_t cache_fingerprint(const Settings *settings)
{
    const DetectAugment *augment = &settings->tasks.detect.augment;
    return XXH3_64bits(&augment->crop, sizeof augment->crop);
}

const LoaderTask detect_loader = {
    .list = list,
    .list_input = list_input,
    .cache_fingerprint = cache_fingerprint,
    .load = load,
    .leave_out = leave_out,
    .reviewer = &box_reviewer,
    .classes_of = classes_of,
    .draw_targets = draw_targets,
};
