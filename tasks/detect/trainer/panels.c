/* For TensorBoard: the network's input with boxes or heat over it, true above and predicted below. */
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "tasks/detect/trainer/detect.h"
#include "trainer/calls/activation.h"
#include "trainer/outputs/pictures.h"

enum { PANEL_SIDE = 256 };
enum { PANEL_TRUE_BOXES, PANEL_FOUND_BOXES, PANEL_TRUE_HEAT, PANEL_PREDICTED_HEAT, PANEL_COUNT };

static const float HEAT_OPACITY = 0.85F;

/* One of several panels that lie one after another. */
static Canvas panel_at(const TaskContext *context, const uint8_t *pixels, int panel)
{
    const int64_t *size = context->settings->data.size;
    int64_t longer = MAX(size[0], size[1]);
    Canvas canvas = {.width = (int)MAX(1, size[1] * PANEL_SIDE / longer),
                     .height = (int)MAX(1, size[0] * PANEL_SIDE / longer)};
    canvas.stride = (size_t)canvas.width * sizeof(Colour);
    canvas.pixels = pixels ? (uint8_t *)pixels + (size_t)(panel * canvas.height) * canvas.stride : NULL;
    return canvas;
}

static int panel_count(const TaskContext *context)
{
    return settings_has_pyramid(context->settings) ? PANEL_TRUE_HEAT : PANEL_COUNT;
}

size_t panels_bytes(const TaskContext *context)
{
    Canvas panel = panel_at(context, NULL, 0);
    return round_up((size_t)panel_count(context) * (size_t)panel.height * panel.stride, sizeof(float));
}

static void paint_input(Canvas panel, const Batch *batch, const void *payload, int64_t row)
{
    const int64_t *dims = batch_find(batch, "image")->shape.dims;
    const Colour *image = (const Colour *)batch_data(batch, payload, "image") + row * dims[1] * dims[2];
    for (int y = 0; y < panel.height; y++)
        for (int x = 0; x < panel.width; x++)
            memcpy(canvas_at(panel, x, y),
                   &image[y * dims[1] / panel.height * dims[2] + x * dims[2] / panel.width], sizeof(Colour));
}

/* Each cell takes the colour of its hottest class, in the last stack. */
static void blend_heat(Canvas panel, Maps maps, bool logits)
{
    Colour *colours = memory_new((size_t)maps.classes, sizeof *colours);
    for (int k = 0; k < maps.classes; k++)
        colours[k] = canvas_class_colour(k);
    for (int y = 0; y < panel.height; y++) {
        for (int x = 0; x < panel.width; x++) {
            const float *heats = maps_at(&maps, maps.stacks - 1, x * maps.sides[0] / panel.width,
                                         y * maps.sides[1] / panel.height);
            int hottest = 0;
            for (int k = 1; k < maps.classes; k++)
                hottest = heats[k] > heats[hottest] ? k : hottest;
            float part = HEAT_OPACITY * fmaxf(0, logits ? sigmoid(heats[hottest]) : heats[hottest]);
            uint8_t *pixel = canvas_at(panel, x, y);
            for (size_t c = 0; c < sizeof(Colour); c++)
                pixel[c] =
                    (uint8_t)lrintf((1 - part) * (float)pixel[c] + part * (float)colours[hottest].rgb[c]);
        }
    }
    free(colours);
}

/* The part of a panel that shows the scene's frame. */
static Canvas frame_in(const TaskContext *context, const Batch *batch, const Scene *scene, Canvas panel)
{
    const int64_t *dims = batch_find(batch, "image")->shape.dims;
    Box window = window_of(context->settings, batch, scene);
    int left = (int)window.low[0] * panel.width / (int)dims[2];
    int top = (int)window.low[1] * panel.height / (int)dims[1];
    return (Canvas){canvas_at(panel, left, top), panel.width - 2 * left, panel.height - 2 * top,
                    panel.stride};
}

/* Draws the boxes that score enough, the best last. To leave the image in sight, only the best of each class
 * is named. */
static void draw_boxes(const TaskContext *context, Canvas panel, const Scene *scene, Detections boxes)
{
    for (int32_t i = boxes.count - 1; i >= 0; i--) {
        Detection box = boxes.items[i];
        if (box.score < context->settings->tasks.detect.boxes.picture_score)
            continue;
        int32_t first = 0;
        while (boxes.items[first].class_number != box.class_number)
            first++;
        char *label = canvas_class_label(box.class_number, context->dataset->classes[box.class_number]);
        scene_draw_box(scene, panel, box.box, box.class_number, first == i ? label : NULL);
        free(label);
    }
}

static void draw_true_boxes(const TaskContext *context, const Batch *batch, const void *payload, int64_t row,
                            Canvas panel)
{
    const Scene *scene = scene_of_row(batch, payload, row);
    Detections boxes = {memory_new((size_t)scene->count, sizeof(Detection)), scene->count};
    for (int32_t i = 0; i < scene->count; i++)
        boxes.items[i] = (Detection){scene->objects[i].box, scene->objects[i].class_number, 1};
    draw_boxes(context, frame_in(context, batch, scene, panel), scene, boxes);
    free(boxes.items);
}

static void draw_true_heat(const TaskContext *context, const Batch *batch, const void *payload, int64_t row,
                           Canvas panel)
{
    Shape shape = batch_find(batch, "target")->shape;
    blend_heat(panel, maps_of_row(context, batch_data(batch, payload, "target"), shape, row), false);
}

void panels_draw(const TaskContext *context, const Inference *inference, int64_t row, Detections found,
                 uint8_t *pixels)
{
    const Batch *batch = inference->batch;
    const Scene *scene = scene_of_row(batch, inference->payload, row);
    for (int panel = 0; panel < panel_count(context); panel++)
        paint_input(panel_at(context, pixels, panel), batch, inference->payload, row);
    draw_true_boxes(context, batch, inference->payload, row, panel_at(context, pixels, PANEL_TRUE_BOXES));
    draw_boxes(context, frame_in(context, batch, scene, panel_at(context, pixels, PANEL_FOUND_BOXES)), scene,
               found);
    if (panel_count(context) < PANEL_COUNT)
        return;
    draw_true_heat(context, batch, inference->payload, row, panel_at(context, pixels, PANEL_TRUE_HEAT));
    blend_heat(panel_at(context, pixels, PANEL_PREDICTED_HEAT),
               maps_of_row(context, inference->outputs[0].data, inference->outputs[0].shape, row), true);
}

static Mosaic mosaic_for(const TaskContext *context, int rows, int columns)
{
    Canvas panel = panel_at(context, NULL, 0);
    return mosaic_new(rows, columns, panel.height, panel.width);
}

void panels_add(const TaskContext *context, const uint8_t *const *samples, int count, MetricRow *row)
{
    static const char *const tags[] = {[PANEL_TRUE_BOXES] = "val/boxes", [PANEL_TRUE_HEAT] = "val/heat"};
    for (int top = 0; count > 0 && top < panel_count(context); top += 2) {
        Mosaic mosaic = mosaic_for(context, 2, count);
        for (int i = 0; i < 2 * count; i++) {
            Canvas from = panel_at(context, samples[i / 2], top + i % 2);
            for (int y = 0; y < from.height; y++)
                memcpy(canvas_at(mosaic_tile(mosaic, i % 2, i / 2), 0, y), canvas_at(from, 0, y),
                       from.stride);
        }
        mosaic_add(mosaic, tags[top], row);
    }
}

void panels_show_batch(const TaskContext *context, const Batch *batch, const void *payload, MetricRow *row)
{
    int count = (int)MIN(batch->samples, PANELS_SAMPLES);
    int rows = panel_count(context) / 2;
    Mosaic mosaic = mosaic_for(context, rows, count);
    for (int i = 0; i < count; i++) {
        for (int line = 0; line < rows; line++)
            paint_input(mosaic_tile(mosaic, line, i), batch, payload, i);
        draw_true_boxes(context, batch, payload, i, mosaic_tile(mosaic, 0, i));
        if (rows > 1)
            draw_true_heat(context, batch, payload, i, mosaic_tile(mosaic, 1, i));
    }
    mosaic_add(mosaic, "train/samples", row);
}
