/* run.toml in any encoding, and --set. Settings that are accepted must read back as themselves. */
#include "base/settings.h"

#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

#define LEAST "[run]\ntask = 'classify'\n[data]\ntrain = 'a'\n"

static Settings settings;
static Settings again;

static Status load(const void *text, size_t bytes, const char *override)
{
    SettingsSource source = {fuzz_file("run.toml", text, bytes), &override, override != NULL, NULL};
    return settings_load(&source, &settings);
}

void fuzz_begin(void)
{
    fuzz_seed_text(LEAST "size = [8, 9]\ncache = '1.5GB'\n[[optimizer.group]]\nmatch = 'fc.*'\n");
    fuzz_seed_text("data.size=[32, 48]");
    fuzz_seed_text("data.cache=8GiB");
    fuzz_seed("\xff\xfe[\0r\0u\0n\0]\0\r\0\n\0", 16);
    REQUIRE(load(LEAST, strlen(LEAST), NULL) == STATUS_OK);
    char *every_key = settings_format(&settings);
    fuzz_seed_text(every_key);
    free(every_key);
}

static void judge(Status status)
{
    REQUIRE(status == STATUS_OK || status == STATUS_BAD_INPUT);
    if (status != STATUS_OK)
        return;
    char *text = settings_format(&settings);
    REQUIRE(settings_parse(text, "stored", &again) == STATUS_OK);
    SettingChange *changes = NULL;
    REQUIRE(settings_compare(&settings, &again, &changes) == 0);
    free(changes);
    free(text);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    judge(load(data, bytes, NULL));
    if (memchr(data, '\n', bytes))
        return;
    char *override = fuzz_string(data, bytes);
    judge(load(LEAST, strlen(LEAST), override));
    free(override);
}
