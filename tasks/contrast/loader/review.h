/* The review of point clouds. */
#ifndef TASKS_CONTRAST_LOADER_REVIEW_H
#define TASKS_CONTRAST_LOADER_REVIEW_H

#include "loader/review/rules.h"

extern const Reviewer cloud_reviewer;

#endif
