/* `launch bench`: how fast the loader and the trainer are, alone and together, and which limits the run. */
#include <stdio.h>

#include "base/text.h"
#include "launch/commands/commands.h"
#include "launch/commands/output.h"
#include "launch/run.h"
#include "launch/supervisor/supervisor.h"

static Status bench(const Arguments *arguments, Launch *launch)
{
    TRY(run_settings(arguments, launch->file, &launch->source, &launch->brief.settings));
    TRY(supervisor_run(launch));
    json_t *result = launch->trainer_result;
    double loader = output_number(result, "loader_samples_per_s");
    double trainer = output_number(result, "trainer_samples_per_s");
    if (arguments->options[OPTION_JSON]) {
        json_object_set_new(result, "limited_by", json_string(loader < trainer ? "loader" : "trainer"));
        output_json(result);
        return STATUS_OK;
    }
    printf("Loader alone   %10s samples/s\n", text_rate(loader).text);
    printf("Trainer alone  %10s samples/s\n", text_rate(trainer).text);
    printf("Both           %10s samples/s\n",
           text_rate(output_number(result, "pipeline_samples_per_s")).text);
    puts(loader < trainer ? "The loader limits this run: try more data.threads, or a larger data.cache."
                          : "The trainer limits this run: a faster loader would gain little.");
    return STATUS_OK;
}

Status command_bench(const Arguments *arguments)
{
    return launch_perform(MODE_BENCH, bench, arguments);
}
