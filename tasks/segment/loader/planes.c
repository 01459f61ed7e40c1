/* Finds a clip's planes within their padding, gives motion to stills, and changes colours. */
#include "tasks/segment/loader/planes.h"

#include <string.h>

#include "loader/augment.h"
#include "loader/image/warp.h"
#include "tasks/segment/clip.h"

/* The most that a still changes from one frame to the next, at augment.motion = 1. */
#define MOST_STRETCH 0.3
#define MOST_SHIFT 0.1 /* of the side */
#define MOST_TURN (15 * M_PI / 180)
#define MOST_SHEAR (0.05 * M_PI / 180)

Random clip_draws(const Settings *settings, const Draw *draw, ClipDraws kind)
{
    return (Random){.key = random_at(draw_key(settings, draw, RANDOM_AUGMENT), kind)};
}

/* ---- Planes ---- */

static size_t track_channels(Track track)
{
    return track == TRACK_IMAGE ? IMAGE_CHANNELS : 1;
}

static size_t plane_bytes(const ClipPlanes *planes, Track track)
{
    Rect crop = planes->framing.crop;
    return (size_t)clip_padded(crop.height) * (size_t)clip_padded(crop.width) * track_channels(track);
}

static uint8_t *padded_plane(const ClipPlanes *planes, Track track, int place)
{
    return planes->tracks[track] + (size_t)place * plane_bytes(planes, track);
}

Image clip_plane(const ClipPlanes *planes, Track track, int place)
{
    Rect crop = planes->framing.crop;
    size_t stride = (size_t)clip_padded(crop.width) * track_channels(track);
    size_t margins =
        (size_t)clip_margin(crop.height) * stride + (size_t)clip_margin(crop.width) * track_channels(track);
    return (Image){padded_plane(planes, track, place) + margins, crop.width, crop.height, stride};
}

void clip_clear(const ClipPlanes *planes)
{
    for (Track track = 0; track < VIDEO_TRACKS; track++)
        if (planes->tracks[track])
            memset(planes->tracks[track], 0, (size_t)planes->length * plane_bytes(planes, track));
}

void clip_ignore(const ClipPlanes *planes, int place)
{
    memset(padded_plane(planes, TRACK_TRUTH, place), MASK_IGNORED, plane_bytes(planes, TRACK_TRUTH));
}

void clip_repeat(const ClipPlanes *planes, int place)
{
    for (Track track = 0; track < VIDEO_TRACKS; track++)
        for (int earlier = 0; planes->tracks[track] && earlier < place; earlier++)
            memcpy(padded_plane(planes, track, earlier), padded_plane(planes, track, place),
                   plane_bytes(planes, track));
}

/* ---- Motion ---- */

static double draw_around_zero(Random *random, double most)
{
    return random_uniform(random, -most, most);
}

/* From a frame to the one before it: undoes a stretch, shear and turn about the centre, and a shift. */
static Affine draw_step_back(Rect crop, double motion, Random *random)
{
    double stretch_x = 1 + draw_around_zero(random, motion * MOST_STRETCH);
    double stretch_y = 1 + draw_around_zero(random, motion * MOST_STRETCH);
    double shift_x = draw_around_zero(random, motion * MOST_SHIFT) * crop.width;
    double shift_y = draw_around_zero(random, motion * MOST_SHIFT) * crop.height;
    double turn = draw_around_zero(random, motion * MOST_TURN);
    double shear = draw_around_zero(random, motion * MOST_SHEAR);
    double centre_x = crop.width / 2.0;
    double centre_y = crop.height / 2.0;
    Affine back = {1, 0, -centre_x - shift_x, 0, 1, -centre_y - shift_y};
    back = affine_then(back, (Affine){cos(turn), sin(turn), 0, -sin(turn), cos(turn), 0});
    back = affine_then(back, (Affine){1, -tan(shear), 0, 0, 1, 0});
    return affine_then(back, (Affine){1 / stretch_x, 0, centre_x, 0, 1 / stretch_y, centre_y});
}

/* Every frame is warped from the first, so blur does not build up. */
void clip_animate(const ClipPlanes *planes, const Settings *settings, const Draw *draw)
{
    Random random = clip_draws(settings, draw, CLIP_DRAWS_MOTION);
    Affine to_first = {.xx = 1, .yy = 1};
    for (int place = 1; place < planes->length; place++) {
        to_first = affine_then(
            draw_step_back(planes->framing.crop, settings->tasks.segment.augment.motion, &random), to_first);
        warp_image(clip_plane(planes, TRACK_IMAGE, 0), to_first, clip_plane(planes, TRACK_IMAGE, place));
        for (Track track = TRACK_TRUTH; track < VIDEO_TRACKS; track++)
            if (planes->tracks[track])
                warp_mask(clip_plane(planes, track, 0), to_first, clip_plane(planes, track, place));
    }
}

/* ---- Colour ---- */

/* Each channel becomes a multiple of one of the three. */
typedef struct {
    int sources[IMAGE_CHANNELS];
    uint8_t scaled[IMAGE_CHANNELS][UINT8_MAX + 1];
} ChannelMap;

static void draw_channel_map(const SegmentAugment *augment, Random random, ChannelMap *map)
{
    bool shuffled = random_uniform(&random, 0, 1) < augment->channel_shuffle;
    for (int channel = 0; channel < IMAGE_CHANNELS; channel++) {
        int other = (int)random_below(&random, (uint64_t)channel + 1);
        map->sources[channel] = channel;
        if (shuffled) {
            map->sources[channel] = map->sources[other];
            map->sources[other] = channel;
        }
        double gain = 1 + draw_around_zero(&random, augment->channel_gain);
        for (int value = 0; value <= UINT8_MAX; value++)
            map->scaled[channel][value] = (uint8_t)fmin(UINT8_MAX, value * gain + 0.5);
    }
}

static void map_channels(const ChannelMap *map, Image image)
{
    for (int y = 0; y < image.height; y++)
        for (uint8_t *pixel = image_at(image, 0, y), *end = image_at(image, image.width, y); pixel < end;
             pixel += IMAGE_CHANNELS) {
            const uint8_t before[IMAGE_CHANNELS] = {pixel[map->sources[0]], pixel[map->sources[1]],
                                                    pixel[map->sources[2]]};
            for (int channel = 0; channel < IMAGE_CHANNELS; channel++)
                pixel[channel] = map->scaled[channel][before[channel]];
        }
}

void clip_recolour(const ClipPlanes *planes, const Settings *settings, const Draw *draw)
{
    const SegmentAugment *augment = &settings->tasks.segment.augment;
    ChannelMap map;
    draw_channel_map(augment, clip_draws(settings, draw, CLIP_DRAWS_CHANNELS), &map);
    for (int place = 0; place < planes->length; place++) {
        Image image = clip_plane(planes, TRACK_IMAGE, place);
        augment_jitter_colour(&settings->augment, image, clip_draws(settings, draw, CLIP_DRAWS_COLOUR).key);
        if (augment->channel_shuffle > 0 || augment->channel_gain > 0)
            map_channels(&map, image);
    }
}
