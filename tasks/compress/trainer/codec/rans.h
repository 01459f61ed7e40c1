/* An entropy coder for integers: range asymmetric numeral systems (Duda, 2013), with a state of 64 bits that
 * goes out in words of 32. The decoder yields values in the reverse of the order in which they were put. */
#ifndef TASKS_COMPRESS_TRAINER_CODEC_RANS_H
#define TASKS_COMPRESS_TRAINER_CODEC_RANS_H

#include "base/text.h"

enum { RANS_BITS = 24, RANS_TOTAL = 1 << RANS_BITS };

/* Value `least + i` owns the slots from starts[i] to before starts[i + 1], out of RANS_TOTAL. Those from
 * starts[count] on are the escape's, after which any int16_t follows as it is. Each owns at least one. */
typedef struct {
    int32_t least;
    int32_t count;
    uint32_t *starts;
} Distribution;

/* Zero it to begin. */
typedef struct {
    uint64_t state;
    uint32_t *words;
    size_t count;
    size_t capacity;
} RansEncoder;

/* `value` must fit an int16_t. */
void rans_put(RansEncoder *encoder, const Distribution *distribution, int32_t value);

/* Appends the stream to `bytes`, and frees the encoder. */
void rans_finish(RansEncoder *encoder, Text *bytes);

typedef struct {
    uint64_t state;
    const uint8_t *next;
    const uint8_t *end;
    bool starved; /* it has wanted more bytes than there are */
} RansDecoder;

/* Any bytes may be decoded safely. */
RansDecoder rans_open(const uint8_t *bytes, size_t count);
int32_t rans_get(RansDecoder *decoder, const Distribution *distribution);

/* Whether the decoder has arrived where an encoder starts, having used every byte. */
bool rans_is_complete(const RansDecoder *decoder);

#endif
