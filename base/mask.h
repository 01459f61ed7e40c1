/* What a pixel of a mask says, from the loader to the loss and the scores. */
#ifndef BASE_MASK_H
#define BASE_MASK_H

typedef enum { MASK_BACKGROUND = 0, MASK_OBJECT = 1, MASK_IGNORED = 255 } MaskValue;

#endif
