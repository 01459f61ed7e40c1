/* Random erasing, with torchvision's rectangles. */
#ifndef LOADER_ERASE_H
#define LOADER_ERASE_H

#include "base/random.h"
#include "base/settings.h"
#include "loader/image/image.h"

/* The colour that is 0 once it has been normalised. */
Colour erase_colour(const DataSettings *data);

/* Erases one rectangle as augment.erase_fill says, unless none that is drawn fits. */
void erase_rectangle(const Settings *settings, Image image, Random *random);

#endif
