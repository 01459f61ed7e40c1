/* Lays augmented samples out in a grid. */
#include "loader/preview.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/png.h"
#include "loader/mix.h"
#include "loader/task.h"

enum {
    COLUMNS = 6,
    ROWS = 4,
    MAX_TRIES = 10 * COLUMNS * ROWS,
    MIN_TILE_WIDTH = 128, /* smaller images are enlarged by a whole factor */
    MAX_CAPTION_LINES = 6,
    GAP = 4,
    BACKGROUND = 32,
};

typedef struct {
    Fetcher fetcher;
    Row row;
    int32_t *classes;
    int zoom;
    int caption_lines;
    Extent tile; /* with its caption and gaps */
} Preview;

static void draw_image(const Preview *preview, Image tile)
{
    Image image = row_image(preview->row);
    const float *shift = row_data(preview->row, "shift");
    for (int y = 0; y < image.height * preview->zoom; y++) {
        for (int x = 0; x < image.width * preview->zoom; x++) {
            const uint8_t *pixel = image_at(image, x / preview->zoom, y / preview->zoom);
            for (int channel = 0; channel < IMAGE_CHANNELS; channel++) {
                long value = pixel[channel] + (shift ? lroundf(shift[channel] * UINT8_MAX) : 0);
                image_at(tile, x, y)[channel] = (uint8_t)MAX(0, MIN(UINT8_MAX, value));
            }
        }
    }
    const LoaderTask *task = preview->fetcher.source->task;
    Rect picture = {0, 0, image.width * preview->zoom, image.height * preview->zoom};
    if (task->draw_targets)
        task->draw_targets(preview->fetcher.source, preview->row, image_part(tile, picture));
}

static void draw_caption(const Preview *preview, const IndexSample *sample, Image tile)
{
    const Source *source = preview->fetcher.source;
    int count = source->task->classes_of(&source->index, sample, preview->classes);
    int top = row_image(preview->row).height * preview->zoom + GAP;
    for (int line = 0; line < MIN(count, preview->caption_lines); line++) {
        bool overflows = line == preview->caption_lines - 1 && count > preview->caption_lines;
        char *text = overflows ? string_format("+ %d more", count - line)
                               : canvas_class_label(preview->classes[line],
                                                    source->index.dataset.classes[preview->classes[line]]);
        canvas_write(image_canvas(tile), 0, top + line * LETTER_HEIGHT, text);
        free(text);
    }
}

static void measure(Preview *preview)
{
    const Source *source = preview->fetcher.source;
    for (int64_t i = 0; source->task->classes_of && i < source->index.sample_counts[SPLIT_TRAIN]; i++) {
        int count = source->task->classes_of(&source->index, &source->index.samples[SPLIT_TRAIN][i],
                                             preview->classes);
        preview->caption_lines = MAX(preview->caption_lines, MIN(count, MAX_CAPTION_LINES));
    }
    Image image = row_image(preview->row);
    preview->zoom = (MIN_TILE_WIDTH + MAX(image.width, image.height) - 1) / MAX(image.width, image.height);
    preview->tile = (Extent){image.width * preview->zoom + GAP,
                             image.height * preview->zoom + 2 * GAP + preview->caption_lines * LETTER_HEIGHT};
}

/* Loads a place of the first epoch. `*shown` is its draw, or its partner's if more of that shows. */
static Status load_place(Preview *preview, int place, Draw *shown)
{
    Sampler sampler = source_sampler(preview->fetcher.source, SPLIT_TRAIN, 0);
    int64_t partner = sampler_partner(&sampler, &(Deal){0}, place);
    Draw draws[2] = {sampler_draw(&sampler, &(Deal){0}, place), sampler_draw(&sampler, &(Deal){0}, partner)};
    Row rows[2] = {preview->row, {preview->row.batch, preview->row.payload, 1}};
    *shown = draws[0];
    TRY(row_load(&preview->fetcher, &draws[0], rows[0]));
    if (partner == place)
        return STATUS_OK;
    TRY(row_load(&preview->fetcher, &draws[1], rows[1]));
    *shown = draws[mix_rows(sampler.settings, draws, rows) < 0.5];
    return STATUS_OK;
}

static void draw_grid(Preview *preview, Image picture)
{
    const Source *source = preview->fetcher.source;
    Extent tile = preview->tile;
    image_fill(picture, BACKGROUND);
    for (int place = 0, drawn = 0; place < MAX_TRIES && drawn < COLUMNS * ROWS; place++) {
        Draw draw;
        if (load_place(preview, place, &draw) != STATUS_OK)
            continue;
        Rect rect = {GAP + drawn % COLUMNS * tile.width, GAP + drawn / COLUMNS * tile.height,
                     tile.width - GAP, tile.height - GAP};
        draw_image(preview, image_part(picture, rect));
        if (preview->caption_lines > 0)
            draw_caption(preview, draw_sample(&source->index, &draw), image_part(picture, rect));
        drawn++;
    }
}

Status preview_save(Source *source, const char *path)
{
    Batch batch = batch_layout(source->settings, &source->index.dataset, SPLIT_TRAIN,
                               1 + batch_mixes(source->settings));
    Preview preview = {
        .row = {.batch = &batch, .payload = memory_new(batch.bytes, 1)},
        .classes = memory_new((size_t)source->index.dataset.class_count, sizeof(int32_t)),
    };
    fetcher_init(&preview.fetcher, source);
    preview.fetcher.quiet = true;
    measure(&preview);

    Scratch room = {0};
    Image picture;
    Extent extent = {GAP + COLUMNS * preview.tile.width, GAP + ROWS * preview.tile.height};
    Status status = image_reserve(&room, extent, &picture);
    if (status == STATUS_OK) {
        draw_grid(&preview, picture);
        status = png_save((PngPicture){picture.pixels, picture.height, picture.width, IMAGE_CHANNELS}, path);
    }
    free(room.memory);
    fetcher_free(&preview.fetcher);
    free(preview.classes);
    free(preview.row.payload);
    return status;
}
