/* Chooses a file's encoding, and has iconv convert it. */
#include "base/encoding.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { UTF16_UNIT_BYTES = 2, OUTPUT_BYTES = 4096 };

typedef struct {
    const char *path;
    const char *encoding; /* of all the file if that is UTF-16, and else of what is not UTF-8 */
    bool is_utf16;
    iconv_t converter; /* NULL until it is needed */
    Text text;
} Conversion;

/* Without a mark, UTF-16 shows in the zero half of its first character, which no other text starts with. */
static Conversion conversion_for(const char *path, const char *start, size_t bytes)
{
    if (bytes >= UTF16_UNIT_BYTES && (memcmp(start, "\xff\xfe", 2) == 0 || (start[0] && !start[1])))
        return (Conversion){path, "UTF-16LE", .is_utf16 = true};
    if (bytes >= UTF16_UNIT_BYTES && (memcmp(start, "\xfe\xff", 2) == 0 || (!start[0] && start[1])))
        return (Conversion){path, "UTF-16BE", .is_utf16 = true};
    return (Conversion){path, "WINDOWS-1252", .is_utf16 = false};
}

static void conversion_free(Conversion *conversion)
{
    if (conversion->converter)
        iconv_close(conversion->converter);
    text_free(&conversion->text);
}

/* Adds to the text up to the first character that is invalid or cut short, and counts the bytes `used`. */
static Status add_converted(Conversion *conversion, char *data, size_t bytes, size_t *used)
{
    iconv_t converter =
        conversion->converter ? conversion->converter : iconv_open("UTF-8", conversion->encoding);
    if ((intptr_t)converter == -1)
        return FAIL(STATUS_BAD_INPUT,
                    "%s is not UTF-8, and this machine's C library cannot convert from %s; save it as UTF-8",
                    conversion->path, conversion->encoding);
    conversion->converter = converter;
    size_t left = bytes;
    for (bool is_full = true; is_full;) {
        char output[OUTPUT_BYTES];
        char *end = output;
        is_full =
            iconv(converter, &data, &left, &end, &(size_t){sizeof output}) == (size_t)-1 && errno == E2BIG;
        text_add_bytes(&conversion->text, output, (size_t)(end - output));
    }
    *used = bytes - left;
    return STATUS_OK;
}

static Status add_valid(Conversion *conversion, char *data, size_t bytes, size_t *used)
{
    if (conversion->is_utf16)
        return add_converted(conversion, data, bytes, used);
    *used = text_utf8_span(data, bytes);
    text_add_bytes(&conversion->text, data, *used);
    return STATUS_OK;
}

/* Gets past what add_valid has stopped at. An odd last byte of UTF-16 is dropped. */
static Status add_stray(Conversion *conversion, char *data, size_t bytes, size_t *used)
{
    if (conversion->is_utf16) {
        *used = bytes < UTF16_UNIT_BYTES ? bytes : UTF16_UNIT_BYTES;
        if (*used == UTF16_UNIT_BYTES)
            text_add_character(&conversion->text, TEXT_REPLACEMENT);
        return STATUS_OK;
    }
    TRY(add_converted(conversion, data, 1, used));
    if (*used == 0) /* one of five bytes that Windows takes as their own code points, and iconv refuses */
        text_add_character(&conversion->text, (unsigned char)*data);
    *used = 1;
    return STATUS_OK;
}

/* Unless these bytes are the last, a character that they may cut short is left for the next call. */
static Status add_piece(Conversion *conversion, char *data, size_t bytes, bool is_last, size_t *used)
{
    size_t step = 0;
    for (*used = 0;; *used += step) {
        TRY(add_valid(conversion, data + *used, bytes - *used, &step));
        *used += step;
        if (bytes - *used < (is_last ? 1 : TEXT_MAX_CHARACTER_BYTES))
            return STATUS_OK;
        TRY(add_stray(conversion, data + *used, bytes - *used, &step));
    }
}

static void drop_marks(char *text, size_t *bytes)
{
    const char *start = text;
    while (text_after(start, BYTE_ORDER_MARK))
        start += strlen(BYTE_ORDER_MARK);
    *bytes -= (size_t)(start - text);
    memmove(text, start, *bytes + 1);
}

/* ---- Whole files ---- */

/* Whether all of the data is in that encoding. If so, it is now `text`. */
static bool convert_as_declared(const char *declared, char *data, size_t bytes, Text *text)
{
    /* A declaration that could be read as bytes is not in UTF-16. What says GB2312 is often in its superset.
     */
    if (!declared[0] || strncasecmp(declared, "utf", strlen("utf")) == 0)
        return false;
    Conversion trial = {.path = "", .encoding = strcasecmp(declared, "gb2312") == 0 ? "GB18030" : declared};
    size_t used = 0;
    bool fits = add_converted(&trial, data, bytes, &used) == STATUS_OK && used == bytes;
    if (fits) {
        *text = trial.text;
        trial.text = (Text){0};
    }
    conversion_free(&trial);
    return fits;
}

Status encoding_convert(const char *path, const char *declared, char **data, size_t *bytes)
{
    Conversion conversion = conversion_for(path, *data, *bytes);
    Status status = STATUS_OK;
    if (conversion.is_utf16 || !text_is_utf8(*data, *bytes)) {
        if (!convert_as_declared(declared, *data, *bytes, &conversion.text))
            status = add_piece(&conversion, *data, *bytes, true, &(size_t){0});
        free(*data);
        *bytes = conversion.text.length;
        *data = text_take(&conversion.text);
    }
    conversion_free(&conversion);
    drop_marks(*data, bytes);
    return status;
}

Status encoding_read(const char *path, size_t limit, char **data, size_t *bytes)
{
    size_t length = 0;
    TRY(file_read(path, limit, data, &length));
    Status status = encoding_convert(path, "", data, &length);
    if (status != STATUS_OK) {
        free(*data);
        *data = NULL;
        return status;
    }
    bool only_returns = !memchr(*data, '\n', length);
    for (size_t i = 0; only_returns && i < length; i++) {
        if ((*data)[i] == '\r')
            (*data)[i] = '\n';
    }
    if (bytes)
        *bytes = length;
    return STATUS_OK;
}

/* ---- Streams ---- */

static Status stream_pieces(Conversion *conversion, FILE *file, char *input, EncodingVisit *visit,
                            void *context)
{
    Text *text = &conversion->text;
    size_t kept = 0;
    for (bool is_first = true; !feof(file); is_first = false) {
        size_t bytes = kept + fread(input + kept, 1, ENCODING_PIECE_BYTES - kept, file);
        if (ferror(file))
            return FAIL_ERRNO(errno, "cannot read %s", conversion->path);
        if (is_first)
            *conversion = conversion_for(conversion->path, input, bytes);
        size_t used = 0;
        TRY(add_piece(conversion, input, bytes, feof(file), &used));
        if (is_first)
            drop_marks(text->data, &text->length);
        TRY(visit(context, text->data, text->length, feof(file)));
        text_truncate(text, 0);
        kept = bytes - used;
        memmove(input, input + used, kept);
    }
    return STATUS_OK;
}

Status encoding_stream(const char *path, EncodingVisit *visit, void *context)
{
    int descriptor = -1;
    TRY(file_open(path, &descriptor));
    FILE *file = fdopen(descriptor, "r");
    if (!file) {
        close(descriptor);
        return FAIL_ERRNO(ENOMEM, "cannot read %s", path);
    }
    Conversion conversion = {.path = path};
    char *input = memory_new(ENCODING_PIECE_BYTES, 1);
    Status status = stream_pieces(&conversion, file, input, visit, context);
    free(input);
    conversion_free(&conversion);
    fclose(file);
    return status;
}
