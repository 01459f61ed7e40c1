/* An image's verdict: which objects were missed, and which boxes are wrong.
 *
 * It goes by the boxes that reach boxes.picture_score. Each takes at most one object, best box first, and
 * objects of its own class are given out before any others. */
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "tasks/detect/trainer/detect.h"
#include "trainer/outputs/assessment.h"
#include "trainer/outputs/outputs.h"

enum { NOBODY = -1, MOST_MARKS = 100, MOST_LABELS = 12 };

static const double LEAST_OVERLAP = 0.5;

typedef struct {
    const TaskContext *context;
    const Scene *scene;
    Canvas image; /* the scene's frame within the network's input */
    Detections found;
    int32_t *taker; /* by object: the box that has it */
    int32_t *taken; /* by box: its object */
} Matching;

static void match(Matching *matching, bool within_class)
{
    for (int32_t box = 0; box < matching->found.count; box++) {
        Detection detection = matching->found.items[box];
        if (matching->taken[box] != NOBODY)
            continue;
        double most = LEAST_OVERLAP;
        for (int32_t i = 0; i < matching->scene->count; i++) {
            Object object = matching->scene->objects[i];
            bool is_open = matching->taker[i] == NOBODY && object.kind != OBJECT_CROWD &&
                           (object.class_number == detection.class_number) == within_class;
            if (is_open && box_overlap(detection.box, object.box, 0) >= most) {
                most = box_overlap(detection.box, object.box, 0);
                matching->taken[box] = i;
            }
        }
        if (matching->taken[box] != NOBODY)
            matching->taker[matching->taken[box]] = box;
    }
}

static bool is_missed(const Matching *matching, int32_t i)
{
    Object object = matching->scene->objects[i];
    int32_t box = matching->taker[i];
    return object.kind == OBJECT_PLAIN &&
           (box == NOBODY || matching->found.items[box].class_number != object.class_number);
}

static bool is_wrong(const Matching *matching, int32_t box)
{
    Detection detection = matching->found.items[box];
    const Scene *scene = matching->scene;
    if (matching->taken[box] != NOBODY)
        return scene->objects[matching->taken[box]].class_number != detection.class_number;
    for (const Object *object = scene->objects; object < scene->objects + scene->count; object++)
        if (object->kind == OBJECT_CROWD && object->class_number == detection.class_number &&
            box_intersection(detection.box, object->box, 0) >= LEAST_OVERLAP * box_area(detection.box, 0))
            return false;
    return true;
}

static void mark(const Matching *matching, Plate *plate, Box box, const char *label, bool fault)
{
    double width = matching->scene->frame[0];
    double height = matching->scene->frame[1];
    plate_mark(plate,
               &(Mark){{box.low[0] / width, box.low[1] / height, box.high[0] / width, box.high[1] / height},
                       label,
                       fault});
}

/* To leave the image in sight, only faults are named. They come first, so that no limit cuts them off. */
static void mark_objects(const Matching *matching, Plate *plate)
{
    char *const *names = matching->context->dataset->classes;
    int marks = 0;
    for (int fault = true; fault >= false; fault--) {
        for (int32_t i = 0; i < matching->scene->count && marks < MOST_MARKS; i++) {
            Object object = matching->scene->objects[i];
            if (is_missed(matching, i) != fault)
                continue;
            bool named = marks++ < MOST_LABELS && fault;
            mark(matching, plate, object.box, named ? names[object.class_number] : NULL, fault);
        }
    }
}

static void mark_boxes(const Matching *matching, Plate *plate)
{
    char *const *names = matching->context->dataset->classes;
    for (int32_t box = 0, labels = 0; box < matching->found.count && box < MOST_MARKS; box++) {
        Detection detection = matching->found.items[box];
        bool fault = is_wrong(matching, box);
        char *label = string_format("%s %.2f", names[detection.class_number], detection.score);
        mark(matching, plate, detection.box, fault && labels++ < MOST_LABELS ? label : NULL, fault);
        free(label);
    }
}

static void draw(const void *subject, Plate *plate)
{
    const Matching *matching = subject;
    const int32_t *frame = matching->scene->frame;
    double zoom = fmax(matching->image.width, matching->image.height) / fmax(frame[0], frame[1]);
    Canvas picture = plate_blank((int)ceil(zoom * frame[0]), (int)ceil(zoom * frame[1]));
    plate_fill(matching->image, picture);
    plate_add(plate, "truth; missed in red", picture);
    mark_objects(matching, plate);
    char *caption = string_format("found with a score of %g or more; wrong in red",
                                  matching->context->settings->tasks.detect.boxes.picture_score);
    plate_add(plate, caption, picture);
    free(caption);
    mark_boxes(matching, plate);
    free(picture.pixels);
}

static Matching matching_of(const TaskContext *context, const Inference *inference, int64_t row)
{
    const Scene *scene = scene_of_row(inference->batch, inference->payload, row);
    Canvas input = plate_input(inference, row);
    Box window = window_of(context->settings, inference->batch, scene);
    Matching matching = {
        .context = context,
        .scene = scene,
        .image = {canvas_at(input, (int)window.low[0], (int)window.low[1]),
                  (int)(window.high[0] - window.low[0]), (int)(window.high[1] - window.low[1]), input.stride},
        .found = detections_find(context, inference, row),
    };
    Detections *found = &matching.found;
    while (found->count > 0 &&
           found->items[found->count - 1].score < context->settings->tasks.detect.boxes.picture_score)
        found->count--;
    matching.taker = memory_new((size_t)scene->count + (size_t)found->count, sizeof(int32_t));
    matching.taken = matching.taker + scene->count;
    for (int32_t i = 0; i < scene->count + found->count; i++)
        matching.taker[i] = NOBODY;
    match(&matching, true);
    match(&matching, false);
    return matching;
}

void faults_assess(const TaskContext *context, const Inference *inference, int64_t row, double loss,
                   Assessment *assessment)
{
    Matching matching = matching_of(context, inference, row);
    ConfusionMatrix *confusion = assessment_confusion(assessment);
    int nothing = context->dataset->class_count;
    double objects = 0;
    double missed = 0;
    double wrong = 0;
    for (int32_t i = 0; i < matching.scene->count; i++) {
        int32_t box = matching.taker[i];
        if (matching.scene->objects[i].kind != OBJECT_PLAIN)
            continue;
        objects++;
        missed += is_missed(&matching, i);
        confusion_matrix_add(confusion, matching.scene->objects[i].class_number,
                             box == NOBODY ? nothing : matching.found.items[box].class_number, 1);
    }
    for (int32_t box = 0; box < matching.found.count; box++) {
        wrong += is_wrong(&matching, box);
        if (is_wrong(&matching, box) && matching.taken[box] == NOBODY)
            confusion_matrix_add(confusion, nothing, matching.found.items[box].class_number, 1);
    }
    assessment_add(assessment, &(Verdict){.path = task_path(inference, row),
                                          .loss = loss,
                                          .facts = {{"objects", .number = objects},
                                                    {"missed", .number = missed},
                                                    {"wrong", .number = wrong}},
                                          .draw = draw,
                                          .subject = &matching});
    free(matching.taker);
    free(matching.found.items);
}
