/* The review of masks. */
#ifndef TASKS_SEGMENT_LOADER_REVIEW_H
#define TASKS_SEGMENT_LOADER_REVIEW_H

#include "loader/review/rules.h"

extern const Reviewer mask_reviewer;

#endif
