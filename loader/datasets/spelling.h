/* Names and numbers that mean the same and differ in their bytes, as when macOS writes an accent apart from
 * its letter. */
#ifndef LOADER_DATASETS_SPELLING_H
#define LOADER_DATASETS_SPELLING_H

#include <stdbool.h>

typedef enum {
    SPELLING_COMPOSED, /* Unicode's NFC */
    SPELLING_PLAIN,    /* NFKC: wide letters and special spaces become the usual ones too */
    SPELLING_CASELESS, /* that, without case */
} Spelling;

/* Bytes that are not UTF-8 are copied as they are. The caller frees it. */
char *spelling_of(const char *name, Spelling spelling);

/* In place: turns backslashes into slashes. */
void spelling_use_slashes(char *path);

/* In place: turns no-break spaces, which come with text from a web page, into plain ones. */
void spelling_use_spaces(char *text);

/* In place: cuts any of `characters` off the end. */
void spelling_trim_end(char *text, const char *characters);

/* As strcmp, except that numbers go by value, whatever zeros pad them: "0009" comes before "00010". A name
 * may start with a decimal number, such as a time. */
int spelling_compare(const char *a, const char *b);

/* Whether the text is a whole number, however a spreadsheet has formatted it: 3, 3.0, 3,00 or 3.0E+00. */
bool spelling_whole_number(const char *text, long *number);

#endif
