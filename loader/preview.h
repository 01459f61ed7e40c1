/* A picture of the first training samples as the network will see them, each above its classes. */
#ifndef LOADER_PREVIEW_H
#define LOADER_PREVIEW_H

#include "loader/source.h"

/* Writes a PNG. Bad samples are passed over. */
Status preview_save(Source *source, const char *path);

#endif
