/* The training samples by class. */
#ifndef LOADER_ROSTER_H
#define LOADER_ROSTER_H

#include "loader/index.h"

/* As LoaderTask.classes_of. */
typedef int ClassesOf(const Index *index, const IndexSample *sample, int32_t *classes);

/* The samples that show one class, or those that show none. */
typedef struct {
    const int64_t *samples;
    int64_t count; /* never 0 */
} RosterGroup;

typedef struct {
    int64_t *counts; /* by class, and then of the samples that have none */
    RosterGroup *groups;
    int group_count; /* 0 unless they have been listed */
    int64_t *members;
} Roster;

/* `classes_of` may be NULL. */
Roster roster_count(const Index *index, ClassesOf *classes_of);

/* Lists the groups of a roster that has been counted. */
void roster_list(Roster *roster, const Index *index, ClassesOf *classes_of);
void roster_free(Roster *roster);

#endif
