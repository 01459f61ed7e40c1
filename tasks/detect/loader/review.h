/* The review of boxes. */
#ifndef TASKS_DETECT_LOADER_REVIEW_H
#define TASKS_DETECT_LOADER_REVIEW_H

#include "loader/review/rules.h"

extern const Reviewer box_reviewer;

#endif
