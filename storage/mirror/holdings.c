/* Two listings, and the steps in one of them. */
#include "storage/mirror/holdings.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/run_folder.h"
#include "storage/mirror/depot.h"

/* The checkpoints go first: by the time that one is there, so are the metrics that lead up to it. */
Status holdings_list(const char *place, Holdings *holdings)
{
    *holdings = (Holdings){0};
    const Contents *files = &holdings->checkpoints;
    char *folder = path_join(place, RUN_CHECKPOINTS);
    Status status = depot_of(place)->list(folder, &holdings->checkpoints);
    free(folder);
    TRY(status);
    holdings->steps = memory_new(files->count, sizeof *holdings->steps);
    for (size_t i = 0; i < files->count; i++) {
        int64_t step = run_folder_step_of(contents_name(files, &files->items[i]));
        if (step >= 0)
            holdings->steps[holdings->step_count++] = step;
    }
    run_folder_sort_steps(holdings->steps, holdings->step_count);
    holdings->has_best = holdings_find(holdings, RUN_BEST) != NULL;
    return depot_of(place)->list(place, &holdings->top);
}

void holdings_free(Holdings *holdings)
{
    contents_free(&holdings->top);
    contents_free(&holdings->checkpoints);
    free(holdings->steps);
    *holdings = (Holdings){0};
}

const ContentsItem *holdings_find(const Holdings *holdings, const char *name)
{
    return contents_find(strchr(name, '/') ? &holdings->checkpoints : &holdings->top, path_name(name));
}

bool holdings_is_record(const char *name)
{
    return strcmp(name, RUN_METRICS) == 0 || strcmp(name, RUN_CHOICES) == 0 || run_folder_is_events(name);
}
