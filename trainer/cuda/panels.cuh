/* Matrices of 16-bit values on their way to the tensor cores: from device memory into panels of shared
 * memory, and from there into the registers of a warp, 16 x 16 at a time. All of this needs Ampere. */
#ifndef TRAINER_CUDA_PANELS_CUH
#define TRAINER_CUDA_PANELS_CUH

#include "trainer/cuda/launch.cuh"

constexpr int SQUARE = 16;
constexpr int PANEL = 64;
constexpr int CHUNK = 8; /* the values in one access */
constexpr int PANEL_SQUARES = PANEL / SQUARE;
constexpr int PANEL_CHUNKS = PANEL / CHUNK;

using Chunk = Pack<DTYPE_BF16>;

inline bool has_panels(const Gpu *gpu, DType type)
{
    return gpu->architecture >= AMPERE && (type == DTYPE_BF16 || type == DTYPE_F16);
}

/* As with_type, for those two. */
template <typename Function> Status with_narrow_type(DType type, Function function)
{
    return type == DTYPE_BF16 ? function(Pack<DTYPE_BF16>{}) : function(Pack<DTYPE_F16>{});
}

/* In device memory. Its start, stride and columns are whole chunks. Beyond its edges it reads as zeros. */
struct Matrix {
    uint16_t *data;
    int stride;
    int rows;
    int columns;

    DEVICE uint16_t *at(int row, int column) const
    {
        return data + int64_t{row} * stride + column;
    }

    DEVICE bool has(int row, int column) const
    {
        return row < rows && column < columns;
    }

    /* The part that lies beyond so many rows and columns. */
    DEVICE Matrix from(int row, int column) const
    {
        return {at(row, column), stride, rows - row, columns - column};
    }

    DEVICE Chunk chunk(int row, int column) const
    {
        return has(row, column) ? fetch<Chunk>(at(row, column), 0) : Chunk{};
    }
};

/* A lane's part of one factor of a product of squares. */
struct Factor {
    uint32_t words[4];
};

/* A lane's part of a square of sums: four pairs of neighbours. */
struct Square {
    static constexpr int OWN = 8;

    Floats<4> halves[2];

    /* Which of the lane's two rows value i is in, and where in the square that is. */
    DEVICE static int side(int i)
    {
        return i / 2 % 2;
    }
    DEVICE static int row(int i)
    {
        return lane() / 4 + side(i) * CHUNK;
    }
    DEVICE static int column(int i)
    {
        return i / 4 * CHUNK + lane() % 4 * 2 + i % 2;
    }

    DEVICE float &operator[](int i)
    {
        return halves[i / 4][i % 4];
    }

    template <DType T> DEVICE void add_product(const Factor &left, const Factor &right)
    {
        EACH (half, 2)
            mma<T>(halves[half], left.words, {right.words[2 * half], right.words[2 * half + 1]});
    }

    /* As the left factor of a further product. */
    template <DType T> DEVICE Factor rounded()
    {
        Factor factor;
        EACH (i, OWN / 2)
            factor.words[i] = round_pair<T>((*this)[2 * i], (*this)[2 * i + 1]);
        return factor;
    }
};

/* The four lanes that share the rows of a square. */
constexpr int ROW_LANES = 4;

enum Hand { LEFT, RIGHT };
/* Which way a product's sum runs through a panel. */
enum Depth { ALONG_ROWS, DOWN_COLUMNS };

/* 64 x 64 values in shared memory. Each row has its chunks in another order, so that neither a row nor a
 * column of them meets a bank twice. */
struct Panel {
    Chunk chunks[PANEL * PANEL_CHUNKS];

    DEVICE Chunk &chunk(int row, int column)
    {
        return chunks[row * PANEL_CHUNKS + (column / CHUNK ^ row % PANEL_CHUNKS)];
    }

    /* By all the BLOCK threads of a block, from the matrix's corner. */
    template <int BLOCK> DEVICE void start_loading(const Matrix &matrix)
    {
        constexpr int HOP = BLOCK / PANEL_CHUNKS;
        auto row = static_cast<int>(threadIdx.x / PANEL_CHUNKS);
        auto column = static_cast<int>(threadIdx.x % PANEL_CHUNKS * CHUNK);
        Chunk *to = &chunk(row, column);
        EACH (i, PANEL / HOP)
            copy_start(to + i * BLOCK, matrix.at(row + i * HOP, column), matrix.has(row + i * HOP, column));
    }

    /* Square number `outer` across the sum, and number `inner` along it. */
    template <Hand HAND, Depth DEPTH> DEVICE Factor factor(int outer, int inner)
    {
        constexpr bool TRANSPOSED = DEPTH == DOWN_COLUMNS;
        constexpr bool DOWN_FIRST = (HAND == LEFT) != TRANSPOSED;
        unsigned quarter = threadIdx.x % LANES / CHUNK;
        unsigned line = threadIdx.x % CHUNK;
        unsigned row =
            (TRANSPOSED ? inner : outer) * SQUARE + (DOWN_FIRST ? quarter % 2 : quarter / 2) * CHUNK;
        unsigned place = (TRANSPOSED ? outer : inner) * 2 + (DOWN_FIRST ? quarter / 2 : quarter % 2);
        Factor factor;
        load_matrices<TRANSPOSED>(factor.words, &chunks[(row + line) * PANEL_CHUNKS + (place ^ line)]);
        return factor;
    }

    /* A warp's square, rounded, as number `down` from the top and `across` from the left. */
    template <DType T> DEVICE void put(int down, int across, Square square)
    {
        Factor rounded = square.rounded<T>();
        EACH (i, Square::OWN / 2)
            chunk(down * SQUARE + Square::row(2 * i), across * SQUARE + i / 2 * CHUNK)
                .words[lane() % ROW_LANES] = rounded.words[i];
    }
};

#endif
