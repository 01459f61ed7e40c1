/* Cutting a tensor into blocks. */
#include "trainer/cpu/kernels/grid.h"

/* Bounds the partial sums that one thread has to merge. */
enum { MAX_BANDS = 256 };

Grid grid_of(int64_t samples, int64_t rows, int64_t channels)
{
    Grid grid = {.samples = samples, .rows = rows, .channels = channels};
    grid.span_rows = greater(1, lesser(rows, SPAN_CAPACITY / channels));
    if (grid.span_rows > LANES)
        grid.span_rows -= grid.span_rows % LANES;
    int64_t band_spans = greater(PARALLEL_GRAIN / SPAN_CAPACITY, divide_up(rows, grid.span_rows * MAX_BANDS));
    grid.band_rows = band_spans * grid.span_rows;
    grid.bands = divide_up(rows, grid.band_rows);
    grid.columns = divide_up(channels, SPAN_CAPACITY);
    return grid;
}

Grid grid_of_tensor(const Tensor *tensor)
{
    return grid_of(1, tensor_rows(tensor), tensor_channels(tensor));
}

int64_t grid_most_bands(Grid grid)
{
    return grid.band_rows / grid.span_rows > PARALLEL_GRAIN / SPAN_CAPACITY ? MAX_BANDS : grid.bands;
}

static Block grid_block(const Grid *grid, int64_t index)
{
    Block block = {.band = index / grid->columns, .first_channel = index % grid->columns * SPAN_CAPACITY};
    int64_t first_row = block.band % grid->bands * grid->band_rows;
    block.sample = block.band / grid->bands;
    block.rows = lesser(grid->band_rows, grid->rows - first_row);
    block.channels = (int)lesser(SPAN_CAPACITY, grid->channels - block.first_channel);
    block.width = (int)lesser(grid->span_rows, block.rows) * block.channels;
    block.begin = (block.sample * grid->rows + first_row) * grid->channels + block.first_channel;
    block.end = block.begin + (block.rows - 1) * grid->channels + block.channels;
    block.step = grid->span_rows * grid->channels;
    return block;
}

typedef struct {
    Grid grid;
    int64_t blocks;
    int64_t task_blocks;
    BlockFunction *function;
    const void *context;
} Sweep;

static void sweep_task(const void *context, int64_t task)
{
    const Sweep *sweep = context;
    int64_t end = lesser((task + 1) * sweep->task_blocks, sweep->blocks);
    for (int64_t index = task * sweep->task_blocks; index < end; index++) {
        Block block = grid_block(&sweep->grid, index);
        sweep->function(sweep->context, &block);
    }
}

void grid_for_all(Grid grid, BlockFunction *function, const void *context)
{
    int64_t blocks = grid.samples * grid.bands * grid.columns;
    if (blocks == 0)
        return;
    int64_t block_size = lesser(grid.band_rows, grid.rows) * lesser(grid.channels, SPAN_CAPACITY);
    Sweep sweep = {grid, blocks, greater(1, PARALLEL_GRAIN / block_size), function, context};
    parallel_for(divide_up(blocks, sweep.task_blocks), sweep_task, &sweep);
}

void block_spread(const Block *block, const float *per_channel, SpanBuffer *spread)
{
    memcpy(spread->values, per_channel + block->first_channel, (size_t)block->channels * sizeof(float));
    block_repeat(block, spread);
}

void block_repeat(const Block *block, SpanBuffer *spread)
{
    for (int filled = block->channels; filled < block->width; filled *= 2)
        memcpy(spread->values + filled, spread->values,
               lesser(filled, block->width - filled) * sizeof(float));
}

void block_clear(const Block *block, SpanBuffer *sums)
{
    memset(sums->values, 0, (size_t)block->width * sizeof(float));
}

void block_fold(const Block *block, SpanBuffer *sums)
{
    for (int rows = block->width / block->channels; rows > 1; rows -= rows / 2) {
        const float *upper = sums->values + (rows - rows / 2) * block->channels;
        int count = rows / 2 * block->channels;
        FOR_EACH (i, count)
            sums->values[i] += upper[i];
    }
}
