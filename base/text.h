/* Text: a growing string, UTF-8, and names and numbers for people to read. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* A growing string, which may hold any bytes. Zero it to begin; `data` is NUL-terminated after the first
 * addition. */
typedef struct {
    char *data;
    size_t length;
    size_t capacity;
} Text;

void text_add(Text *text, const char *format, ...) PRINTF_LIKE(2);
void text_add_bytes(Text *text, const void *data, size_t bytes);
void text_add_character(Text *text, uint32_t character); /* as UTF-8 */
void text_truncate(Text *text, size_t length);

/* Hands the string, never NULL, to the caller to free, and leaves `text` empty. */
char *text_take(Text *text);
void text_free(Text *text);

/* The rest of `string`, or NULL if it does not start with `prefix`. */
const char *text_after(const char *string, const char *prefix);

/* Whether `part` is one or more whole words of `words`, which may be NULL, ignoring case. */
bool text_has_words(const char *words, const char *part, char separator);

/* The character that stands for one that could not be decoded. */
enum { TEXT_REPLACEMENT = 0xfffd };

enum { TEXT_MAX_CHARACTER_BYTES = 4 };

/* Whether the byte is in a UTF-8 character and is not its first. */
static inline bool text_continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* The bytes that the UTF-8 character at `data` takes. If there is no valid one, that is 0 and `*character`
 * stays as it was. */
size_t text_decode(const char *data, size_t bytes, uint32_t *character);

/* How many of the bytes, from the first, are valid UTF-8, and whether all are. */
size_t text_utf8_span(const char *data, size_t bytes);
bool text_is_utf8(const char *data, size_t bytes);

/* The columns that printable text takes in a terminal. */
size_t text_width(const char *printable);

/* A copy that is valid UTF-8 and cannot steer a terminal: control characters and stray bytes become \xNN.
 * The last two forms keep line ends and tabs. The caller frees it. */
char *text_printable(const char *name);
char *text_printable_lines(const char *message);
char *text_printable_format(const char *format, va_list arguments) VPRINTF_LIKE(1);

/* A copy that is valid UTF-8: only stray bytes become \xNN. The caller frees it. */
char *text_valid(const char *name);

/* As one word of a command, in quotes if it needs them. The caller frees it. */
char *text_shell_word(const char *word);

/* A short string that is returned by value: printf("%s", text_size(bytes).text). */
typedef struct {
    char text[32];
} ShortText;

ShortText text_size(uint64_t bytes);     /* "512 B", "94.3 MB": powers of 1000 */
ShortText text_duration(double seconds); /* "0.4 s", "12 s", "3 min 05 s", "2 h 10 min", "3 d 4 h" */
ShortText text_count(int64_t count);     /* "11,689,512" */
ShortText text_rate(double per_second);  /* "0.45", "2.3", "3697": two significant digits at least */
ShortText text_score(double value);      /* "0.8125"; "null" if it is not finite, as in JSON */
ShortText text_exact(double value);      /* the fewest digits that read back as the same value */

/* Edits (insertions, deletions, changes, swaps of neighbours) between two words, ignoring case. */
size_t text_distance(const char *a, const char *b);

/* Whether `word` is `name`, or could be a slip of the fingers for it. */
bool text_is_slip(const char *word, const char *name);

/* The name that `word` is most likely a slip for, or NULL if none is close. */
const char *text_nearest(const char *word, const char *const *names, size_t count);

#endif
