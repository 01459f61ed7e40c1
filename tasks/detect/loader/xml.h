/* Streams the elements of a small XML file, in whatever encoding an editor has left it.
 *
 * A file may not declare entities, so it can neither swell nor refer to other files. */
#ifndef TASKS_DETECT_LOADER_XML_H
#define TASKS_DETECT_LOADER_XML_H

#include "base/text.h"

enum { XML_MAX_FILE_BYTES = 16 * 1000 * 1000, XML_MAX_NESTING = 32 };

typedef struct {
    const char *path; /* the names from the root down, in lower case and without prefixes: "a/b/c" */
    const char *text; /* after its last child, as UTF-8 without white space around it */
    int line;         /* of its start */
} XmlElement;

/* Called as each element ends. The file and line are added to its message. */
typedef Status XmlVisit(void *context, const XmlElement *element);

Status xml_read(const char *path, XmlVisit *visit, void *context);

#endif
