/* Turns text files, as editors and spreadsheets save them, into UTF-8 without a byte order mark.
 *
 * UTF-16 is recognised with or without a mark. In any other file, what is valid UTF-8 stays, and each other
 * byte is taken as Windows-1252, because files that were pasted together mix the two. UTF-8 needs none of the
 * C library's iconv modules, which a node may lack. */
#ifndef BASE_ENCODING_H
#define BASE_ENCODING_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* Converts the contents of the file `path`. `*data` is from malloc and NUL-terminated, and is replaced if
 * need be; the caller frees it whatever happens.
 *
 * `declared` is the encoding that the file itself names, or "". Editors change the encoding and leave the
 * declaration, so it counts only for a file that is not Unicode and that fits it throughout. */
Status encoding_convert(const char *path, const char *declared, char **data, size_t *bytes);

/* file_read, then encoding_convert. Where every line ends in a lone CR, each becomes an LF. `bytes` may be
 * NULL. */
Status encoding_read(const char *path, size_t limit, char **data, size_t *bytes);

enum { ENCODING_PIECE_BYTES = 1 << 20 };

/* Takes the next piece of a text: whole characters, then a NUL. It may be empty, and may be overwritten. */
typedef Status EncodingVisit(void *context, char *piece, size_t bytes, bool is_last);

/* Converts a file of any size, ENCODING_PIECE_BYTES of it at a time. */
Status encoding_stream(const char *path, EncodingVisit *visit, void *context);

#endif
