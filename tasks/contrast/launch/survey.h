/* A look at the user's point clouds. */
#ifndef TASKS_CONTRAST_LAUNCH_SURVEY_H
#define TASKS_CONTRAST_LAUNCH_SURVEY_H

#include "launch/init/init.h"

/* A survey's details. */
typedef struct {
    int64_t points; /* of a typical cloud; 0: unknown */
    double extent;  /* its longest side */
    bool depth_images;
} CloudSurvey;

/* Counts the clouds that a walk finds, and measures some of them. */
void clouds_survey(const char *path, Survey *survey);

/* Scans that are read with other columns have other sizes. */
bool clouds_survey_again(const Settings *settings, Survey *survey);

#endif
