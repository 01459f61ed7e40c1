/* Finds the files that are there more than once, within the splits and between them. */
#ifndef LOADER_REVIEW_DUPLICATES_H
#define LOADER_REVIEW_DUPLICATES_H

#include "loader/review/likeness.h"
#include "loader/source.h"

/* What the review has seen of one file. */
typedef struct {
    const IndexSample *sample;
    Split split;
    int64_t file;
    uint64_t look; /* as a Subject's */
    Likeness likeness;
    size_t original; /* from duplicates_find: the first print of its group, which may be itself */
} Print;

/* Zero it to begin, and free `items`. Training comes first, and each split is in the index's order. */
typedef struct {
    Print *items;
    size_t count;
} Prints;

/* Adds `count` that are all zero. Earlier ones may move. */
Status prints_extend(Prints *prints, size_t count, Print **added);

/* Groups those that decode alike or whose likenesses match, but for the files of one sample. It sorts them a
 * fixed number of times and compares each with a few neighbours, so it may miss a likeness. It misses no file
 * that decodes alike. */
void duplicates_find(Prints *prints);

/* ---- duplicates_list.c ---- */

/* {leaked, repeated: [by split], group_count, groups: [{size, relabelled, files: [{path, split,
 * identical}]}]}
 *
 * `leaked` counts the validation files that the training data has too, and `repeated` the other files that
 * repeat one of their own split. Only the first groups and files are listed, and the gravest come first. The
 * brief's `sheet`, if there is one, gets them all. */
Status duplicates_list(const Source *source, const Prints *prints, json_t **result);

#endif
