/* The command line, taken apart. */
#ifndef LAUNCH_ARGUMENTS_H
#define LAUNCH_ARGUMENTS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

typedef enum {
    OPTION_SET,
    OPTION_TRY,
    OPTION_DRAWS,
    OPTION_HALVE,
    OPTION_JOBS,
    OPTION_DETACH,
    OPTION_FRESH,
    OPTION_FROM,
    OPTION_STOP_AT,
    OPTION_EXIT_FILE,
    OPTION_NODES,
    OPTION_NODE_RANK,
    OPTION_COORDINATOR,
    OPTION_KEY,
    OPTION_CHECKPOINT,
    OPTION_DATA,
    OPTION_SCRATCH,
    OPTION_OUT,
    OPTION_DUPLICATES,
    OPTION_SPLIT,
    OPTION_EXAMINE,
    OPTION_GRAPH,
    OPTION_REPORT,
    OPTION_SIZE,
    OPTION_CLASSES,
    OPTION_FEATURES,
    OPTION_RANDOM,
    OPTION_JSON,
    OPTION_HELP,
    OPTION_COUNT,
} Option;

/* For sets of options. */
_Static_assert(OPTION_COUNT <= 32, "each has a bit of an unsigned");
#define WITH(option) (1U << OPTION_##option)

/* The strings are those of argv. */
typedef struct {
    char **operands;
    int operand_count;
    const char **overrides; /* every --set, in order */
    int override_count;
    const char **tries; /* and every --try */
    int try_count;
    const char *options[OPTION_COUNT]; /* NULL if not given; "" for a flag that was */
} Arguments;

/* Options may stand anywhere before "--", as `--name value` or `--name=value`. Always free the result. */
Status arguments_parse(char **words, int count, unsigned allowed, Arguments *arguments);
void arguments_free(Arguments *arguments);

/* Leaves `*value` alone if the option was not given. */
Status arguments_integer(const Arguments *arguments, Option option, int64_t least, int64_t *value);

/* The same for an option whose value is one of the words "a|b|c" of its help: `*choice` is that one's place.
 */
Status arguments_choice(const Arguments *arguments, Option option, int *choice);

/* "--set" */
const char *arguments_name(Option option);

/* Prints a line of help for each of the options. */
void arguments_explain(unsigned options);

#endif
