/* A generated data set in the DAVIS layout: in each video a bright disc drifts past dull ones that stand
 * still. */
#include "tasks/segment/launch/videos.h"

#include "base/canvas.h"
#include "base/memory.h"
#include "base/random.h"

enum { HEIGHT = 64, WIDTH = 96, FRAMES = 12, DISCS = 4, GRAIN = 24 };
enum { TRAIN_VIDEOS = 12, VAL_VIDEOS = 3 };

typedef struct {
    double at[2]; /* x and y */
    double speed[2];
    double radius;
    double colour[RGB];
} Mover;

typedef struct {
    uint8_t pixels[HEIGHT][WIDTH][RGB];
    uint8_t mask[HEIGHT][WIDTH];
} Frame;

static Mover draw_mover(Random *random, bool is_object)
{
    static const double sides[] = {WIDTH, HEIGHT};
    Mover mover = {.radius = random_uniform(random, 10, 18)};
    for (size_t axis = 0; axis < COUNT_OF(sides); axis++) {
        mover.at[axis] =
            sides[axis] * (is_object ? random_uniform(random, 0.3, 0.7) : random_uniform(random, 0, 1));
        mover.speed[axis] = is_object ? random_uniform(random, -1.5, 1.5) : 0;
    }
    for (int c = 0; c < RGB; c++)
        mover.colour[c] =
            is_object ? random_uniform(random, 130, UINT8_MAX - GRAIN) : random_uniform(random, 0, 100);
    return mover;
}

/* The first disc lies under everything, and the last is the object. */
static void paint(const Mover discs[DISCS], int time, Random *random, Frame *frame)
{
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++) {
            int top = 0;
            for (int i = 1; i < DISCS; i++) {
                double dx = x - discs[i].at[0] - time * discs[i].speed[0];
                double dy = y - discs[i].at[1] - time * discs[i].speed[1];
                top = dx * dx + dy * dy < discs[i].radius * discs[i].radius ? i : top;
            }
            double grain = random_uniform(random, 0, GRAIN);
            for (int c = 0; c < RGB; c++)
                frame->pixels[y][x][c] = (uint8_t)(discs[top].colour[c] + grain);
            frame->mask[y][x] = top == DISCS - 1 ? UINT8_MAX : 0;
        }
}

static Status save_video(const char *root, const char *name, Random *random)
{
    Mover discs[DISCS];
    for (int i = 0; i < DISCS; i++)
        discs[i] = draw_mover(random, i == DISCS - 1);
    for (int time = 0; time < FRAMES; time++) {
        Frame frame;
        paint(discs, time, random, &frame);
        TRY(save_png((PngPicture){(const uint8_t *)frame.pixels, HEIGHT, WIDTH, RGB},
                     string_format("%s/JPEGImages/%s/%05d.png", root, name, time)));
        TRY(save_png((PngPicture){(const uint8_t *)frame.mask, HEIGHT, WIDTH, 1},
                     string_format("%s/Annotations/%s/%05d.png", root, name, time)));
    }
    return STATUS_OK;
}

static Status save_split(const char *root, const char *split, int videos, Random *random)
{
    Text list = {0};
    Status status = STATUS_OK;
    for (int number = 0; number < videos && status == STATUS_OK; number++) {
        size_t start = list.length;
        text_add(&list, "%s-%02d", split, number);
        status = save_video(root, list.data + start, random);
        text_add(&list, "\n");
    }
    if (status == STATUS_OK)
        status = save_text(&list, string_format("%s/ImageSets/%s.txt", root, split));
    text_free(&list);
    return status;
}

Status videos_in_folders(const char *folder)
{
    Random random = {0};
    TRY(save_split(folder, "train", TRAIN_VIDEOS, &random));
    return save_split(folder, "val", VAL_VIDEOS, &random);
}
