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
#include "tasks/detect/loader/mosaic.h"
#include "tasks/detect/loader/pairs.h"
#include "tasks/detect/loader/review.h"
#include "tasks/detect/loader/voc.h"
#include "tasks/detect/loader/yolo.h"
#include "tasks/detect/loader/yolo_sets.h"
#include "tasks/detect/task.h"

enum { LETTERBOX_GREY = 114 };

static bool is_file_of(const char *path, const char *extension)
{
    return file_exists(path) && strcasecmp(path_extension(path), extension) == 0;
}

/* Data that has both kinds of label, as a converter leaves it, is read as Pascal VOC. */
static Status list(Catalog *catalog, const char *path)
{
    if (is_file_of(path, ".json"))
        return coco_list_scenes(catalog, path);
    bool is_yolo =
        yolo_sets_is_named(path) || (yolo_recognises(path) && !pairs_exist(&catalog->settings->data, path));
    return is_yolo ? yolo_list_scenes(catalog, path) : voc_list_scenes(catalog, path);
}

static Status list_input(Catalog *catalog, const char *path)
{
    if (is_file_of(path, ".json"))
        return coco_list_inputs(catalog, path);
    if (yolo_sets_is_named(path))
        return yolo_list_images(catalog, path);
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
    placement_move(placement_plain(), scene, size.full, 0);
    if (labelling_states_other_size(labelled, size) &&
        !labelling_is_relative(&fetcher->source->settings->tasks.detect.data, labelled))
        report_doubt(fetcher, "is not of the size that its annotation states, and its boxes are not scaled");
    else if (scene->count < labelled->count)
        report_doubt(fetcher, "has boxes that lie outside it, which are left out");
}

/* COCO's scores take the boxes as they were drawn. */
static void keep_labelled(const Source *source, const Scene *labelled, ImageSize size, Scene *kept)
{
    const DetectData *data = &source->settings->tasks.detect.data;
    labelling_read(data, labelled, size, kept);
    SceneFacts *facts = memcpy(scene_facts(kept), scene_facts(labelled), scene_facts_bytes(labelled));
    for (int32_t i = 0; i < kept->count && labelling_is_relative(data, labelled); i++)
        facts->areas[i] = -1;
}

/* ---- Rows ---- */

static void list_truth(float (*truth)[LISTED_COLUMNS], const Scene *scene)
{
    memset(truth, 0, BOXES_MOST * sizeof *truth);
    for (int32_t i = 0; i < scene->count; i++) {
        memcpy(truth[i], &scene->objects[i].box, sizeof(Box));
        truth[i][LISTED_CLASS] = (float)scene->objects[i].class_number;
        truth[i][LISTED_ROLE] = scene->objects[i].kind == OBJECT_CROWD ? LISTED_CROWD : LISTED_OBJECT;
    }
}

/* The scene's frame is the network's input. */
static void fill_target(const Source *source, Row row, const Scene *scene)
{
    if (row_data(row, "truth"))
        list_truth(row_data(row, "truth"), scene);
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

static Status open_whole(Fetcher *fetcher, const Draw *draw, const IndexSample *sample, ImageSize *size,
                         Image *image)
{
    TRY(fetcher_open_image(fetcher, sample->first_file, draw->split, placement_shrink_limit, size));
    return read_whole(fetcher, *size, image);
}

/* `moved` gets the objects in the frame of the network's input. */
static Status paint_single(Fetcher *fetcher, const Draw *draw, const IndexSample *sample, Row row,
                           Scene *moved)
{
    const Source *source = fetcher->source;
    const Settings *settings = source->settings;
    bool augmented = augment_applies(settings, draw->split);
    Image out = row_image(row);
    Extent input = {out.width, out.height};
    ImageSize size;
    Image image;
    TRY(open_whole(fetcher, draw, sample, &size, &image));
    Placement placement = placement_fit(settings, size.full, input);
    if (augmented)
        placement = placement_draw(settings, draw_key(settings, draw, RANDOM_AUGMENT), placement);
    TRY(placement_paint(placement, image, out, &fetcher->scratch));
    if (source->index.dataset.unlabelled)
        return describe_input(fetcher, sample, size.full, row);

    const Scene *labelled = index_annotation(&source->index, sample);
    take_scene(fetcher, labelled, size, moved);
    if (draw->split == SPLIT_VAL) {
        memcpy(row_data(row, "scene"), moved, scene_bytes(moved));
        keep_labelled(source, labelled, size, row_data(row, "labelled"));
    }
    placement_move(placement, moved, input, augmented ? settings->tasks.detect.augment.least_visible : 0);
    return STATUS_OK;
}

/* Another sample that is bad leaves its quarter empty, and is reported when its own turn comes. */
static Status paint_mosaic(Fetcher *fetcher, const Draw *draw, const IndexSample *const *samples, Row row,
                           Scene *moved)
{
    const Source *source = fetcher->source;
    const Settings *settings = source->settings;
    uint64_t key = draw_key(settings, draw, RANDOM_AUGMENT);
    Image out = row_image(row);
    Extent input = {out.width, out.height};
    *moved = (Scene){.frame = {out.width, out.height}};
    for (int quarter = 0; quarter < MOSAIC_QUARTERS; quarter++) {
        ImageSize size;
        Image image;
        Status status = open_whole(fetcher, draw, samples[quarter], &size, &image);
        if (status == STATUS_DAMAGED && samples[quarter] != draw_sample(&source->index, draw))
            continue;
        TRY(status);
        Rect part = placement_quarter(key, quarter, input);
        Placement placement =
            placement_draw_quarter(settings, key, quarter, placement_fit(settings, size.full, input), input);
        TRY(placement_paint(placement, image, image_part(out, part), &fetcher->scratch));
        TRY(scratch_reserve(&fetcher->scratch, SCENE_MOST_BYTES));
        Scene *own = fetcher->scratch.memory;
        take_scene(fetcher, index_annotation(&source->index, samples[quarter]), size, own);
        placement_move(placement, own, (Extent){part.width, part.height},
                       settings->tasks.detect.augment.least_visible);
        mosaic_add_objects(moved, own, part);
    }
    return STATUS_OK;
}

static Status load(Fetcher *fetcher, const Draw *draw, const IndexSample *sample, Row row)
{
    const Source *source = fetcher->source;
    const Settings *settings = source->settings;
    /* In validation the row's own scene stays in the frame of the image. */
    TRY(scratch_reserve(&fetcher->derived, SCENE_MOST_BYTES));
    Scene *moved = draw->split == SPLIT_TRAIN ? row_data(row, "scene") : fetcher->derived.memory;
    image_fill(row_image(row), settings->tasks.detect.data.fit == IMAGE_LETTERBOXED ? LETTERBOX_GREY : 0);
    const IndexSample *samples[MOSAIC_QUARTERS];
    TRY(mosaic_choose(source, draw, samples) ? paint_mosaic(fetcher, draw, samples, row, moved)
                                             : paint_single(fetcher, draw, sample, row, moved));
    if (augment_applies(settings, draw->split))
        augment_jitter_colour(&settings->augment, row_image(row), draw_key(settings, draw, RANDOM_AUGMENT));
    if (!source->index.dataset.unlabelled)
        fill_target(source, row, moved);
    return STATUS_OK;
}

static int choose_files(const Source *source, const Draw *draw, const IndexSample *sample, int64_t *files)
{
    const IndexSample *samples[MOSAIC_QUARTERS] = {sample};
    int count = mosaic_choose(source, draw, samples) ? MOSAIC_QUARTERS : 1;
    for (int i = 0; i < count; i++)
        files[i] = samples[i]->first_file;
    return count;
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
    .holds_validation = yolo_holds_validation,
    .choose_files = choose_files,
    .cache_fingerprint = cache_fingerprint,
    .load = load,
    .leave_out = leave_out,
    .reviewer = &box_reviewer,
    .classes_of = classes_of,
    .draw_targets = draw_targets,
};
