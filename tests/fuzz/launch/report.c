/* A run's metrics and its launcher's log, as anything may have left them, on their way to a page. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/run_folder.h"
#include "launch/report/page.h"
#include "tests/fuzz/fuzz.h"

void fuzz_begin(void)
{
    fuzz_seed_text(
        "{\"step\": 10, \"time\": 5.5, \"train/loss\": 90, \"perf/step_ms\": 3, \"perf/forward_ms\": 1}\n"
        "{\"step\": 20, \"time\": 9, \"train/loss\": 1e-3, \"perf/step_ms\": 4, \"val/samples\": 2, "
        "\"val/<em>\": -0.5}\n"
        "2026-01-31 12:00:00 Device  <em>\n"
        "2026-01-31 12:00:00 at step 12, trainer.0 was killed <em>; restarting it\n"
        "2026-01-31 12:00:01 trainer.0 goes on from step 10\n"
        "2026-01-31 12:00:02 at step 14, loader hung; restarting it\n");
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    fuzz_file(RUN_METRICS, data, bytes);
    fuzz_file(RUN_LOG, data, bytes);
    Summary runs[2] = {{"a", .reason = "", .settings = json_object()}, {"b", .reason = ""}};
    Comparison comparison = {runs, .ranked = (const Summary *[]){&runs[0], &runs[1]}};
    Dossier *dossier = memory_new(1, sizeof *dossier);
    dossier->comparison = &comparison;
    for (int count = 1; count <= 2; count++) {
        REQUIRE(chronicle_read(fuzz_path("."), &dossier->chronicles[count - 1]) == STATUS_OK);
        comparison.count = (size_t)(dossier->chronicle_count = count);
        Text page = {0};
        page_write(&page, dossier);
        REQUIRE(text_is_utf8(page.data, page.length) && !strstr(page.data, "<em"));
        text_free(&page);
    }
    chronicle_free(&dossier->chronicles[0]);
    chronicle_free(&dossier->chronicles[1]);
    free(dossier);
    json_decref(runs[0].settings);
}
