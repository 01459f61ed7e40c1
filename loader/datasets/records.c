/* The record stream, on YAJL's events. */
#include "loader/datasets/records.h"

#include <string.h>
#include <yajl/yajl_parse.h>

#include "base/encoding.h"
#include "ipc/stage/beat.h"

enum { EXCERPT_BYTES = 40 };

/* How many objects and arrays are open around each thing. */
enum { DEPTH_OF_SECTIONS = 1, DEPTH_OF_FIELDS = 3 };

typedef struct {
    const char *path;
    const RecordSection *sections;
    size_t section_count;
    void *context;
    yajl_handle parser;

    const char *chunk;
    size_t counted; /* bytes of it whose line ends are in `line` */
    int line;
    bool ended_in_return; /* the chunk before did */

    int depth;
    unsigned sections_seen;       /* a bit for each */
    const RecordSection *section; /* NULL within one that is of no interest */
    Text *field;                  /* the same */
    Text fields[RECORD_MAX_FIELDS];
    bool numeric[RECORD_MAX_FIELDS];
    Text key; /* of the record's latest field */
    int record_line;
} RecordScan;

static int line_at(RecordScan *scan, size_t offset)
{
    const char *end = scan->chunk + offset;
    for (const char *at = scan->chunk + scan->counted;
         at < end && (at = memchr(at, '\n', (size_t)(end - at))); at++)
        scan->line++;
    scan->counted = offset;
    return scan->line;
}

static bool is_key(const unsigned char *key, size_t length, const char *name)
{
    return name && strlen(name) == length && memcmp(key, name, length) == 0;
}

/* What is left of a field's name at the present depth, or NULL if the field is not here. */
static const char *name_here(const RecordScan *scan, const char *field)
{
    if (!field || scan->depth == DEPTH_OF_FIELDS)
        return field;
    const char *point = strchr(field, '.');
    bool is_within = point && scan->depth == DEPTH_OF_FIELDS + 1 &&
                     scan->key.length == (size_t)(point - field) &&
                     memcmp(scan->key.data, field, scan->key.length) == 0;
    return is_within ? point + 1 : NULL;
}

static int on_key(void *context, const unsigned char *key, size_t length)
{
    RecordScan *scan = context;
    scan->field = NULL;
    if (scan->depth == DEPTH_OF_SECTIONS) {
        scan->section = NULL;
        for (size_t i = 0; i < scan->section_count; i++) {
            if (is_key(key, length, scan->sections[i].name)) {
                scan->section = &scan->sections[i];
                scan->sections_seen |= 1U << i;
            }
        }
    }
    if (scan->depth == DEPTH_OF_FIELDS) {
        scan->key.length = 0;
        text_add_bytes(&scan->key, key, length);
    }
    for (int i = 0; scan->section && i < RECORD_MAX_FIELDS; i++) {
        if (is_key(key, length, name_here(scan, scan->section->fields[i]))) {
            scan->field = &scan->fields[i];
            scan->field->length = 0;
        }
    }
    return true;
}

static int add_value(RecordScan *scan, const void *text, size_t length, bool numeric)
{
    if (!scan->field)
        return true;
    scan->numeric[scan->field - scan->fields] = numeric && scan->field->length == 0;
    if (scan->field->length > 0)
        text_add_bytes(scan->field, " ", 1);
    text_add_bytes(scan->field, text, length);
    return true;
}

static int on_string(void *context, const unsigned char *text, size_t length)
{
    return add_value(context, text, length, false);
}

static int on_number(void *context, const char *text, size_t length)
{
    if (!((RecordScan *)context)->field)
        return true;
    size_t whole = length;
    while (whole > 1 && text[whole - 1] == '0')
        whole--;
    return add_value(context, text, text[whole - 1] == '.' ? whole - 1 : length, true);
}

static int on_boolean(void *context, int value)
{
    return on_number(context, value ? "1" : "0", 1);
}

static int on_open(void *context)
{
    RecordScan *scan = context;
    if (++scan->depth > RECORDS_MAX_NESTING) {
        error_set("%s:%d: it is nested more than %d deep", scan->path,
                  line_at(scan, yajl_get_bytes_consumed(scan->parser)), RECORDS_MAX_NESTING);
        return false;
    }
    if (scan->depth == DEPTH_OF_FIELDS && scan->section) {
        scan->record_line = line_at(scan, yajl_get_bytes_consumed(scan->parser));
        for (int i = 0; i < RECORD_MAX_FIELDS; i++)
            scan->fields[i].length = 0;
    }
    return true;
}

static Status take_record(RecordScan *scan)
{
    const RecordSection *section = scan->section;
    Record record = {.line = scan->record_line};
    for (int i = 0; i < RECORD_MAX_FIELDS; i++) {
        record.fields[i] = scan->fields[i].length > 0 ? scan->fields[i].data : NULL;
        record.numeric[i] = scan->numeric[i];
        if (i < section->required && !record.fields[i])
            return FAIL(STATUS_BAD_INPUT, "an entry of \"%s\" has no \"%s\"; add it or remove the entry",
                        section->name, section->fields[i]);
    }
    return section->take(scan->context, &record);
}

static int on_close(void *context)
{
    RecordScan *scan = context;
    if (scan->depth-- != DEPTH_OF_FIELDS || !scan->section)
        return true;
    scan->field = NULL;
    if (take_record(scan) == STATUS_OK)
        return true;
    error_set("%s:%d: %s", scan->path, scan->record_line, error_message());
    return false;
}

/* Such files are often a single line, so the message quotes the text that leads up to the fault. */
static Status judge(RecordScan *scan, yajl_status result, size_t offset)
{
    if (result != yajl_status_error)
        return result == yajl_status_ok ? STATUS_OK : STATUS_BAD_INPUT;
    char *reason = (char *)yajl_get_error(scan->parser, false, NULL, 0);
    size_t start = offset;
    while (start > 0 && offset - start < EXCERPT_BYTES && scan->chunk[start - 1] != '\n')
        start--;
    error_set("%s:%d: it is not valid JSON (%.*s) at `%.*s`; export it again", scan->path,
              line_at(scan, offset), (int)strcspn(reason, ".\n"), reason, (int)(offset - start),
              scan->chunk + start);
    yajl_free_error(scan->parser, (unsigned char *)reason);
    return STATUS_BAD_INPUT;
}

/* YAJL ends a comment only at an LF, so each lone CR becomes one. Returns 1 if the chunk starts with the
 * rest of a CRLF, which has been counted, and else 0. */
static size_t mend_line_ends(RecordScan *scan, char *chunk, size_t bytes)
{
    size_t counted = scan->ended_in_return && chunk[0] == '\n';
    scan->ended_in_return = bytes > 0 && chunk[bytes - 1] == '\r';
    for (char *at = chunk; (at = strchr(at, '\r')); at++) {
        if (at[1] != '\n')
            *at = '\n';
    }
    return counted;
}

static Status parse_chunk(void *context, char *chunk, size_t bytes, bool is_last)
{
    RecordScan *scan = context;
    stage_beat();
    scan->chunk = chunk;
    scan->counted = mend_line_ends(scan, chunk, bytes);
    yajl_status result = yajl_parse(scan->parser, (const unsigned char *)chunk, bytes);
    TRY(judge(scan, result, yajl_get_bytes_consumed(scan->parser)));
    line_at(scan, bytes);
    return is_last ? judge(scan, yajl_complete_parse(scan->parser), bytes) : STATUS_OK;
}

Status records_read(const char *path, const RecordSection *sections, size_t count, void *context)
{
    static const yajl_callbacks events = {
        .yajl_boolean = on_boolean,
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_open,
        .yajl_map_key = on_key,
        .yajl_end_map = on_close,
        .yajl_start_array = on_open,
        .yajl_end_array = on_close,
    };
    RecordScan scan = {path, sections, count, context, .line = 1};
    scan.parser = yajl_alloc(&events, NULL, &scan);
    yajl_config(scan.parser, yajl_allow_comments, true);
    yajl_config(scan.parser, yajl_dont_validate_strings, true);
    Status status = encoding_stream(path, parse_chunk, &scan);
    yajl_free(scan.parser);
    for (int i = 0; i < RECORD_MAX_FIELDS; i++)
        text_free(&scan.fields[i]);
    text_free(&scan.key);

    for (size_t i = 0; status == STATUS_OK && i < count; i++) {
        if (!(scan.sections_seen >> i & 1))
            status = FAIL(STATUS_BAD_INPUT, "%s has no \"%s\" at its top level; is it the right file?", path,
                          sections[i].name);
    }
    return status;
}
