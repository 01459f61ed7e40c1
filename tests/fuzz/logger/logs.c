/* An event file and a metrics.jsonl as a crash or a person may have left them, read for a rewind. */
#include <stdlib.h>

#include "base/run_folder.h"
#include "logger/lines.h"
#include "logger/record.h"
#include "tests/fuzz/fuzz.h"

enum { STEP = 5 };

static const char settings[] = "[run]\n";

void fuzz_begin(void)
{
    Text events = {0};
    Text lines = {0};
    record_version(&events, 1);
    record_start(&events, 1, 1);
    record_settings(&events, 1, 1, settings);
    for (int step = STEP - 1; step <= STEP; step++) {
        MetricRow row = {.step = step};
        metric_row_scalar(&row, "train/loss", 1);
        record_row(&events, &row);
        lines_format(&row, &lines);
        metric_row_free(&row);
    }
    fuzz_seed(events.data, events.length);
    fuzz_seed(lines.data, lines.length);
    text_free(&events);
    text_free(&lines);
}

static void read_events(const uint8_t *data, size_t bytes)
{
    FILE *file = fmemopen((void *)data, bytes, "r");
    RecordHead head;
    for (uint64_t at = 0; record_peek(file, at, bytes, &head); at += head.bytes) {
        REQUIRE(head.bytes > 0 && head.bytes <= bytes - at);
        if (head.kind == RECORD_SETTINGS)
            record_shows_settings(file, at, &head, settings);
    }
    fclose(file);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    read_events(data, bytes);
    fuzz_file(RUN_METRICS, data, bytes);
    Appender file = {0};
    REQUIRE(lines_rewind(&file, fuzz_path("."), STEP) == STATUS_OK);
    REQUIRE(file.durable == 0 || data[file.durable - 1] == '\n');
    appender_close(&file);
}
