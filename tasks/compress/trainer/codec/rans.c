/* The steps of the rANS coder. Between them the state is at least STATE_LEAST, and under 2^32 times that. */
#include "tasks/compress/trainer/codec/rans.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum { WORD_BITS = 32, RAW_SLOTS = RANS_TOTAL >> 16 };

static const uint64_t STATE_LEAST = UINT64_C(1) << (WORD_BITS - 1);

typedef struct {
    uint32_t start;
    uint32_t count;
} Slots;

/* `index` may be the escape's, which is the distribution's count. */
static Slots slots_of(const Distribution *distribution, int32_t index)
{
    uint32_t end = index < distribution->count ? distribution->starts[index + 1] : RANS_TOTAL;
    return (Slots){distribution->starts[index], end - distribution->starts[index]};
}

static void emit_word(RansEncoder *encoder)
{
    encoder->words = memory_grow(encoder->words, &encoder->capacity, encoder->count + 1, sizeof(uint32_t));
    encoder->words[encoder->count++] = htole32((uint32_t)encoder->state);
    encoder->state >>= WORD_BITS;
}

static void push(RansEncoder *encoder, Slots slots)
{
    if (encoder->state == 0)
        encoder->state = STATE_LEAST;
    if (encoder->state >= (STATE_LEAST >> RANS_BITS << WORD_BITS) * slots.count)
        emit_word(encoder);
    encoder->state = (encoder->state / slots.count << RANS_BITS) + encoder->state % slots.count + slots.start;
}

void rans_put(RansEncoder *encoder, const Distribution *distribution, int32_t value)
{
    int32_t index = value - distribution->least;
    if (index < 0 || index >= distribution->count) {
        push(encoder, (Slots){(uint32_t)(value - INT16_MIN) * RAW_SLOTS, RAW_SLOTS});
        index = distribution->count;
    }
    push(encoder, slots_of(distribution, index));
}

void rans_finish(RansEncoder *encoder, Text *bytes)
{
    emit_word(encoder);
    emit_word(encoder);
    while (encoder->count > 0)
        text_add_bytes(bytes, &encoder->words[--encoder->count], sizeof(uint32_t));
    free(encoder->words);
    *encoder = (RansEncoder){0};
}

static void take_word(RansDecoder *decoder)
{
    uint32_t word = 0;
    decoder->starved |= (size_t)(decoder->end - decoder->next) < sizeof word;
    if (!decoder->starved) {
        memcpy(&word, decoder->next, sizeof word);
        decoder->next += sizeof word;
    }
    decoder->state = decoder->state << WORD_BITS | le32toh(word);
}

RansDecoder rans_open(const uint8_t *bytes, size_t count)
{
    RansDecoder decoder = {.next = bytes, .end = bytes + count};
    take_word(&decoder);
    take_word(&decoder);
    return decoder;
}

static uint32_t next_slot(const RansDecoder *decoder)
{
    return (uint32_t)(decoder->state % RANS_TOTAL);
}

static void pop(RansDecoder *decoder, Slots slots)
{
    decoder->state = (decoder->state >> RANS_BITS) * slots.count + next_slot(decoder) - slots.start;
    if (decoder->state < STATE_LEAST)
        take_word(decoder);
}

int32_t rans_get(RansDecoder *decoder, const Distribution *distribution)
{
    uint32_t slot = next_slot(decoder);
    int32_t index = 0;
    for (int32_t left = distribution->count + 1; left > 1; left -= left / 2)
        index += distribution->starts[index + left / 2] <= slot ? left / 2 : 0;
    pop(decoder, slots_of(distribution, index));
    if (index < distribution->count)
        return distribution->least + index;
    uint32_t raw = next_slot(decoder) / RAW_SLOTS;
    pop(decoder, (Slots){raw * RAW_SLOTS, RAW_SLOTS});
    return (int32_t)raw + INT16_MIN;
}

bool rans_is_complete(const RansDecoder *decoder)
{
    return !decoder->starved && decoder->next == decoder->end && decoder->state == STATE_LEAST;
}
