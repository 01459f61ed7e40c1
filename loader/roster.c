/* Counts the samples of each class, and sorts them by it. */
#include "loader/roster.h"

#include <stdlib.h>

#include "base/memory.h"

/* Advances `places[k]` for each sample of class k, and if there are `members` notes the sample there. */
static void go_through(const Index *index, ClassesOf *classes_of, int64_t *places, int64_t *members)
{
    int32_t *classes = memory_new((size_t)index->dataset.class_count + 1, sizeof *classes);
    for (int64_t sample = 0; sample < index->sample_counts[SPLIT_TRAIN]; sample++) {
        int count = classes_of ? classes_of(index, &index->samples[SPLIT_TRAIN][sample], classes) : 0;
        if (count == 0)
            classes[count++] = index->dataset.class_count;
        for (int i = 0; i < count; i++) {
            int64_t place = places[classes[i]]++;
            if (members)
                members[place] = sample;
        }
    }
    free(classes);
}

Roster roster_count(const Index *index, ClassesOf *classes_of)
{
    Roster roster = {.counts = memory_new((size_t)index->dataset.class_count + 1, sizeof(int64_t))};
    go_through(index, classes_of, roster.counts, NULL);
    return roster;
}

void roster_list(Roster *roster, const Index *index, ClassesOf *classes_of)
{
    size_t kinds = (size_t)index->dataset.class_count + 1;
    int64_t *starts = memory_new(kinds + 1, sizeof *starts);
    for (size_t k = 0; k < kinds; k++)
        starts[k + 1] = starts[k] + roster->counts[k];
    roster->members = memory_new((size_t)starts[kinds], sizeof *roster->members);
    roster->groups = memory_new(kinds, sizeof *roster->groups);
    for (size_t k = 0; k < kinds; k++)
        if (roster->counts[k] > 0)
            roster->groups[roster->group_count++] =
                (RosterGroup){roster->members + starts[k], roster->counts[k]};
    go_through(index, classes_of, starts, roster->members);
    free(starts);
}

void roster_free(Roster *roster)
{
    free(roster->counts);
    free(roster->groups);
    free(roster->members);
    *roster = (Roster){0};
}
