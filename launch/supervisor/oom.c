/* The kernel's count of kills for memory. */
#include "launch/supervisor/oom.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

/* A large process takes a while from its kill to its exit. */
static const double OOM_MEMORY_SECONDS = 20;

static int64_t count_oom_kills(void)
{
    static const char KEY[] = "oom_kill ";
    FILE *file = fopen("/proc/vmstat", "re");
    int64_t count = 0;
    for (char line[128]; file && fgets(line, sizeof line, file);)
        if (text_after(line, KEY))
            count = strtoll(line + strlen(KEY), NULL, 10);
    if (file)
        fclose(file);
    return count;
}

void oom_init(OomKills *kills)
{
    int64_t count = count_oom_kills();
    *kills = (OomKills){.explained = count, .seen = count};
}

void oom_tend(OomKills *kills, double now)
{
    if (now - kills->seen_at >= OOM_MEMORY_SECONDS)
        *kills = (OomKills){.explained = kills->seen, .seen = count_oom_kills(), .seen_at = now};
}

bool oom_claim(OomKills *kills)
{
    int64_t before = kills->explained;
    kills->explained = kills->seen = count_oom_kills();
    return kills->explained != before;
}
