/* Cuts a tensor [samples, rows, channels] into blocks for kernels that have a value or a sum per channel.
 *
 * A block is a run of equal spans. With few channels a span takes in several rows, and the values per channel
 * are repeated to match, so that the loops are long and flat whatever the number of channels. */
#ifndef TRAINER_CPU_KERNELS_GRID_H
#define TRAINER_CPU_KERNELS_GRID_H

#include "trainer/cpu/kernels/span.h"

typedef struct {
    int64_t samples;
    int64_t rows;
    int64_t channels;
    int64_t span_rows;
    int64_t band_rows; /* a band is the blocks that lie side by side */
    int64_t bands;     /* in each sample */
    int64_t columns;   /* blocks in each band */
} Grid;

typedef struct {
    int64_t sample;
    int64_t band; /* counted over all samples */
    int64_t rows;
    int64_t first_channel;
    int channels;
    int width;     /* of its spans, of which the last may be shorter */
    int64_t begin; /* these three count the tensor's elements */
    int64_t end;
    int64_t step; /* from one span to the next */
} Block;

Grid grid_of(int64_t samples, int64_t rows, int64_t channels);

/* All the rows of a tensor, as one sample. */
Grid grid_of_tensor(const Tensor *tensor);

/* The most bands that it, or a grid with fewer rows, has in a sample. */
int64_t grid_most_bands(Grid grid);

typedef void BlockFunction(const void *context, const Block *block);
void grid_for_all(Grid grid, BlockFunction *function, const void *context);

INLINE Span block_span(const Block *block, int64_t offset)
{
    return (Span){offset, offset < block->end ? (int)lesser(block->width, block->end - offset) : 0};
}

/* Declares `span`, which takes each of the block's spans in turn. */
#define FOR_SPANS(span, block)                                                                        \
    for (Span span = block_span(block, (block)->begin); (span).count > 0; /* NOLINT(*-parentheses) */ \
         (span) = block_span(block, (span).offset + (block)->step))

/* Reads elements of one of the block's spans, and fetches their like some spans ahead: the processor would
 * not, from one page or row to the next. */
INLINE Vector block_read(DType type, const Block *block, const void *array, int64_t at, int count)
{
    enum { SPANS_AHEAD = 2 };
    __builtin_prefetch((const char *)array + (at + SPANS_AHEAD * block->step) * (int64_t)dtype_bytes(type));
    return vector_read(type, array, at, count);
}

/* Fills a span's width with the block's part of `per_channel`, which starts at channel 0. */
void block_spread(const Block *block, const float *per_channel, SpanBuffer *spread);

/* The same for a buffer that already starts with the block's channels. */
void block_repeat(const Block *block, SpanBuffer *spread);

void block_clear(const Block *block, SpanBuffer *sums);

/* Adds up the sums that belong to the same channel, leaving the totals at the start of the buffer. */
void block_fold(const Block *block, SpanBuffer *sums);

#endif
