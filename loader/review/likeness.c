/* Taking, comparing and keying thumbnails. */
#include "loader/review/likeness.h"

#include <math.h>
#include <stdlib.h>

#include "base/random.h"
#include "loader/image/resize.h"

enum { CELLS = LIKENESS_SIDE * LIKENESS_SIDE, TINT_CELLS = LIKENESS_SIDE / LIKENESS_TINT_SIDE };

/* In levels of 8 bits. */
enum { LEAST_CONTRAST = 6, MOST_TINT_ERROR = 4, KEY_MARGIN = 6 };

/* As parts of the contrast. The second keeps scenes apart that differ only in a small object. */
static const float MOST_MEAN_ERROR = 0.07F;
static const float MOST_CELL_ERROR = 0.25F;

/* A shrunk image's last pixels cover less than the others. */
static ResizeAxis axis_of(int decoded, int full, int shrink)
{
    return (ResizeAxis){
        .count = LIKENESS_SIDE, .step = (double)full / shrink / LIKENESS_SIDE, .high = decoded};
}

static void take_tints(Image small, Likeness *likeness)
{
    int sums[LIKENESS_TINTS][LIKENESS_TINT_SIDE][LIKENESS_TINT_SIDE] = {0};
    for (int y = 0; y < LIKENESS_SIDE; y++) {
        for (int x = 0; x < LIKENESS_SIDE; x++) {
            const uint8_t *pixel = image_at(small, x, y);
            for (int tint = 0; tint < LIKENESS_TINTS; tint++) {
                int *sum = &sums[tint][y / TINT_CELLS][x / TINT_CELLS];
                *sum += pixel[2 * tint] - pixel[1];
                likeness->tints[tint][y / TINT_CELLS][x / TINT_CELLS] =
                    (int8_t)(*sum / (2 * TINT_CELLS * TINT_CELLS));
            }
        }
    }
}

Status likeness_take(Image image, Extent full, int shrink, Scratch *scratch, Likeness *likeness)
{
    uint8_t pixels[CELLS * IMAGE_CHANNELS];
    Image small = image_dense(pixels, (Extent){LIKENESS_SIDE, LIKENESS_SIDE});
    ResizePlan plan = {axis_of(image.width, full.width, shrink), axis_of(image.height, full.height, shrink)};
    TRY(resize_image(&plan, image_part(image, resize_rect(&plan)), small, scratch));
    double sum = 0;
    double squares = 0;
    for (int cell = 0; cell < CELLS; cell++) {
        const uint8_t *pixel = pixels + cell * IMAGE_CHANNELS;
        int grey = (77 * pixel[0] + 150 * pixel[1] + 29 * pixel[2] + 128) >> 8; /* JPEG's luma */
        likeness->grey[cell / LIKENESS_SIDE][cell % LIKENESS_SIDE] = (uint8_t)grey;
        sum += grey;
        squares += grey * grey;
    }
    likeness->contrast = (float)sqrt(fmax(0, squares / CELLS - sum * sum / CELLS / CELLS));
    take_tints(small, likeness);
    return STATUS_OK;
}

bool likeness_is_telling(const Likeness *likeness)
{
    return likeness->contrast >= LEAST_CONTRAST;
}

static bool tints_match(const Likeness *a, const Likeness *b, bool mirrored)
{
    for (int tint = 0; tint < LIKENESS_TINTS; tint++)
        for (int y = 0; y < LIKENESS_TINT_SIDE; y++)
            for (int x = 0; x < LIKENESS_TINT_SIDE; x++)
                if (abs(a->tints[tint][y][x] - b->tints[tint][y][mirrored ? LIKENESS_TINT_SIDE - 1 - x : x]) >
                    MOST_TINT_ERROR)
                    return false;
    return true;
}

static bool greys_match(const Likeness *a, const Likeness *b, bool mirrored)
{
    float contrast = fminf(a->contrast, b->contrast);
    int squares = 0;
    for (int y = 0; y < LIKENESS_SIDE; y++) {
        for (int x = 0; x < LIKENESS_SIDE; x++) {
            int error = abs(a->grey[y][x] - b->grey[y][mirrored ? LIKENESS_SIDE - 1 - x : x]);
            if ((float)error > MOST_CELL_ERROR * contrast)
                return false;
            squares += error * error;
        }
    }
    return sqrtf((float)squares / CELLS) <= MOST_MEAN_ERROR * contrast;
}

bool likeness_matches(const Likeness *a, const Likeness *b)
{
    return (greys_match(a, b, false) && tints_match(a, b, false)) ||
           (greys_match(a, b, true) && tints_match(a, b, true));
}

/* A cell with its mirror image. */
static int pair_at(const Likeness *likeness, uint64_t bits)
{
    const uint8_t *row = likeness->grey[bits % LIKENESS_SIDE];
    uint64_t x = bits / LIKENESS_SIDE % LIKENESS_SIDE;
    return row[x] + row[LIKENESS_SIDE - 1 - x];
}

/* Each bit says whether one place is brighter than another. The margin keeps noise on a plain ground out. */
uint64_t likeness_key(const Likeness *likeness, int attempt)
{
    uint64_t key = 0;
    for (uint64_t bit = 0; bit < 64; bit++) {
        uint64_t places = random_at((uint64_t)attempt, bit);
        key = key << 1 | (pair_at(likeness, places) > pair_at(likeness, places / CELLS) + KEY_MARGIN);
    }
    return key;
}
