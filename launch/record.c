/* Writing and reading the supervisor's records. */
#include "launch/record.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

#define VERSION_KEY "format_version"

Status record_write(const char *folder, const char *name, json_t *record)
{
    json_object_set_new(record, VERSION_KEY, json_integer(RECORD_FORMAT_VERSION));
    char *json = json_dumps(record, JSON_INDENT(2));
    json_decref(record);
    if (!json)
        return FAIL(STATUS_FAILED, "out of memory for %s", name);
    Text text = {0};
    text_add(&text, "%s\n", json);
    char *path = path_join(folder, name);
    Status status = file_write(path, text.data, text.length);
    free(path);
    text_free(&text);
    free(json);
    return status;
}

void record_remove(const char *folder, const char *name)
{
    char *path = path_join(folder, name);
    unlink(path);
    free(path);
}

json_t *record_read(const char *folder, const char *name)
{
    char *path = path_join(folder, name);
    json_t *record = json_load_file(path, 0, NULL);
    free(path);
    if (json_integer_value(json_object_get(record, VERSION_KEY)) != RECORD_FORMAT_VERSION) {
        json_decref(record);
        return NULL;
    }
    json_object_del(record, VERSION_KEY);
    return record;
}
