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
} Stream;

static int line_at(Stream *stream, size_t offset)
{
    const char *end = stream->chunk + offset;
    for (const char *at = stream->chunk + stream->counted;
         at < end && (at = memchr(at, '\n', (size_t)(end - at))); at++)
        stream->line++;
    stream->counted = offset;
    return stream->line;
}

static bool is_key(const unsigned char *key, size_t length, const char *name)
{
    return name && strlen(name) == length && memcmp(key, name, length) == 0;
}

/* What is left of a field's name at the present depth, or NULL if the field is not here. */
static const char *name_here(const Stream *stream, const char *field)
{
    if (!field || stream->depth == DEPTH_OF_FIELDS)
        return field;
    const char *point = strchr(field, '.');
    bool is_within = point && stream->depth == DEPTH_OF_FIELDS + 1 &&
                     stream->key.length == (size_t)(point - field) &&
                     memcmp(stream->key.data, field, stream->key.length) == 0;
    return is_within ? point + 1 : NULL;
}

static int on_key(void *context, const unsigned char *key, size_t length)
{
    Stream *stream = context;
    stream->field = NULL;
    if (stream->depth == DEPTH_OF_SECTIONS) {
        stream->section = NULL;
        for (size_t i = 0; i < stream->section_count; i++) {
            if (is_key(key, length, stream->sections[i].name)) {
                stream->section = &stream->sections[i];
                stream->sections_seen |= 1U << i;
            }
        }
    }
    if (stream->depth == DEPTH_OF_FIELDS) {
        stream->key.length = 0;
        text_add_bytes(&stream->key, key, length);
    }
    for (int i = 0; stream->section && i < RECORD_MAX_FIELDS; i++) {
        if (is_key(key, length, name_here(stream, stream->section->fields[i]))) {
            stream->field = &stream->fields[i];
            stream->field->length = 0;
        }
    }
    return true;
}

static int add_value(Stream *stream, const void *text, size_t length, bool numeric)
{
    if (!stream->field)
        return true;
    stream->numeric[stream->field - stream->fields] = numeric && stream->field->length == 0;
    if (stream->field->length > 0)
        text_add_bytes(stream->field, " ", 1);
    text_add_bytes(stream->field, text, length);
    return true;
}

static int on_string(void *context, const unsigned char *text, size_t length)
{
    return add_value(context, text, length, false);
}

static int on_number(void *context, const char *text, size_t length)
{
    if (!((Stream *)context)->field)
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
    Stream *stream = context;
    if (++stream->depth > RECORDS_MAX_NESTING) {
        error_set("%s:%d: it is nested more than %d deep", stream->path,
                  line_at(stream, yajl_get_bytes_consumed(stream->parser)), RECORDS_MAX_NESTING);
        return false;
    }
    if (stream->depth == DEPTH_OF_FIELDS && stream->section) {
        stream->record_line = line_at(stream, yajl_get_bytes_consumed(stream->parser));
        for (int i = 0; i < RECORD_MAX_FIELDS; i++)
            stream->fields[i].length = 0;
    }
    return true;
}

static Status take_record(Stream *stream)
{
    const RecordSection *section = stream->section;
    Record record = {.line = stream->record_line};
    for (int i = 0; i < RECORD_MAX_FIELDS; i++) {
        record.fields[i] = stream->fields[i].length > 0 ? stream->fields[i].data : NULL;
        record.numeric[i] = stream->numeric[i];
        if (i < section->required && !record.fields[i])
            return FAIL(STATUS_BAD_INPUT, "an entry of \"%s\" has no \"%s\"; add it or remove the entry",
                        section->name, section->fields[i]);
    }
    return section->take(stream->context, &record);
}

static int on_close(void *context)
{
    Stream *stream = context;
    if (stream->depth-- != DEPTH_OF_FIELDS || !stream->section)
        return true;
    stream->field = NULL;
    if (take_record(stream) == STATUS_OK)
        return true;
    error_set("%s:%d: %s", stream->path, stream->record_line, error_message());
    return false;
}

/* Such files are often a single line, so the message quotes the text that leads up to the fault. */
static Status judge(Stream *stream, yajl_status result, size_t offset)
{
    if (result != yajl_status_error)
        return result == yajl_status_ok ? STATUS_OK : STATUS_BAD_INPUT;
    char *reason = (char *)yajl_get_error(stream->parser, false, NULL, 0);
    size_t start = offset;
    while (start > 0 && offset - start < EXCERPT_BYTES && stream->chunk[start - 1] != '\n')
        start--;
    error_set("%s:%d: it is not valid JSON (%.*s) at `%.*s`; export it again", stream->path,
              line_at(stream, offset), (int)strcspn(reason, ".\n"), reason, (int)(offset - start),
              stream->chunk + start);
    yajl_free_error(stream->parser, (unsigned char *)reason);
    return STATUS_BAD_INPUT;
}

/* YAJL ends a comment only at an LF, so each lone CR becomes one. Returns 1 if the chunk starts with the
 * rest of a CRLF, which has been counted, and else 0. */
static size_t mend_line_ends(Stream *stream, char *chunk, size_t bytes)
{
    size_t counted = stream->ended_in_return && chunk[0] == '\n';
    stream->ended_in_return = bytes > 0 && chunk[bytes - 1] == '\r';
    for (char *at = chunk; (at = strchr(at, '\r')); at++) {
        if (at[1] != '\n')
            *at = '\n';
    }
    return counted;
}

static Status parse_chunk(void *context, char *chunk, size_t bytes, bool is_last)
{
    Stream *stream = context;
    stage_beat();
    stream->chunk = chunk;
    stream->counted = mend_line_ends(stream, chunk, bytes);
    yajl_status result = yajl_parse(stream->parser, (const unsigned char *)chunk, bytes);
    TRY(judge(stream, result, yajl_get_bytes_consumed(stream->parser)));
    line_at(stream, bytes);
    return is_last ? judge(stream, yajl_complete_parse(stream->parser), bytes) : STATUS_OK;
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
    Stream stream = {path, sections, count, context, .line = 1};
    stream.parser = yajl_alloc(&events, NULL, &stream);
    yajl_config(stream.parser, yajl_allow_comments, true);
    yajl_config(stream.parser, yajl_dont_validate_strings, true);
    Status status = encoding_stream(path, parse_chunk, &stream);
    yajl_free(stream.parser);
    for (int i = 0; i < RECORD_MAX_FIELDS; i++)
        text_free(&stream.fields[i]);
    text_free(&stream.key);

    for (size_t i = 0; status == STATUS_OK && i < count; i++) {
        if (!(stream.sections_seen >> i & 1))
            status = FAIL(STATUS_BAD_INPUT, "%s has no \"%s\" at its top level; is it the right file?", path,
                          sections[i].name);
    }
    return status;
}
