/* From the boxes as they were labelled (scenes.h) to pixels of the upright image. */
#ifndef TASKS_DETECT_LOADER_LABELLING_H
#define TASKS_DETECT_LOADER_LABELLING_H

#include "loader/fetcher.h"
#include "tasks/detect/boxes.h"

/* Every box is kept, and may reach beyond the frame. */
void labelling_read(const DetectData *data, const Scene *labelled, ImageSize size, Scene *scene);

/* Whether coordinates are parts of the image's sides, so that its stated size does not matter. */
bool labelling_is_relative(const DetectData *data, const Scene *labelled);
bool labelling_states_other_size(const Scene *labelled, ImageSize size);

#endif
