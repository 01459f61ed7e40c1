/* segment: clips of a video and their masks. A sample has its whole video's files, and a ClipNote.
 *
 * Training has a clip for each frame that one can start at; validation covers each video with clips that
 * overlap. */
#include <stdlib.h>
#include <sys/param.h>

#include "loader/augment.h"
#include "loader/task.h"
#include "tasks/segment/clip.h"
#include "tasks/segment/loader/framing.h"
#include "tasks/segment/loader/planes.h"
#include "tasks/segment/loader/review.h"
#include "tasks/segment/loader/videos.h"
#include "tasks/segment/task.h"

_Static_assert((int)(CLIP_MAX_FRAMES *VIDEO_TRACKS) <= TASK_MAX_FILES, "a clip's files are all read ahead");

typedef struct {
    int32_t video; /* counted within the split */
    int32_t start;
} ClipNote;

static const ClipNote *note_of(const Source *source, const IndexSample *sample)
{
    return index_annotation(&source->index, sample);
}

/* ---- Videos into clips ---- */

/* The first frame from `start` on that has a mask and could share a clip with it, or -1. */
static int find_anchor(const Index *index, const IndexSample *video, int start, int64_t span)
{
    for (int frame = start; frame < MIN(start + span, video_frames(video)); frame++)
        if (video_file(index, video, frame, TRACK_TRUTH) >= 0)
            return frame;
    return -1;
}

static int clip_step(const SegmentData *data)
{
    return (int)(data->frames - data->clip_overlap);
}

/* A clip with no mask can teach nothing and change no score. Prediction has no masks at all, and validation
 * keeps the first clip for `measure`. */
static void divide(Catalog *catalog, const IndexSample *video, int64_t number)
{
    const SegmentData *data = &catalog->settings->tasks.segment.data;
    bool training = catalog->split == SPLIT_TRAIN;
    Index draft = catalog_draft(catalog);
    bool predicting = find_anchor(&draft, video, 0, video_frames(video)) < 0;
    int end = training ? video_frames(video) : MAX(1, video_frames(video) - (int)data->clip_overlap);
    for (int start = 0; start < end; start += training ? 1 : clip_step(data)) {
        draft = catalog_draft(catalog); /* adding a part may have moved the heap */
        if (predicting || (!training && start == 0) || find_anchor(&draft, video, start, data->frames) >= 0)
            catalog_add_part(catalog, video, &(ClipNote){(int32_t)number, start}, sizeof(ClipNote));
    }
}

/* A clip's frames, in order. Near the end of a video, copies of the first make up the number. */
typedef struct {
    int frames[CLIP_MAX_FRAMES];
    int length;
    int copies;
    int anchor; /* a frame among them that has a mask, or -1 */
} Selection;

/* The first and the anchor are always taken, and each other frame within reach is as likely as any. */
static Selection select_frames(const Source *source, const Draw *draw, const IndexSample *sample)
{
    const Settings *settings = source->settings;
    int start = note_of(source, sample)->start;
    Selection selection = {.length = (int)settings->tasks.segment.data.frames};
    selection.anchor = find_anchor(&source->index, sample, start, selection.length);
    int64_t span = augment_applies(settings, draw->split)
                       ? MAX(settings->tasks.segment.augment.frame_span, selection.length)
                       : selection.length;
    int end = (int)MIN(start + span, video_frames(sample));
    selection.copies = MAX(0, selection.length - (end - start));

    Random random = clip_draws(settings, draw, CLIP_DRAWS_FRAMES);
    int taken = 0;
    while (taken <= selection.copies)
        selection.frames[taken++] = start;
    for (int frame = start + 1; taken < selection.length; frame++) {
        int reserved = frame < selection.anchor;
        int wanted = selection.length - taken - reserved;
        if (frame == selection.anchor ||
            (int)random_below(&random, (uint64_t)(end - frame - reserved)) < wanted)
            selection.frames[taken++] = frame;
    }
    return selection;
}

/* How many of a validation clip's frames no later clip holds. */
static int closed_frames(const Source *source, const IndexSample *sample)
{
    int left = video_frames(sample) - note_of(source, sample)->start;
    return left <= source->settings->tasks.segment.data.frames
               ? left
               : clip_step(&source->settings->tasks.segment.data);
}

static bool needs_truth(const Source *source, const Draw *draw, const IndexSample *sample, int frame)
{
    return draw->split == SPLIT_TRAIN ||
           frame < note_of(source, sample)->start + closed_frames(source, sample);
}

static int choose_files(const Source *source, const Draw *draw, const IndexSample *sample, int64_t *files)
{
    Selection selection = select_frames(source, draw, sample);
    int count = 0;
    for (int i = selection.copies; i < selection.length; i++)
        for (Track track = 0; track < VIDEO_TRACKS; track++) {
            int64_t file = video_file(&source->index, sample, selection.frames[i], track);
            if (file >= 0 && (track != TRACK_TRUTH || needs_truth(source, draw, sample, selection.frames[i])))
                files[count++] = file;
        }
    return count;
}

/* ---- Drawing a clip ---- */

typedef struct {
    Fetcher *fetcher;
    const IndexSample *video;
    Selection selection;
    ClipPlanes planes;
} Drawing;

static int64_t file_of(const Drawing *drawing, int frame, Track track)
{
    return video_file(&drawing->fetcher->source->index, drawing->video, frame, track);
}

/* A frame without a mask leaves its plane as it is. */
static Status draw_mask(const Drawing *drawing, int64_t file, ImageSize size, const Framing *framing,
                        Image out)
{
    const Mask *mask = NULL;
    if (file < 0)
        return STATUS_OK;
    TRY(mask_open(drawing->fetcher, file, size, &mask));
    framing_draw_mask(framing, mask, out);
    return STATUS_OK;
}

/* The image and the guidance. */
static Status draw_input(const Drawing *drawing, int place, ImageSize *size)
{
    const ClipPlanes *planes = &drawing->planes;
    int frame = drawing->selection.frames[place];
    TRY(framing_draw_image(drawing->fetcher, &planes->framing, file_of(drawing, frame, TRACK_IMAGE),
                           clip_plane(planes, TRACK_IMAGE, place), size));
    if (!planes->tracks[TRACK_GUIDANCE])
        return STATUS_OK;
    Image guidance = clip_plane(planes, TRACK_GUIDANCE, place);
    TRY(draw_mask(drawing, file_of(drawing, frame, TRACK_GUIDANCE), *size, &planes->framing, guidance));
    for (uint8_t *line = guidance.pixels; line < guidance.pixels + guidance.height * guidance.stride;
         line += guidance.stride)
        for (int x = 0; x < guidance.width; x++)
            line[x] = line[x] == MASK_OBJECT ? UINT8_MAX : 0;
    return STATUS_OK;
}

/* ---- Training ---- */

static Status choose_framing(Drawing *drawing, const Draw *draw)
{
    const Settings *settings = drawing->fetcher->source->settings;
    int anchor = drawing->selection.anchor;
    ImageSize size;
    const Mask *mask = NULL;
    TRY(framing_open(drawing->fetcher, file_of(drawing, anchor, TRACK_IMAGE), &size));
    TRY(framing_whole(settings, size.full, &drawing->planes.framing));
    TRY(mask_open(drawing->fetcher, file_of(drawing, anchor, TRACK_TRUTH), size, &mask));
    Random random = clip_draws(settings, draw, CLIP_DRAWS_CROP);
    framing_crop(settings, mask, augment_applies(settings, draw->split) ? &random : NULL,
                 &drawing->planes.framing);
    return STATUS_OK;
}

static Status load_training(Drawing *drawing, const Draw *draw, Row row)
{
    ClipPlanes *planes = &drawing->planes;
    planes->tracks[TRACK_IMAGE] = row_data(row, "image");
    planes->tracks[TRACK_TRUTH] = row_data(row, "truth");
    planes->tracks[TRACK_GUIDANCE] = row_data(row, "guidance");
    TRY(choose_framing(drawing, draw));
    clip_clear(planes);
    int first = drawing->selection.copies;
    for (int place = first; place < planes->length; place++) {
        ImageSize size;
        int64_t file = file_of(drawing, drawing->selection.frames[place], TRACK_TRUTH);
        TRY(draw_input(drawing, place, &size));
        TRY(draw_mask(drawing, file, size, &planes->framing, clip_plane(planes, TRACK_TRUTH, place)));
        if (file < 0)
            clip_ignore(planes, place);
    }
    clip_repeat(planes, first);

    const Settings *settings = drawing->fetcher->source->settings;
    if (!augment_applies(settings, draw->split))
        return STATUS_OK;
    if (video_frames(drawing->video) == 1)
        clip_animate(planes, settings, draw);
    clip_recolour(planes, settings, draw);
    return STATUS_OK;
}

/* ---- Validation ---- */

static Clip clip_for(const Settings *settings, const Framing *framing)
{
    return (Clip){.length = (int32_t)settings->tasks.segment.data.frames,
                  .size = {framing->full.height, framing->full.width},
                  .scaled = {framing->scaled.height, framing->scaled.width}};
}

/* In bytes, which a turn does not change. A video's first clip answers for all, by the first frame that has a
 * size. */
static int64_t measure(const Settings *settings, const Index *index, const IndexSample *sample)
{
    const ClipNote *note = index_annotation(index, sample);
    Extent extent = {0};
    for (int frame = 0; note->start == 0 && extent.width == 0 && frame < video_frames(sample); frame++)
        extent = fetcher_measure_image(index, video_file(index, sample, frame, TRACK_IMAGE));
    Framing framing = {0};
    if (extent.width > 0)
        framing_whole(settings, extent, &framing); /* a refusal is reported when the clip is loaded */
    Clip clip = clip_for(settings, &framing);
    return (int64_t)clip_offset(&clip, CLIP_END);
}

/* The truth keeps the video's own size. */
static Status describe_frame(const Drawing *drawing, const Clip *clip, int number, ImageSize size)
{
    const Index *index = &drawing->fetcher->source->index;
    int64_t file = file_of(drawing, clip->first + number, TRACK_IMAGE);
    int64_t truth = file_of(drawing, clip->first + number, TRACK_TRUTH);
    ClipFrame *frame = (ClipFrame *)clip_part(clip, CLIP_FRAMES) + number;
    char *path = index_path(index, file);
    snprintf(frame->path, sizeof frame->path, "%s", path);
    frame->name = (int32_t)(strlen(path) - strlen(index_name(index, file)));
    frame->has_truth = truth >= 0;
    free(path);

    Extent full = size.full;
    uint8_t *values =
        (uint8_t *)clip_part(clip, CLIP_TRUTH) + (size_t)number * (size_t)full.width * (size_t)full.height;
    return draw_mask(drawing, truth, size, &(Framing){.full = full, .scaled = full, .crop = rect_whole(full)},
                     (Image){values, full.width, full.height, (size_t)full.width});
}

static Status load_validation(Drawing *drawing, Row row)
{
    const Source *source = drawing->fetcher->source;
    const ClipNote *note = note_of(source, drawing->video);
    ClipPlanes *planes = &drawing->planes;
    ImageSize size;
    TRY(framing_open(drawing->fetcher, file_of(drawing, note->start, TRACK_IMAGE), &size));
    TRY(framing_whole(source->settings, size.full, &planes->framing));
    Clip *clip = row_data(row, "clip");
    *clip = clip_for(source->settings, &planes->framing);
    if ((int64_t)clip_offset(clip, CLIP_END) > source->index.dataset.largest_sample)
        return FAIL(STATUS_DAMAGED, "at %d x %d the frame is larger than the first of its video",
                    clip->size[1], clip->size[0]);
    int first = drawing->selection.copies;
    clip->video = note->video;
    clip->video_frames = video_frames(drawing->video);
    clip->first = note->start;
    clip->frames = clip->length - first;
    clip->closed = closed_frames(source, drawing->video);

    planes->tracks[TRACK_IMAGE] = clip_part(clip, CLIP_IMAGE);
    planes->tracks[TRACK_GUIDANCE] =
        source->settings->tasks.segment.data.guidance[0] ? clip_part(clip, CLIP_GUIDANCE) : NULL;
    clip_clear(planes);
    for (int number = 0; number < clip->frames; number++) {
        TRY(draw_input(drawing, first + number, &size));
        if (number < clip->closed)
            TRY(describe_frame(drawing, clip, number, size));
    }
    clip_repeat(planes, first);
    return STATUS_OK;
}

static Status load(Fetcher *fetcher, const Draw *draw, const IndexSample *sample, Row row)
{
    Drawing drawing = {fetcher,
                       sample,
                       select_frames(fetcher->source, draw, sample),
                       {.length = (int)fetcher->source->settings->tasks.segment.data.frames}};
    return draw->split == SPLIT_TRAIN ? load_training(&drawing, draw, row) : load_validation(&drawing, row);
}

static void leave_out(const Source *source, Row row)
{
    (void)source;
    *(Clip *)row_data(row, "clip") = (Clip){0};
}

/* The picture shows the clip's first frame. */
static void draw_targets(const Source *source, Row row, Image picture)
{
    (void)source;
    Image frame = row_image(row);
    const uint8_t *truth = row_data(row, "truth");
    for (int y = 0; y < picture.height; y++)
        for (int x = 0; x < picture.width; x++)
            mask_tint(image_at(picture, x, y),
                      truth[clip_nearest(y, picture.height, frame.height) * frame.width +
                            clip_nearest(x, picture.width, frame.width)]);
}

const LoaderTask segment_loader = {
    .list = videos_list,
    .list_input = videos_list_input,
    .divide = divide,
    .measure = measure,
    .choose_files = choose_files,
    .load = load,
    .leave_out = leave_out,
    .reviewer = &mask_reviewer,
    .draw_targets = draw_targets,
};
