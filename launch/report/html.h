/* Writing HTML in which users' text stays text. */
#ifndef LAUNCH_REPORT_HTML_H
#define LAUNCH_REPORT_HTML_H

#include "base/text.h"

enum { HTML_MOST_STRING_BYTES = 300 };

/* As text_add, where `format` is the markup. Every %s is escaped, for an element or a quoted attribute, and
 * loses its middle if it is too long. It knows only that, %d, %f, %g and %%. */
void html_add(Text *page, const char *format, ...) PRINTF_LIKE(2);

/* An <img> that holds this PNG or JPEG. */
void html_add_image(Text *page, const void *file, size_t bytes, const char *description);

/* Four significant digits; whole numbers in full; a dash for what is not finite. */
ShortText html_number(double value);

/* "7.5%", "93%" */
ShortText html_percent(double share);

#endif
