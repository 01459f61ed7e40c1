/* The element stream, on Expat's events. */
#include "tasks/detect/loader/xml.h"

#include <ctype.h>
#include <expat.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/encoding.h"
#include "base/file.h"

#define WHITE_SPACE " \t\r\n"

typedef struct {
    XmlVisit *visit;
    void *context;
    XML_Parser parser;
    int skipped_lines;
    bool refused; /* the message is set, and `line` is its place */
    int line;

    Text path;
    Text text;
    int depth;
    struct {
        size_t parent_path_length;
        int line;
    } open[XML_MAX_NESTING];
} XmlScan;

static int current_line(const XmlScan *scan)
{
    return scan->skipped_lines + (int)XML_GetCurrentLineNumber(scan->parser);
}

/* Expat may still report an event or two. */
static void refuse(XmlScan *scan, int line)
{
    scan->refused = true;
    scan->line = line;
    XML_StopParser(scan->parser, XML_FALSE);
}

static void on_start(void *context, const char *name, const char **attributes)
{
    (void)attributes;
    XmlScan *scan = context;
    if (scan->depth == XML_MAX_NESTING) {
        error_set("it is nested more than %d deep", XML_MAX_NESTING);
        refuse(scan, current_line(scan));
        return;
    }
    size_t start = scan->path.length;
    scan->open[scan->depth].parent_path_length = start;
    scan->open[scan->depth++].line = current_line(scan);
    const char *colon = strrchr(name, ':');
    text_add(&scan->path, "%s%s", start > 0 ? "/" : "", colon ? colon + 1 : name);
    for (char *at = scan->path.data + start; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    scan->text.length = 0;
}

static void on_text(void *context, const char *text, int length)
{
    text_add_bytes(&((XmlScan *)context)->text, text, (size_t)length);
}

static const char *trimmed(Text *text)
{
    size_t end = text->length;
    while (end > 0 && isspace((unsigned char)text->data[end - 1]))
        end--;
    if (end == 0)
        return "";
    text_truncate(text, end);
    return text->data + strspn(text->data, WHITE_SPACE);
}

static void on_end(void *context, const char *name)
{
    (void)name;
    XmlScan *scan = context;
    if (scan->refused)
        return;
    XmlElement element = {scan->path.data, trimmed(&scan->text), scan->open[--scan->depth].line};
    if (scan->visit(scan->context, &element) != STATUS_OK)
        refuse(scan, element.line);
    text_truncate(&scan->path, scan->open[scan->depth].parent_path_length);
    scan->text.length = 0;
}

/* Expat hands this handler each piece of markup that no other takes. */
static void on_other(void *context, const char *text, int length)
{
    static const char entity[] = "<!ENTITY";
    if ((size_t)length < strlen(entity) || memcmp(text, entity, strlen(entity)) != 0)
        return;
    error_set("it declares an entity, and none is allowed; write the entity's text in its place");
    refuse(context, current_line(context));
}

static void on_unknown_entity(void *context, const char *name, int is_parameter)
{
    (void)is_parameter;
    error_set("it uses the entity &%s;, which XML does not have; write its text in its place", name);
    refuse(context, current_line(context));
}

static Status read_as_utf8(const char *path, char **data, size_t *bytes)
{
    TRY(file_read(path, XML_MAX_FILE_BYTES, data, bytes));
    char declared[32] = "";
    const char *end = strstr(*data, "?>");
    const char *key = strstr(*data, "encoding");
    if (end && key && key < end)
        sscanf(key, "encoding = %*1[\"']%31[-_.A-Za-z0-9]", declared);
    return encoding_convert(path, declared, data, bytes);
}

static Status parse(XmlScan *scan, const char *path, const char *data, size_t bytes)
{
    /* XML allows nothing before its declaration, but pasted text often has an empty line there. */
    for (; bytes > 0 && isspace((unsigned char)*data); data++, bytes--)
        scan->skipped_lines += *data == '\n';
    while (bytes > 0 && (data[bytes - 1] == '\0' || data[bytes - 1] == '\x1a'))
        bytes--;
    if (bytes == 0)
        return FAIL(STATUS_BAD_INPUT, "%s is empty; save it again or remove it", path);

    XML_SetUserData(scan->parser, scan);
    XML_SetElementHandler(scan->parser, on_start, on_end);
    XML_SetCharacterDataHandler(scan->parser, on_text);
    XML_SetDefaultHandlerExpand(scan->parser, on_other);
    XML_SetSkippedEntityHandler(scan->parser, on_unknown_entity);
    if (XML_Parse(scan->parser, data, (int)bytes, XML_TRUE) == XML_STATUS_OK)
        return STATUS_OK;
    if (scan->refused)
        return FAIL(STATUS_BAD_INPUT, "%s:%d: %s", path, scan->line, error_message());
    return FAIL(STATUS_BAD_INPUT, "%s:%d: it is not valid XML (%s); mend it or export it again", path,
                current_line(scan), XML_ErrorString(XML_GetErrorCode(scan->parser)));
}

Status xml_read(const char *path, XmlVisit *visit, void *context)
{
    char *data = NULL;
    size_t bytes = 0;
    XmlScan scan = {visit, context, .parser = XML_ParserCreate("UTF-8")};
    Status status = scan.parser ? read_as_utf8(path, &data, &bytes) : FAIL(STATUS_FAILED, "out of memory");
    if (status == STATUS_OK)
        status = parse(&scan, path, data, bytes);
    XML_ParserFree(scan.parser);
    text_free(&scan.path);
    text_free(&scan.text);
    free(data);
    return status;
}
