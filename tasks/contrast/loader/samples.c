/* contrast: independent views of a cloud for each encoder, as tasks/contrast/batch.h lays them out. */
#include <stdlib.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/memory.h"
#include "base/path.h"
#include "ipc/stage/notice.h"
#include "loader/task.h"
#include "tasks/contrast/batch.h"
#include "tasks/contrast/loader/clouds.h"
#include "tasks/contrast/loader/groups.h"
#include "tasks/contrast/loader/review.h"
#include "tasks/contrast/loader/voxels.h"
#include "tasks/contrast/task.h"

enum { POINT_PIXELS = 100 }; /* about as much work as one point of a cloud */

/* ---- One view ---- */

/* Where a view goes: it is one of `views` in a row of a set. */
typedef struct {
    Row row;
    const char *set;
    int view;
    int views;
} Target;

static void *target_data(const Target *target, const char *part, int level)
{
    return row_part(target->row, clouds_name(target->set, part, level).text, target->view, target->views);
}

static void find_voxel_tables(const Settings *settings, const Target *target, VoxelTables *levels)
{
    for (int i = 0; i < settings->tasks.contrast.voxels.widths.count; i++)
        levels[i] = (VoxelTables){target_data(target, "colours", i), target_data(target, "ends", i),
                                  target_data(target, "neighbours", i), target_data(target, "children", i),
                                  target_data(target, "parents", i)};
}

static void encode_view(const Settings *settings, Encoder encoder, const CloudView *view, void *room,
                        const Target *target)
{
    if (encoder == ENCODER_VOXELS) {
        VoxelTables levels[VOXEL_MAX_LEVELS];
        find_voxel_tables(settings, target, levels);
        voxels_build(settings, view, room, levels);
        return;
    }
    GroupTables levels[POINT_LEVELS];
    for (int i = 0; i < POINT_LEVELS; i++)
        levels[i] = (GroupTables){target_data(target, "offsets", i), target_data(target, "members", i),
                                  target_data(target, "nearest", i), target_data(target, "shares", i)};
    groups_build(settings, view, room, levels);
}

/* Gives each encoder a view of its own; `key` is NULL for the plain one. */
static Status fill_view(const Settings *settings, Scratch *scratch, const Cloud *cloud, const uint64_t *key,
                        Target target)
{
    size_t view_bytes = round_up(view_room_bytes(settings, cloud), BATCH_ALIGNMENT);
    TRY(scratch_reserve(scratch, view_bytes + MAX(groups_room_bytes(settings), voxels_room_bytes(settings))));
    CloudView view = {0};
    for (Encoder encoder = 0; encoder < ENCODER_COUNT; encoder++) {
        if (!clouds_use(settings, encoder))
            continue;
        view = key ? view_augmented(settings, cloud, random_at(*key, encoder), scratch->memory)
                   : view_plain(settings, cloud, scratch->memory);
        encode_view(settings, encoder, &view, (char *)scratch->memory + view_bytes, &target);
    }
    if (strcmp(target.set, SET_KEY) != 0 && target.view == 0 && row_data(target.row, "image"))
        view_sketch(&view, row_image(target.row));
    return STATUS_OK;
}

/* ---- Training ---- */

/* Norm layers that see a query and its key among the same samples can match them by their statistics. So with
 * several ranks, a row's keys are of another sample of the micro-batch, and the trainer brings them back. */
static Draw key_draw(const Source *source, const Draw *draw)
{
    const Settings *settings = source->settings;
    int64_t place = draw->place % settings->data.batch;
    Span shared = {0};
    for (int64_t position = 0; place >= shared.first + shared.count; position++)
        shared = batch_share(settings, position, 0, 1);
    Draw first = {.epoch = draw->epoch, .place = draw->place - place + shared.first};
    int64_t row = place - shared.first;
    if (source->brief->ranks > 1)
        row = sampler_permute(draw_key(settings, &first, RANDOM_KEY_SHUFFLE), shared.count, row);
    Sampler sampler = source_sampler(source, SPLIT_TRAIN, 0);
    return sampler_draw(&sampler, &(Deal){.epoch = draw->epoch, .places = {first.place, shared.count}}, row);
}

static int64_t file_of(const Source *source, const Draw *draw)
{
    return draw_sample(&source->index, draw)->first_file;
}

/* From the cache, or else from its file. Valid until the next is opened. */
static Status open_cloud(Fetcher *fetcher, int64_t file, const Cloud **cloud)
{
    Source *source = fetcher->source;
    fetcher->file = file;
    *cloud = cache_find(&source->cache, file);
    if (*cloud)
        return STATUS_OK;

    const FileRead *read = NULL;
    free(fetcher->decoded);
    fetcher->decoded = NULL;
    TRY(fetcher_read_file(fetcher, file, &read));
    Cloud *decoded = NULL;
    Status status = cloud_decode(
        &(CloudFile){read->path, read->data, read->bytes, &source->settings->tasks.contrast.data}, &decoded);
    fetcher->decoded = decoded;
    TRY(status);
    *cloud = decoded;
    if (decoded->dropped > 0 && !source_repeats(source))
        stage_notice("%s is used without its points that are not finite (%s)", path_brief(read->path),
                     text_count(decoded->dropped).text);
    size_t bytes = cloud_bytes(decoded->count);
    void *entry = cache_reserve(&source->cache, bytes);
    if (entry)
        cache_publish(&source->cache, file, memcpy(entry, decoded, bytes));
    return STATUS_OK;
}

/* A bad sample gets the substitute that it gets in its own row, which is also where it is reported. */
static Status open_key_cloud(Fetcher *fetcher, Draw draw, const Cloud **cloud)
{
    const Source *source = fetcher->source;
    Sampler sampler = source_sampler(source, SPLIT_TRAIN, 0);
    Status status = open_cloud(fetcher, file_of(source, &draw), cloud);
    for (int attempt = 0; status == STATUS_DAMAGED; attempt++) {
        draw.sample = sampler_substitute(&sampler, &draw, attempt);
        status = open_cloud(fetcher, file_of(source, &draw), cloud);
    }
    return status;
}

static Status fill_training(Fetcher *fetcher, const Draw *draw, const Cloud *cloud, Row row)
{
    const Settings *settings = fetcher->source->settings;
    Draw other = fetcher->source->brief->mode == MODE_CHECK ? *draw : key_draw(fetcher->source, draw);
    *(int32_t *)row_data(row, "place") = (int32_t)(draw->place % settings->data.batch);
    *(int32_t *)row_data(row, "key_place") = (int32_t)(other.place % settings->data.batch);
    *(float *)row_data(row, "dropped") = (float)cloud->dropped;

    uint64_t key = random_at(draw_key(settings, draw, RANDOM_AUGMENT), VIEW_FIRST);
    TRY(fill_view(settings, &fetcher->scratch, cloud, &key, (Target){row, SET_QUERY, 0, 1}));
    if (other.place != draw->place)
        TRY(open_key_cloud(fetcher, other, &cloud));
    key = random_at(draw_key(settings, &other, RANDOM_AUGMENT), VIEW_SECOND);
    return fill_view(settings, &fetcher->scratch, cloud, &key, (Target){row, SET_KEY, 0, 1});
}

static int choose_files(const Source *source, const Draw *draw, const IndexSample *sample, int64_t *files)
{
    Draw other = draw->split == SPLIT_TRAIN ? key_draw(source, draw) : *draw;
    files[0] = sample->first_file;
    files[1] = file_of(source, &other);
    return files[0] == files[1] ? 1 : 2;
}

/* ---- Validation ---- */

/* The views do not depend on the seed, so that all runs are scored alike. */
static Status fill_validation(const Source *source, Scratch *scratch, int64_t sample, const Cloud *cloud,
                              Row row)
{
    int views = clouds_views(&source->index.dataset, SPLIT_VAL);
    for (int view = 0; view < views; view++) {
        uint64_t key = random_at(random_at(random_key(0, RANDOM_SPLIT), (uint64_t)sample), (uint64_t)view);
        TRY(fill_view(source->settings, scratch, cloud, view == VIEW_PLAIN ? NULL : &key,
                      (Target){row, SET_VIEWS, view, views}));
    }
    return STATUS_OK;
}

/* The trainer follows the tables of every row, so this one gets those of a single point. */
static void leave_out(const Source *source, Row row)
{
    Cloud *point = memory_new(1, cloud_bytes(1));
    point->count = 1;
    Scratch scratch = {0};
    if (fill_validation(source, &scratch, 0, point, row) != STATUS_OK)
        abort(); /* out of memory, as memory_new would have it */
    task_fill_label(&source->index, NULL, row);
    free(scratch.memory);
    free(point);
}

/* ---- Both ---- */

static int64_t row_work(const Settings *settings)
{
    return POINT_PIXELS * settings->tasks.contrast.data.points;
}

static Status load(Fetcher *fetcher, const Draw *draw, const IndexSample *sample, Row row)
{
    const Cloud *cloud = NULL;
    TRY(open_cloud(fetcher, sample->first_file, &cloud));
    if (draw->split == SPLIT_TRAIN)
        return fill_training(fetcher, draw, cloud, row);
    task_fill_label(&fetcher->source->index, sample, row);
    return fill_validation(fetcher->source, &fetcher->scratch, draw->sample, cloud, row);
}

static void join_voxels(const Settings *settings, Target first)
{
    VoxelTables levels[VOXEL_MAX_LEVELS];
    find_voxel_tables(settings, &first, levels);
    voxels_join(settings, first.row.batch->samples * first.views, levels);
}

static void finish(const Source *source, Split split, const Batch *batch, void *payload)
{
    if (!clouds_use(source->settings, ENCODER_VOXELS))
        return;
    Row row = {batch, payload, 0};
    if (split == SPLIT_TRAIN) {
        join_voxels(source->settings, (Target){row, SET_QUERY, 0, 1});
        join_voxels(source->settings, (Target){row, SET_KEY, 0, 1});
    } else {
        join_voxels(source->settings,
                    (Target){row, SET_VIEWS, 0, clouds_views(&source->index.dataset, split)});
    }
}

/* The camera decides where a depth image's points lie. */
static uint64_t cache_fingerprint(const Settings *settings)
{
    const ContrastData *data = &settings->tasks.contrast.data;
    return XXH3_64bits_withSeed(data->intrinsics, sizeof data->intrinsics,
                                float_bits((float)data->depth_scale));
}

const LoaderTask contrast_loader = {
    .list = clouds_list,
    .list_input = clouds_list,
    .row_work = row_work,
    .choose_files = choose_files,
    .cache_fingerprint = cache_fingerprint,
    .load = load,
    .finish = finish,
    .leave_out = leave_out,
    .reviewer = &cloud_reviewer,
    .classes_of = task_single_class,
};
