/* Headers are picked out by name, and XML is left to Expat. */
#include "storage/remote/answer.h"

#include <ctype.h>
#include <expat.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "storage/remote/profile.h"
#include "storage/remote/web.h"

/* No header that matters is longer, and no sum of two such numbers overflows. */
enum { LINE_BYTES = 256, NUMBER_DIGITS = 18 };

/* ---- Headers ---- */

/* That the text begins with. It may be NULL. */
static int64_t number_at(const char *text)
{
    size_t digits = text ? strspn(text, "0123456789") : 0;
    return digits > 0 && digits <= NUMBER_DIGITS ? strtoll(text, NULL, 10) : ANSWER_UNKNOWN;
}

static const char *after_byte(const char *text, char byte)
{
    const char *found = strchr(text, byte);
    return found ? found + 1 : NULL;
}

void answer_copy_version(char version[VERSION_BYTES], const char *tag)
{
    tag += text_after(tag, "W/") ? strlen("W/") : 0;
    tag += tag[0] == '"';
    int length = 0;
    while (isprint((unsigned char)tag[length]) && tag[length] != '"')
        length++;
    bool is_whole = length < VERSION_BYTES && (!tag[length] || tag[length] == '"');
    snprintf(version, VERSION_BYTES, "%.*s", is_whole ? length : 0, tag);
}

static void copy_word(char word[ANSWER_WORD_BYTES], const char *text)
{
    if (profile_is_region(text))
        snprintf(word, ANSWER_WORD_BYTES, "%.*s", ANSWER_WORD_BYTES - 1, text);
}

static void take_header(Answer *answer, const char *name, const char *value)
{
    if (strcasecmp(name, "ETag") == 0 || (strcasecmp(name, "Last-Modified") == 0 && !answer->version[0])) {
        answer_copy_version(answer->version, value);
    } else if (strcasecmp(name, "Content-Length") == 0 && answer->code == HTTP_OK) {
        answer->total = number_at(value);
    } else if (strcasecmp(name, "Content-Range") == 0 && answer->code != HTTP_OK) {
        answer->start = number_at(after_byte(value, ' '));
        answer->total = number_at(after_byte(value, '/'));
    } else if (strcasecmp(name, "Content-Type") == 0) {
        answer->is_page = text_after(value, "text/html") || strstr(value, "-directory");
    } else if (strcasecmp(name, "Retry-After") == 0) {
        answer->retry_seconds = number_at(value);
    } else if (strcasecmp(name, "X-Amz-Bucket-Region") == 0) {
        copy_word(answer->region, value);
    }
}

void answer_take_line(Answer *answer, const char *line, size_t bytes)
{
    while (bytes > 0 && isspace((unsigned char)line[bytes - 1]))
        bytes--;
    if (bytes > LINE_BYTES)
        return;
    char text[LINE_BYTES + 1] = "";
    memcpy(text, line, bytes);
    char *value = text;
    if (text_after(text, "HTTP/")) {
        *answer =
            (Answer){.code = number_at(after_byte(text, ' ')), .total = ANSWER_UNKNOWN, .body = answer->body};
    } else if (strsep(&value, ":") && value) {
        take_header(answer, text, value + strspn(value, " \t"));
    }
}

/* ---- XML ---- */

typedef struct {
    AnswerVisit *visit;
    void *context;
    XML_Parser parser;
    Text path;
    Text text;
} XmlWalk;

static void on_start(void *context, const char *name, const char **attributes)
{
    (void)attributes;
    XmlWalk *walk = context;
    text_add(&walk->path, "/%s", name);
    text_truncate(&walk->text, 0);
}

static void on_text(void *context, const char *text, int bytes)
{
    text_add_bytes(&((XmlWalk *)context)->text, text, (size_t)bytes);
}

static void on_end(void *context, const char *name)
{
    XmlWalk *walk = context;
    walk->visit(walk->context, walk->path.data + 1, walk->text.length ? walk->text.data : "");
    text_truncate(&walk->path, walk->path.length - strlen(name) - 1);
    text_truncate(&walk->text, 0);
}

/* Its entities could make much of little. */
static void on_doctype(void *context, const char *name, const char *system, const char *public,
                       int has_subset)
{
    (void)name, (void)system, (void)public, (void)has_subset;
    XML_StopParser(((XmlWalk *)context)->parser, XML_FALSE);
}

bool answer_scan(const Answer *answer, AnswerVisit *visit, void *context)
{
    /* While S3 joins the parts of an object it sends blanks, to keep the connection alive. */
    size_t blanks = 0;
    while (blanks < answer->bytes && isspace(answer->body[blanks]))
        blanks++;
    XmlWalk walk = {visit, context, .parser = blanks < answer->bytes ? XML_ParserCreate(NULL) : NULL};
    if (!walk.parser)
        return false;
    XML_SetUserData(walk.parser, &walk);
    XML_SetElementHandler(walk.parser, on_start, on_end);
    XML_SetCharacterDataHandler(walk.parser, on_text);
    XML_SetStartDoctypeDeclHandler(walk.parser, on_doctype);
    bool is_sound = XML_Parse(walk.parser, (const char *)answer->body + blanks, (int)(answer->bytes - blanks),
                              XML_TRUE) == XML_STATUS_OK;
    XML_ParserFree(walk.parser);
    text_free(&walk.path);
    text_free(&walk.text);
    return is_sound;
}

/* The rest of an error may repeat the key or the token, and is never looked at. */
static void visit_error(void *context, const char *path, const char *text)
{
    Answer *answer = context;
    if (strcmp(path, "Error/Code") == 0)
        copy_word(answer->refusal, text);
    else if (strcmp(path, "Error/Region") == 0)
        copy_word(answer->region, text);
}

void answer_take_error(Answer *answer)
{
    answer_scan(answer, visit_error, answer);
}
