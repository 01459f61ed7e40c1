/* What the readers of the cloud formats share. */
#ifndef TASKS_CONTRAST_CLOUD_FORMATS_H
#define TASKS_CONTRAST_CLOUD_FORMATS_H

#include "tasks/contrast/cloud/cloud.h"

/* x, y, z, then red, green and blue. */
enum { CLOUD_FIELDS = 2 * CLOUD_AXES };

typedef struct {
    Cloud *cloud;
    double origin[CLOUD_AXES]; /* the first point */
    double full_colour;        /* what stands for 1; 0: to be told from the values */
} CloudBuilder;

/* Makes room for the points, which the caller has made sure that the file can hold. */
Status cloud_begin(CloudBuilder *builder, int64_t points, bool coloured);
void cloud_add(CloudBuilder *builder, const double fields[CLOUD_FIELDS]);

Status cloud_read_ply(const CloudFile *file, CloudBuilder *builder);
Status cloud_read_depth(const CloudFile *file, CloudBuilder *builder);

#endif
