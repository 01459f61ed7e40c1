/* The rules for masks of classes. */
#ifndef TASKS_SEMANTIC_LOADER_REVIEW_H
#define TASKS_SEMANTIC_LOADER_REVIEW_H

#include "loader/review/rules.h"

extern const Reviewer class_mask_reviewer;

#endif
