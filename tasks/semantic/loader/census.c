/* Decodes masks and counts their runs. */
#include "tasks/semantic/loader/census.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "ipc/stage/beat.h"
#include "loader/image/decoder.h"
#include "loader/reader.h"

enum {
    ENOUGH_LABELS = 1 << 16, /* to know that they are noise */
    FEWEST_SPECK_LABELS = 8,
    SPECK_LENGTH = 2,
    NEAR = 32,
};

static const double NEARLY_ALL = 0.9;
static const double LEAST_AREA = 0.001; /* of the pixels of commoner labels */

typedef struct {
    Census census;
    Decoder *decoder;
    uint32_t *places; /* by label: 1 more than its place in the census. Few of its pages are touched. */
    MaskLabel colours[UINT8_MAX + 1]; /* by a palette's index: 1 more than its colour */
    struct {
        int x;
        int y;
        bool is_seen;
    } examples[UINT8_MAX + 1]; /* by index, in the latest mask */
} Count;

static void count_run(Count *count, MaskLabel label, int length)
{
    Census *census = &count->census;
    if (!count->places[label]) {
        census->items = memory_grow(census->items, &census->capacity, census->count + 1, sizeof(LabelCount));
        census->items[census->count++] = (LabelCount){.label = label};
        count->places[label] = (uint32_t)census->count;
    }
    census->items[count->places[label] - 1].pixels += length;
    census->items[count->places[label] - 1].runs++;
}

static void count_labels(Count *count, Image labels)
{
    memset(count->examples, 0, sizeof count->examples);
    for (int y = 0; y < labels.height; y++) {
        for (int x = 0, end = 1; x < labels.width; x = end++) {
            const uint8_t *pixel = image_at(labels, x, y);
            while (end < labels.width && memcmp(pixel, image_at(labels, end, y), IMAGE_CHANNELS) == 0)
                end++;
            count_run(count, mask_label_of(pixel), end - x);
            count->examples[pixel[0]] = (__typeof__(count->examples[0])){x, y, true};
        }
    }
}

static bool keeps_colours(Count *count, Image colours)
{
    bool keeps = true;
    for (size_t index = 0; index < COUNT_OF(count->colours); index++) {
        if (!count->examples[index].is_seen)
            continue;
        MaskLabel colour =
            1 + mask_label_of(image_at(colours, count->examples[index].x, count->examples[index].y));
        keeps &= count->colours[index] == 0 || count->colours[index] == colour;
        count->colours[index] = colour;
    }
    return keeps;
}

static bool decode(Decoder *decoder, const Text *file, bool *indexed, Image *labels)
{
    ImageInfo info;
    return decoder_open_labels(decoder, (const uint8_t *)file->data, file->length, &info, indexed) ==
               STATUS_OK &&
           decoder_read(decoder, 1, rect_whole(info.extent), labels) == STATUS_OK;
}

static void count_mask(Count *count, const char *root, const char *name)
{
    char *path = path_join(root, name);
    Text file = {0};
    bool is_read = file_read(path, READER_MAX_FILE_BYTES, &file.data, &file.length) == STATUS_OK;
    free(path);
    Image labels;
    bool indexed = false;
    if (is_read && decode(count->decoder, &file, &indexed, &labels)) {
        count_labels(count, labels);
        count->census.has_palettes |= indexed;
        if (indexed && !count->census.repainted && decode(count->decoder, &file, NULL, &labels) &&
            !keeps_colours(count, labels))
            count->census.repainted = name;
    }
    free(file.data);
}

static int by_falling_pixels(const void *left, const void *right)
{
    const LabelCount *a = left;
    const LabelCount *b = right;
    return a->pixels != b->pixels ? (a->pixels < b->pixels ? 1 : -1) : a->label - b->label;
}

Census census_take(const Pairing *pairing, size_t most)
{
    Count count = {.decoder = decoder_create(), .places = memory_new(MASK_WHITE + 1, sizeof(uint32_t))};
    size_t masks = MIN(most, pairing->count);
    for (size_t i = 0; i < masks && count.census.count < ENOUGH_LABELS; i++) {
        count_mask(&count, pairing->root, pairing->items[i * pairing->count / masks].mask);
        stage_beat();
    }
    free(count.places);
    decoder_destroy(count.decoder);
    if (count.census.count > 0)
        qsort(count.census.items, count.census.count, sizeof(LabelCount), by_falling_pixels);
    return count.census;
}

void census_free(Census *census)
{
    free(census->items);
}

bool census_has(const Census *census, MaskLabel label)
{
    for (size_t i = 0; i < census->count; i++)
        if (census->items[i].label == label)
            return true;
    return false;
}

bool census_is_noisy(const Census *census)
{
    size_t specks = 0;
    for (size_t i = 0; i < census->count; i++)
        specks += census->items[i].pixels < SPECK_LENGTH * census->items[i].runs;
    return !census->has_palettes && specks >= FEWEST_SPECK_LABELS && 2 * specks > census->count;
}

bool census_is_black_and_white(const Census *census)
{
    double all = 0;
    double black = 0;
    double white = 0;
    for (size_t i = 0; i < census->count; i++) {
        const LabelCount *item = &census->items[i];
        /* An area of any other shade or colour is a class. */
        bool is_black = mask_label_distance(item->label, 0) < NEAR;
        bool is_white = mask_label_distance(item->label, MASK_WHITE) < NEAR;
        if (!is_black && !is_white && item->pixels > 2 * SPECK_LENGTH * item->runs &&
            (double)item->pixels > LEAST_AREA * all)
            return false;
        all += (double)item->pixels;
        black += is_black ? (double)item->pixels : 0;
        white += is_white ? (double)item->pixels : 0;
    }
    return white > 0 && black + white >= NEARLY_ALL * all;
}
