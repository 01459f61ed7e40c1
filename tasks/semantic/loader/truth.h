/* The truth of a sample: the class of each pixel of its mask. */
#ifndef TASKS_SEMANTIC_LOADER_TRUTH_H
#define TASKS_SEMANTIC_LOADER_TRUTH_H

#include "loader/mask_file.h"
#include "tasks/semantic/pixels.h"

/* A sample's files. */
enum { FILE_IMAGE, FILE_MASK };

/* The map lies as the image does, at a size of its own, and is valid until the next is asked for. This ends
 * the use of the fetcher's open image, and fails as the fetcher does. */
Status truth_open(Fetcher *fetcher, const IndexSample *sample, ImageSize image, ClassMap *truth);

/* The same, but never from the cache. A label that is no class's is no failure: it is ignored, and one such
 * is left in `*unknown`, which is otherwise MASK_NO_LABEL. */
Status truth_decode(Fetcher *fetcher, const IndexSample *sample, ImageSize image, ClassMap *truth,
                    MaskLabel *unknown);

/* What to do about such a label. The caller frees it. */
char *truth_remedy(MaskLabel unknown);

#endif
