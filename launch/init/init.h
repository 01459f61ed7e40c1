/* The parts of `launch init`. What it needs to know about a task is an InitTask. */
#ifndef LAUNCH_INIT_INIT_H
#define LAUNCH_INIT_INIT_H

#include "base/png.h"
#include "base/settings.h"
#include "base/text.h"
#include "launch/init/draft.h"

enum { INIT_MOST_PATTERNS = 24 };

/* What was found at the path that the user gave. */
typedef struct {
    char *train;
    char *val;       /* NULL: none */
    int64_t samples; /* for training, roughly; 0: unknown */
    int short_side;  /* of a typical image; 0: unknown */
    void *details;   /* what else the task's `look` has found; freed with the survey */
} Survey;

/* What the loader has made of the user's data, and what has followed from that. */
typedef struct {
    const Survey *survey;
    int64_t train_samples;
    int64_t val_samples;
    double skew;    /* the largest class's samples over those of the smallest that has any */
    double seconds; /* that the run should take here; 0: unknown */
} Findings;

typedef struct {
    const char *layouts; /* for messages */
    /* Where the training data may be within a folder, likeliest first. Letters match in either case, and a
     * final slash asks for a folder of class folders. A last part such as "**.xml" asks for the folder
     * that has such a file in it or in a folder just below. */
    const char *patterns[INIT_MOST_PATTERNS];
    bool plain_folders; /* any folder will do there, as the task has no classes */
    /* Counts and measures the samples at the training path. NULL: they are images. */
    void (*look)(const char *path, Survey *survey);
    /* Looks again if the user's settings change how files are read, and says whether it has. May be NULL. */
    bool (*look_again)(const Settings *settings, Survey *survey);
    int64_t least_to_hold_out; /* images, where many of them make one thing that is held out whole */
    /* Writes a small data set into a new folder, so that the patterns find it. */
    Status (*generate)(const char *folder);
    /* Appends TOML lines for the keys whose defaults do not suit the data. */
    void (*fit)(const Survey *survey, Text *toml);
    /* Goes on from there once the user's data has been read. NULL: machine_fit_memory. */
    Status (*tailor)(Draft *draft, Findings *found);
    const char *generated; /* TOML lines: what else the generated data needs */
} InitTask;

/* ---- A look at the user's data ---- */

/* `path` is absolute. Free the survey in any case. */
Status survey_data(const InitTask *task, const char *path, Survey *survey);
void survey_free(Survey *survey);

/* Counts the images that a walk finds, and measures some of them. */
void images_survey(const char *folder, Survey *survey);

enum { WALK_MOST_ENTRIES = 20000, WALK_MEASURED_FILES = 31 };

/* Visits the files at or under `root` that are not hidden, by name, and gives up after WALK_MOST_ENTRIES. */
void walk_files(const char *root, void (*visit)(const char *path, void *context), void *context);

/* Sorts the values. 0 if there are none. */
double walk_median(double *values, size_t count);

/* ---- fit.c ---- */

/* The usual batch, or a smaller one that leaves several steps in an epoch. */
int64_t fit_batch(const Survey *survey);

/* The images' short side, or `most` if that is less or the side is unknown. */
int fit_side(const Survey *survey, int most);

/* Whether the usual stems would shrink the images to nothing. */
bool fit_is_tiny(const Survey *survey);

/* Appends the size and the batch of a classifier. Tiny images get a small one, and `small_optimizer`'s lines.
 */
void fit_image_network(const Survey *survey, const char *small_optimizer, Text *toml);

/* ---- trial.c ---- */

/* Has the loader list the data and load a few samples. Fails if the data cannot be read; what is merely
 * doubtful draws notices. Takes data.val_fraction back if it would leave one side no samples. */
Status trial_run(Draft *draft, Findings *found);

/* ---- machine.c. A trainer that fails only draws a notice. ---- */

/* Raises data.accumulate until a step fits the device's memory, which leaves the batch as it is. */
Status machine_fit_memory(Draft *draft);

/* Times a few steps. 0 if that fails. */
Status machine_time(const Draft *draft, double *samples_per_s);

/* ---- pretrained.c ---- */

/* Fetches the weights, unless the user has asked for --scratch or chosen a network, or the images are tiny.
 * If the hub cannot be reached, that draws a notice. */
Status pretrained_fetch(const Draft *draft, const Findings *found, const char *weights, bool *fetched);

/* ---- pyramid.c ---- */

enum { PYRAMID_GRAIN = 32 }; /* of sizes */

typedef struct {
    const char *lines; /* the task's own */
    int least_size;
    int most_size;
    void (*write_size)(int size, Text *toml);
} PyramidRecipe;

/* Chooses a pyramid on a pretrained backbone if it may, and then a size and a length. */
Status pyramid_tailor(Draft *draft, Findings *found, const PyramidRecipe *recipe);

/* ---- classifier.c ---- */

/* Chooses a pretrained backbone if it may, how much of it to train, a size and a length. */
Status classifier_tailor(Draft *draft, Findings *found);

/* ---- Generated data ---- */

/* Each creates one file, and any folders above it, and takes over `path`. save_text also empties `text`. */
Status save_bytes(const void *data, size_t bytes, char *path);
Status save_text(Text *text, char *path);
Status save_png(PngPicture picture, char *path);

#endif
