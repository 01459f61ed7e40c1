/* The segment task's validation: a record for each video, which sums the scores of its annotated frames. */
#ifndef TASKS_SEGMENT_TRAINER_VIDEO_SCORES_H
#define TASKS_SEGMENT_TRAINER_VIDEO_SCORES_H

#include "tasks/segment/trainer/stitch.h"
#include "trainer/task.h"

/* The frame has a truth. Those of one video come one after another. */
void video_scores_record(const TaskContext *context, const Stitched *frame, Records *records);

/* A verdict on such a frame. */
void video_scores_assess(const Stitched *frame, Assessment *assessment);

/* As `score` and `score_trivial` of a Task. The trivial model calls every pixel an object. */
void video_scores_add(const TaskContext *context, const Records *records, MetricRow *row);
void video_scores_add_trivial(const TaskContext *context, const Records *records, MetricRow *row);

#endif
