/* The table of options, and its parser. */
#include "launch/arguments.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

static const struct {
    const char *name;
    const char *value; /* NULL for a flag */
    const char *help;
} OPTIONS[OPTION_COUNT] = {
    [OPTION_SET] = {"--set", "KEY=VALUE", "override a setting; may be repeated"},
    [OPTION_TRY] = {"--try", "KEY=A,B", "values of a setting; may be repeated"},
    [OPTION_DRAWS] = {"--draws", "N", "make N runs at random, and not every combination"},
    [OPTION_HALVE] = {"--halve", "ROUNDS", "stop the worse half of the runs so many times (default: 2)"},
    [OPTION_JOBS] = {"--jobs", "N", "runs at a time (default: one for each GPU, or each four cores)"},
    [OPTION_DETACH] = {"--detach", NULL, "go into the background once training has begun"},
    [OPTION_FRESH] = {"--fresh", NULL, "move an existing run folder aside and start again"},
    [OPTION_FROM] = {"--from", "CHECKPOINT", "continue this checkpoint in a new run folder"},
    [OPTION_STOP_AT] = {"--stop-at", "STEP", "stop after this step; the schedule is unchanged"},
    [OPTION_EXIT_FILE] = {"--exit-file", "FILE", "node 0 also writes its exit status there"},
    [OPTION_NODES] = {"--nodes", "N", "train on N machines (default: from Slurm, torchrun or Kubeflow)"},
    [OPTION_NODE_RANK] = {"--node-rank", "K", "this machine's number, from 0"},
    [OPTION_COORDINATOR] = {"--coordinator", "HOST:PORT", "where node 0 listens"},
    [OPTION_KEY] = {"--key", "FILE", "the nodes' shared key (default: ~/.config/millrace/key)"},
    [OPTION_CHECKPOINT] = {"--checkpoint", "best|last|FILE", "default: best if there is one, else last"},
    [OPTION_DATA] = {"--data", "PATH", "the data to use"},
    [OPTION_SCRATCH] = {"--scratch", NULL, "start from no pretrained weights"},
    [OPTION_OUT] = {"--out", "PATH", "where to write"},
    [OPTION_DUPLICATES] = {"--duplicates", "FILE", "also list all duplicates there, as CSV"},
    [OPTION_SPLIT] = {"--split", "train|val", "the samples to score (default: val)"},
    [OPTION_EXAMINE] = {"--examine", "all|val|none", "the samples to run the network on (default: all)"},
    [OPTION_GRAPH] = {"--graph", "PASS",
                      "only list the training step, as that pass of the compiler leaves it"},
    [OPTION_REPORT] = {"--report", "FILE", "also write versions, errors and a step's times, as JSON"},
    [OPTION_SIZE] = {"--size", "N|HxW", "the size of its images (default: the published one)"},
    [OPTION_CLASSES] = {"--classes", "N", "give the last layer N outputs; a run does so by itself"},
    [OPTION_FEATURES] = {"--features", NULL, "keep the feature maps in place of the classifier"},
    [OPTION_RANDOM] = {"--random", NULL, "do without the published weights"},
    [OPTION_JSON] = {"--json", NULL, "print JSON"},
    [OPTION_HELP] = {"--help", NULL, "print this"},
};

/* The values that may be left out. Any other can then only follow "=". */
static const char *const IMPLIED[OPTION_COUNT] = {[OPTION_GRAPH] = "memory", [OPTION_HALVE] = "2"};

static Status find_option(const char *word, unsigned allowed, Option *found)
{
    size_t length = strcspn(word, "=");
    for (Option option = 0; option < OPTION_COUNT; option++) {
        const char *name = OPTIONS[option].name;
        if (strlen(name) != length || strncmp(word, name, length) != 0)
            continue;
        *found = option;
        return allowed & 1U << option ? STATUS_OK
                                      : FAIL(STATUS_BAD_INPUT, "%s does not apply to this command", name);
    }
    return FAIL(STATUS_BAD_INPUT, "unknown option %.*s", (int)length, word);
}

/* Takes the option at `*at`, and moves `*at` on to its value if that is the next word. */
static Status take_option(char **words, int count, int *at, unsigned allowed, Arguments *arguments)
{
    const char *word = strcmp(words[*at], "-h") == 0 ? "--help" : words[*at];
    Option option = OPTION_HELP;
    TRY(find_option(word, allowed, &option));

    const char *equals = strchr(word, '=');
    const char *value = equals ? equals + 1 : "";
    if (!OPTIONS[option].value && equals)
        return FAIL(STATUS_BAD_INPUT, "%s takes no value", OPTIONS[option].name);
    if (IMPLIED[option] && !equals)
        value = IMPLIED[option];
    else if (OPTIONS[option].value && !equals && *at + 1 < count)
        value = words[++*at];
    if (OPTIONS[option].value && !*value)
        return FAIL(STATUS_BAD_INPUT, "%s needs a value: %s", OPTIONS[option].name, OPTIONS[option].value);

    arguments->options[option] = value;
    if (option == OPTION_SET)
        arguments->overrides[arguments->override_count++] = value;
    if (option == OPTION_TRY)
        arguments->tries[arguments->try_count++] = value;
    return STATUS_OK;
}

Status arguments_parse(char **words, int count, unsigned allowed, Arguments *arguments)
{
    *arguments = (Arguments){
        .operands = memory_new((size_t)count + 1, sizeof *arguments->operands),
        .overrides = memory_new((size_t)count + 1, sizeof *arguments->overrides),
        .tries = memory_new((size_t)count + 1, sizeof *arguments->tries),
    };
    bool only_operands = false;
    for (int at = 0; at < count; at++) {
        if (only_operands || words[at][0] != '-')
            arguments->operands[arguments->operand_count++] = words[at];
        else if (strcmp(words[at], "--") == 0)
            only_operands = true;
        else
            TRY(take_option(words, count, &at, allowed | WITH(HELP), arguments));
    }
    return STATUS_OK;
}

void arguments_free(Arguments *arguments)
{
    free(arguments->operands);
    free(arguments->overrides);
    free(arguments->tries);
}

Status arguments_integer(const Arguments *arguments, Option option, int64_t least, int64_t *value)
{
    const char *text = arguments->options[option];
    if (!text)
        return STATUS_OK;
    char *end;
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    if (errno || *end || number < least)
        return FAIL(STATUS_BAD_INPUT, "%s needs a whole number, at least %" PRId64 ", not \"%s\"",
                    OPTIONS[option].name, least, text);
    *value = number;
    return STATUS_OK;
}

Status arguments_choice(const Arguments *arguments, Option option, int *choice)
{
    const char *given = arguments->options[option];
    const char *word = OPTIONS[option].value;
    for (int place = 0; given && *word; place++) {
        size_t length = strcspn(word, "|");
        if (strlen(given) == length && strncmp(given, word, length) == 0) {
            *choice = place;
            return STATUS_OK;
        }
        word += length + (word[length] == '|');
    }
    return given ? FAIL(STATUS_BAD_INPUT, "%s needs one of %s, not \"%s\"", OPTIONS[option].name,
                        OPTIONS[option].value, given)
                 : STATUS_OK;
}

const char *arguments_name(Option option)
{
    return OPTIONS[option].name;
}

void arguments_explain(unsigned options)
{
    for (Option option = 0; option < OPTION_COUNT; option++) {
        if (!(options & 1U << option))
            continue;
        char form[64];
        snprintf(form, sizeof form, IMPLIED[option] ? "%s[=%s]" : "%s %s", OPTIONS[option].name,
                 OPTIONS[option].value ? OPTIONS[option].value : "");
        printf("  %-29s %s\n", form, OPTIONS[option].help);
    }
}
