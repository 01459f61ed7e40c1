/* A line is a class and a box, perhaps with a score or keypoints after it; or a class and a polygon. */
#include "tasks/detect/loader/yolo_labels.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "loader/datasets/coordinates.h"
#include "loader/datasets/lines.h"
#include "loader/datasets/spelling.h"
#include "tasks/detect/loader/yolo_sets.h"

enum { BOX_NUMBERS = 4, LEAST_POLYGON_NUMBERS = 6 };

/* Boxes may stick out of their image, but no fraction is this large. */
static const float MOST_FRACTION = 1.9F;

/* ---- Files ---- */

static const char *const IMAGE_FOLDERS[] = {"images", "Images", "JPEGImages", "imgs", "img", NULL};
static const char *const LABEL_FOLDERS[] = {"labels", "Labels", NULL};

static char *swap_folder(const char *path, const char *const *from, const char *const *to)
{
    for (const char *end = path + strlen(path), *slash = NULL;
         (slash = memrchr(path, '/', (size_t)(end - path))); end = slash) {
        bool is_swapped = false;
        for (const char *const *name = from; *name; name++)
            is_swapped |= text_after(slash + 1, *name) == end;
        for (const char *const *name = to; is_swapped && *name; name++) {
            char *swapped = string_format("%.*s/%s%s", (int)(slash - path), path, *name, end);
            if (folder_exists(swapped))
                return swapped;
            free(swapped);
        }
    }
    return NULL;
}

char *yolo_labels_folder(const char *images)
{
    return swap_folder(images, IMAGE_FOLDERS, LABEL_FOLDERS);
}

char *yolo_images_folder(const char *labels)
{
    return swap_folder(labels, LABEL_FOLDERS, IMAGE_FOLDERS);
}

static char *find_label(const char *folder, const char *image)
{
    char *stem = path_stem(image);
    char *tries[] = {string_format("%s/%s.txt", folder, stem), string_format("%s/%s.TXT", folder, stem),
                     string_format("%s/%s.txt", folder, path_name(image))};
    char *found = NULL;
    for (size_t i = 0; i < COUNT_OF(tries); i++) {
        if (!found && file_exists(tries[i]))
            found = tries[i];
        else
            free(tries[i]);
    }
    free(stem);
    return found;
}

char *yolo_label_file(const char *image)
{
    char *folder = path_folder(image);
    char *labels = yolo_labels_folder(folder);
    char *found = labels ? find_label(labels, image) : NULL;
    if (!found)
        found = find_label(folder, image);
    free(labels);
    free(folder);
    return found;
}

/* ---- Lines ---- */

typedef struct {
    YoloLabels *labels;
    const char *path;
    int32_t image;
} LabelFile;

/* The numbers after the class. */
typedef struct {
    int count;
    float first[BOX_NUMBERS];
    Box around; /* all of them, taken as x and y in turn */
} Numbers;

static Status take_class(YoloLabels *labels, const char *word, int32_t *class_number)
{
    long number = 0;
    if (!word || !spelling_whole_number(word, &number) || number < 0 || number >= YOLO_MOST_CLASSES)
        return FAIL(STATUS_BAD_INPUT, "it starts with \"%.40s\"; write the number of a class, counted from 0",
                    word ? word : "");
    if (labels->namer && number >= labels->classes)
        return FAIL(STATUS_BAD_INPUT,
                    "there is no class %ld among the %d of %s, which count from 0; mend one of the two",
                    number, labels->classes, labels->namer);
    *class_number = (int32_t)number;
    labels->highest_class = MAX(labels->highest_class, *class_number);
    return STATUS_OK;
}

static Status take_number(Numbers *numbers, const char *word)
{
    const char *rest = word;
    float value = 0;
    if (!coordinates_parse_number(&rest, &value) || *rest)
        return FAIL(STATUS_BAD_INPUT, "\"%.40s\" is no number; write `class x y width height`", word);
    int axis = numbers->count % 2;
    numbers->around.low[axis] = fminf(numbers->around.low[axis], value);
    numbers->around.high[axis] = fmaxf(numbers->around.high[axis], value);
    if (numbers->count < BOX_NUMBERS)
        numbers->first[numbers->count] = value;
    numbers->count++;
    return STATUS_OK;
}

static Status box_from(const YoloLabels *labels, const Numbers *numbers, Box *box)
{
    bool is_polygon = numbers->count >= LEAST_POLYGON_NUMBERS && !labels->has_keypoints;
    if (numbers->count < BOX_NUMBERS || (is_polygon && numbers->count % 2))
        return FAIL(
            STATUS_BAD_INPUT,
            "the class has %d numbers after it; write x, y, width and height, or the x and y of each corner",
            numbers->count);
    BoxFormat format = labels->data->box_format;
    *box = is_polygon ? numbers->around
                      : scenes_box_of(numbers->first, format == BOX_FORMAT_AUTO ? BOX_FORMAT_CXCYWH : format);
    float most = fmaxf(fmaxf(box->high[0], box->high[1]), fmaxf(box->low[0], box->low[1]));
    if (most > MOST_FRACTION && labels->data->box_unit == BOX_UNIT_AUTO)
        return FAIL(
            STATUS_BAD_INPUT,
            "the numbers are no fractions of the image; mend them, or set data.box_unit = \"pixels\"");
    return STATUS_OK;
}

/* Commas part the numbers if nothing else does, and are otherwise decimal marks. */
static char *next_word(char *line, const char *separators, char **rest)
{
    char *word = strtok_r(line, separators, rest);
    if (word)
        spelling_trim_end(word, ",");
    return word;
}

static Status take_line(void *context, char *line, int number)
{
    const LabelFile *file = context;
    if (line[0] == '#')
        return STATUS_OK;
    const char *separators = strpbrk(line, " \t;") ? " \t;" : ",";
    char *rest = NULL;
    Sighting sighting = {.image = file->image};
    TRY(take_class(file->labels, next_word(line, separators, &rest), &sighting.object.class_number));
    Numbers numbers = {.around = {{INFINITY, INFINITY}, {-INFINITY, -INFINITY}}};
    for (const char *word = NULL; (word = next_word(NULL, separators, &rest));)
        TRY(take_number(&numbers, word));
    TRY(box_from(file->labels, &numbers, &sighting.object.box));
    sightings_add(&file->labels->sightings, sighting, file->path, number);
    return STATUS_OK;
}

Status yolo_labels_read(YoloLabels *labels, const char *path, int32_t image)
{
    return lines_read(path, take_line, &(LabelFile){labels, path, image});
}
