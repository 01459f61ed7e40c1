/* `launch status`: the run's progress and its stages. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/path.h"
#include "base/text.h"
#include "ipc/control.h"
#include "launch/commands/commands.h"
#include "launch/commands/output.h"
#include "launch/run.h"
#include "launch/study/best.h"

static void print_progress(const char *folder, const json_t *status)
{
    char *name = text_printable(path_brief(folder));
    printf("%s: %s, step %" PRId64, name, control_text(status, "state"), control_integer(status, "step"));
    free(name);
    if (control_integer(status, "total_steps"))
        printf(" of %" PRId64, control_integer(status, "total_steps"));
    if (json_object_get(status, "loss"))
        printf(", loss %.4f", output_number(status, "loss"));
    if (json_object_get(status, "samples_per_s"))
        printf(", %s samples/s", text_rate(output_number(status, "samples_per_s")).text);
    if (json_object_get(status, "seconds_left"))
        printf(", %s left", text_duration(output_number(status, "seconds_left")).text);
    putchar('\n');
    if (json_object_get(status, "pid"))
        printf("The launcher is process %" PRId64 ", and is %s.\n", control_integer(status, "pid"),
               control_text(status, "phase"));
    if (control_integer(status, "best_step"))
        output_line("The best %s is %s, at step %" PRId64 ".", control_text(status, "best_tag"),
                    text_score(output_number(status, "best")).text, control_integer(status, "best_step"));
    if (control_integer(status, "checkpoint_step"))
        printf("The newest checkpoint is of step %" PRId64 ".\n", control_integer(status, "checkpoint_step"));
    if (control_integer(status, "mirror_step"))
        printf("The mirror's newest is of step %" PRId64 ".\n", control_integer(status, "mirror_step"));
    if (json_object_get(status, "reason"))
        output_line("Reason: %s", control_text(status, "reason"));
}

static const char *or_dash(const char *text)
{
    return *text ? text : "-";
}

#define STAGE_COLUMNS "%-13s %-8s %-9s %-9s %-11s %-13s %s\n"

static void print_stage(const json_t *stage)
{
    ShortText pid = {"-"};
    if (control_integer(stage, "pid"))
        snprintf(pid.text, sizeof pid.text, "%" PRId64, control_integer(stage, "pid"));
    ShortText fill = {"-"};
    const json_t *ring = json_object_get(json_object_get(stage, "rings"), "train");
    if (ring)
        snprintf(fill.text, sizeof fill.text, "%d/%d", (int)control_integer(ring, "filled"),
                 (int)control_integer(ring, "slots"));
    printf(STAGE_COLUMNS, control_text(stage, "name"), pid.text, control_text(stage, "state"),
           text_count(control_integer(stage, "restarts")).text, or_dash(control_text(stage, "phase")),
           or_dash(control_text(stage, "waits_for")), fill.text);
}

static void print_status(const char *folder, const json_t *status)
{
    print_progress(folder, status);
    size_t index;
    json_t *item;
    json_array_foreach (json_object_get(status, "nodes"), index, item)
        printf("Node %zu is %s.\n", index, control_text(item, "state"));
    json_array_foreach (json_object_get(status, "stages"), index, item) {
        if (index == 0)
            printf("\n" STAGE_COLUMNS, "STAGE", "PID", "STATE", "RESTARTS", "PHASE", "WAITS FOR", "RING");
        print_stage(item);
    }
}

Status command_status(const Arguments *arguments)
{
    char folder[PATH_MAX];
    TRY(run_find_started(arguments, folder));
    json_t *status;
    TRY(run_status(folder, &status));
    Best best = best_read(folder);
    best_add_to_json(&best, status);
    if (arguments->options[OPTION_JSON])
        output_json(status);
    else
        print_status(folder, status);
    json_decref(status);
    return STATUS_OK;
}
