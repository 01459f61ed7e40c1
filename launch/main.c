/* The table of commands, their help, and the exit code. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/ulimit.h"
#include "launch/commands/commands.h"
#include "launch/commands/output.h"
#include "launch/task.h"

typedef struct {
    const char *name;
    Status (*run)(const Arguments *arguments);
    const char *operands;
    int least_operands;
    int most_operands;
    unsigned options;
    const char *summary; /* "{}" stands for the tasks that are codecs */
    const char *details;
} Command;

/* The first is the one that needs no name. */
static const Command COMMANDS[] = {
    {"train", command_train, "RUN", 1, 1,
     WITH(SET) | WITH(DETACH) | WITH(FRESH) | WITH(FROM) | WITH(STOP_AT) | WITH(EXIT_FILE) | WITH(NODES) |
         WITH(NODE_RANK) | WITH(COORDINATOR) | WITH(KEY),
     "Train, or continue from the newest good checkpoint",
     "Ctrl-C writes a checkpoint and ends the run; the same command continues it."},
    {"init", command_init, "TASK DIR", 2, 2, WITH(SET) | WITH(DATA) | WITH(SCRATCH),
     "Write DIR/run.toml, fitted to the data and the machine",
     "Without --data, a small data set is generated too. A few samples of the user's data are read "
     "first,\nand nothing is written if they cannot be. A classifier gets pretrained weights and a recipe\n"
     "for five minutes of this machine. Keys given with --set go into the file."},
    {"import", command_import, "SOURCE FILE", 2, 2,
     WITH(SET) | WITH(SIZE) | WITH(CLASSES) | WITH(FEATURES) | WITH(RANDOM),
     "Turn a PyTorch module into a file for model.network",
     "SOURCE is timm:NAME, torchvision:NAME, hf:OWNER/NAME, or FILE.py:FUNCTION, which returns a module.\n"
     "--set gives a keyword to whatever builds it. This runs $PYTHON, else python3, which needs PyTorch."},
    {"check", command_check, "RUN", 1, 1, WITH(SET) | WITH(OUT) | WITH(DUPLICATES) | WITH(GRAPH),
     "Check settings and data, and show the model",
     "Decodes every sample, and names bad ones and duplicates. Trains nothing. A picture of augmented\n"
     "samples goes to --out, or beside the file as NAME-samples.png."},
    {"status", command_status, "RUN", 1, 1, WITH(SET) | WITH(JSON),
     "Show progress, the best score and the stages", "It also works for a run that has ended."},
    {"tail", command_tail, "RUN", 1, 1, WITH(SET) | WITH(JSON), "Follow the metrics",
     "Prints those so far, then new ones as they come, until the run ends. A terminal gets the\ncolumns that "
     "fit, and a pipe every tag."},
    {"save", command_save, "RUN", 1, 1, WITH(SET), "Write a checkpoint now",
     "Returns when the file is durable. Training goes on."},
    {"stop", command_stop, "RUN", 1, 1, WITH(SET), "Write a checkpoint and end the run",
     "Returns when the file is durable and the run has ended."},
    {"restart", command_restart, "RUN STAGE", 2, 2, WITH(SET), "Restart a stage, with edits to its settings",
     "STAGE is loader, trainer, logger or checkpointer. The file that the run was started from is\nread "
     "again, and --set holds until the run ends. Returns when the new process works."},
    {"eval", command_eval, "RUN", 1, 1,
     WITH(SET) | WITH(CHECKPOINT) | WITH(DATA) | WITH(SPLIT) | WITH(OUT) | WITH(JSON), "Score a checkpoint",
     "Uses the checkpoint's settings and classes, and its validation data unless --data names other.\n"
     "--out FILE.csv gets a row for each sample, with its loss."},
    {"report", command_report, "RUN...", 1, INT_MAX,
     WITH(SET) | WITH(CHECKPOINT) | WITH(DATA) | WITH(OUT) | WITH(EXAMINE),
     "Write a page about a run, or about several",
     "--out FILE.html gets curves, times, scores by class, the worst samples and likely wrong labels. It\n"
     "needs no server or network. Of several runs it shows what differs, and then the best in full."},
    {"compare", command_compare, "RUN...", 1, INT_MAX, WITH(SET) | WITH(JSON),
     "List runs by their best scores, with the settings that differ",
     "A RUN may also be a folder of run folders, such as a sweep's."},
    {"sweep", command_sweep, "RUN", 1, INT_MAX,
     WITH(SET) | WITH(TRY) | WITH(DRAWS) | WITH(HALVE) | WITH(JOBS) | WITH(OUT) | WITH(JSON),
     "Train with each combination of settings, and compare",
     "Each gets a run folder under --out, and the same command continues the sweep. With --draws, a --try\n"
     "may also be a range: KEY=LOW..HIGH, or KEY=log:LOW..HIGH."},
    {"predict", command_predict, "RUN INPUT...", 2, INT_MAX, WITH(SET) | WITH(CHECKPOINT) | WITH(OUT),
     "Write predictions for files or folders",
     "They go into the folder --out. Uses the checkpoint's settings and classes."},
    {"encode", command_encode, "RUN IMAGE FILE", 3, 3, WITH(SET) | WITH(CHECKPOINT) | WITH(JSON),
     "Compress an image with a run of the {} task",
     "FILE, by custom NAME.mrz, can be decoded on any machine, but only with the same checkpoint."},
    {"decode", command_decode, "RUN FILE IMAGE", 3, 3, WITH(SET) | WITH(CHECKPOINT) | WITH(JSON),
     "Turn a file from `launch encode` into a PNG",
     "A damaged file, or one from another checkpoint, is refused."},
    {"export", command_export, "RUN FILE", 2, 2, WITH(SET) | WITH(CHECKPOINT),
     "Write the model as ONNX, or its weights for PyTorch",
     "NAME.onnx gets the whole network, under the checkpoint's settings and --set. Any other FILE is a\n"
     "safetensors file with PyTorch's names and layouts."},
    {"bench", command_bench, "RUN", 1, 1, WITH(SET) | WITH(JSON), "Time the loader, the trainer and both",
     "Says which of them limits the run. Writes nothing."},
    {"selftest", command_selftest, "", 0, 0, WITH(REPORT) | WITH(SET),
     "Check that this machine works, its GPUs too",
     "Tries io_uring and shared memory, each GPU's operations against the CPU, CUDA IPC and NCCL.\nA report "
     "also times "
     "a step of ResNet-50, whose settings --set changes."},
};

/* The caller frees it. */
static char *summary_of(const Command *command)
{
    char *codecs = launch_task_codecs();
    char *summary = string_fill(command->summary, codecs);
    free(codecs);
    return summary;
}

static void explain_command(const Command *command)
{
    char *summary = summary_of(command);
    printf("Usage: launch %s %s%s\n\n%s.\n%s\n\nOptions:\n", command->name, command->operands,
           command->options ? " [OPTION]..." : "", summary, command->details);
    free(summary);
    arguments_explain(command->options | WITH(HELP));
}

static void explain_all(void)
{
    puts("Millrace trains vision networks.\n\n"
         "Usage: launch RUN [OPTION]...     the same as `launch train RUN`\n"
         "       launch COMMAND ...         `launch COMMAND --help` says more\n"
         "       launch --version\n\n"
         "RUN is a run.toml or its run folder.\n\nCommands:");
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++) {
        char *summary = summary_of(&COMMANDS[i]);
        printf("  %-8s %-14s %s\n", COMMANDS[i].name, COMMANDS[i].operands, summary);
        free(summary);
    }
    puts("\nOptions for training:");
    arguments_explain(COMMANDS[0].options);
    puts("\nExit status: 0 done, 1 failed, 2 wrong usage, settings or data, 75 interrupted with a "
         "checkpoint.");
}

static const Command *find_command(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++)
        if (strcmp(name, COMMANDS[i].name) == 0)
            return &COMMANDS[i];
    return NULL;
}

/* No run fits in less, and ZeroMQ aborts if it cannot have its descriptors, its threads and their stacks. */
static Status check_limits(void)
{
    static const struct {
        Ulimit limit;
        int64_t least;
    } FLOORS[] = {
        {ULIMIT_OPEN_FILES, 48}, {ULIMIT_ADDRESS_BYTES, 64000000}, {ULIMIT_PRIVATE_BYTES, 24000000}};
    ulimit_raise_open_files();
    for (size_t i = 0; i < COUNT_OF(FLOORS); i++)
        TRY(ulimit_require(FLOORS[i].limit, FLOORS[i].least, "even the smallest run"));
    return ulimit_require_threads();
}

static Status run_parsed(const Command *command, bool named, const Arguments *arguments)
{
    if (arguments->options[OPTION_HELP]) {
        if (named)
            explain_command(command);
        else
            explain_all();
        return STATUS_OK;
    }
    if (!named && arguments->operand_count > 1)
        return FAIL(STATUS_BAD_INPUT, "\"%s\" is no command; `launch --help` lists them",
                    arguments->operands[0]);
    if (arguments->operand_count < command->least_operands ||
        arguments->operand_count > command->most_operands)
        return FAIL(STATUS_BAD_INPUT, "usage: launch %s %s; --help says more", command->name,
                    command->operands);
    TRY(check_limits());
    return command->run(arguments);
}

static Status run_words(char **words, int count)
{
    if (count == 0)
        return FAIL(STATUS_BAD_INPUT, "usage: launch RUN, or launch COMMAND; `launch --help` says more");
    if (strcmp(words[0], "--version") == 0) {
        puts("millrace " MILLRACE_VERSION);
        return STATUS_OK;
    }
    const Command *named = find_command(words[0]);
    const Command *command = named ? named : &COMMANDS[0];
    if (named) {
        words++;
        count--;
    }

    Arguments arguments;
    Status status = arguments_parse(words, count, command->options, &arguments);
    if (status == STATUS_OK)
        status = run_parsed(command, named != NULL, &arguments);
    else
        error_set("%s; --help lists the options", error_message());
    arguments_free(&arguments);
    return status;
}

int main(int argc, char **argv)
{
    Status status = run_words(argv + 1, argc - 1);
    if (fflush(stdout) != 0 && errno != EPIPE && status == STATUS_OK)
        status = FAIL_ERRNO(errno, "cannot write to standard output");
    if (status != STATUS_OK)
        output_complaint(error_message());
    return command_exit_code(status);
}
