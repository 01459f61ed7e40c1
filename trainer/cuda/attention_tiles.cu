/* Attention whose scores never leave the registers.
 *
 * A warp owns 16 rows of a head, and meets all rows of the other side as they stream through shared memory.
 * Going back, one launch owns the queries and a second the keys. Each computes the scores for itself, so no
 * two warps add to one result, and the order of every sum is fixed.
 *
 * Scores and their levels are kept in base 2, whose power is one instruction. */
#include "trainer/cuda/panels.cuh"

#include "trainer/calls/attention_maths.h"

namespace
{

constexpr int BLOCK = PANEL_SQUARES * LANES;

/* What the first launch of the backward pass leaves for the second. Each head has whole panels of them. */
struct alignas(8) Query {
    float level;
    float mean; /* as attention_slope takes it */
};

struct Room {
    Panel own[2];
    struct Stage {
        Panel panels[2];
        Query queries[PANEL];
    } stages[2];
};

struct Problem {
    AttentionParams params;
    void *operands[ATTENTION_OPERANDS];
    Query *queries;
};

/* 16 rows of a result, or of a factor. */
using Strip = Square[PANEL_SQUARES];
using Factors = Factor[PANEL_SQUARES];

enum Owned { QUERIES, KEYS };

__host__ DEVICE int64_t panels_of(int64_t rows)
{
    return (rows + PANEL - 1) / PANEL;
}

/* One block's share of the problem. */
template <DType T, Owned OWNED, bool BIASED> struct Share {
    const Problem &problem;
    Room &room;
    int own_rows;
    int other_rows;
    unsigned head; /* counted through all samples */
    int first;     /* of the block's rows */

    DEVICE explicit Share(const Problem &whole)
        : problem(whole), room(shared_room<Room>()),
          own_rows(static_cast<int>(OWNED == QUERIES ? whole.params.queries : whole.params.keys)),
          other_rows(static_cast<int>(OWNED == QUERIES ? whole.params.keys : whole.params.queries))
    {
        auto panels = static_cast<unsigned>(panels_of(own_rows));
        head = blockIdx.x / panels;
        first = static_cast<int>(blockIdx.x % panels * PANEL);
    }

    DEVICE int warp_first() const
    {
        return first + warp() * SQUARE;
    }

    DEVICE int64_t start_of(int operand) const
    {
        auto heads = static_cast<unsigned>(problem.params.heads);
        return head_row_at(&problem.params.strides[operand], head / heads, head % heads, 0);
    }

    DEVICE Matrix matrix(int operand) const
    {
        const AttentionParams *params = &problem.params;
        return {static_cast<uint16_t *>(problem.operands[operand]) + start_of(operand),
                static_cast<int>(params->strides[operand].row),
                static_cast<int>(attention_rows(params, operand)),
                static_cast<int>(attention_columns(params, operand))};
    }

    /* NULL if they are not wanted. */
    DEVICE float *log_totals() const
    {
        auto *all = static_cast<float *>(problem.operands[ATTENTION_LOG_TOTALS]);
        return all ? all + start_of(ATTENTION_LOG_TOTALS) : nullptr;
    }

    DEVICE Query *queries() const
    {
        return problem.queries + head * panels_of(problem.params.queries) * PANEL;
    }

    DEVICE void start_own(int index, int operand) const
    {
        room.own[index].template start_loading<BLOCK>(matrix(operand).from(first, 0));
    }

    /* Once they have arrived, which they have by the first visit below. */
    DEVICE void read_own(int index, Factors &factors) const
    {
        EACH (i, PANEL_SQUARES)
            factors[i] = room.own[index].template factor<LEFT, ALONG_ROWS>(warp(), i);
    }

    /* Calls begin() and then visit(stage, row) for each panel of rows of the two operands, which is loaded
     * during the visit before. A warp that has no rows only helps to load. */
    template <typename Begin, typename Visit> DEVICE void stream(int a, int b, Begin begin, Visit visit) const
    {
        const Matrix matrices[] = {matrix(a), matrix(b)};
        auto start_stage = [&](int row) {
            Room::Stage &stage = room.stages[row / PANEL % 2];
            EACH (i, 2)
                stage.panels[i].start_loading<BLOCK>(matrices[i].from(row, 0));
            if (OWNED == KEYS && warp() == 0)
                copy_start(&stage.queries[2 * lane()], queries() + row + 2 * lane(), true);
            copies_close();
        };
        start_stage(0);
        copies_await<0>();
        __syncthreads();
        begin();
        for (int row = 0; row < other_rows; row += PANEL) {
            if (row + PANEL < other_rows)
                start_stage(row + PANEL);
            if (warp_first() < own_rows)
                visit(room.stages[row / PANEL % 2], row);
            copies_await<0>();
            __syncthreads();
        }
    }

    /* Of the warp's rows with 16 of the panel's. */
    DEVICE static Square dots(const Factors &own, Panel &panel, int square)
    {
        Square sums = {};
        EACH (i, PANEL_SQUARES)
            sums.add_product<T>(own[i], panel.factor<RIGHT, ALONG_ROWS>(square, i));
        return sums;
    }

    /* Adds those rows of the panel, by these weights. */
    DEVICE static void mix(Strip &sums, Square weights, Panel &panel, int square)
    {
        Factor left = weights.rounded<T>();
        EACH (i, PANEL_SQUARES)
            sums[i].template add_product<T>(left, panel.factor<RIGHT, DOWN_COLUMNS>(i, square));
    }

    /* Where value i of a square that begins at row `other` of the other side is in a matrix of scores; NULL
     * beyond its edges. */
    DEVICE uint16_t *score_in(const Matrix &scores, int other, int i) const
    {
        int query = OWNED == QUERIES ? warp_first() + Square::row(i) : other + Square::column(i);
        int key = OWNED == QUERIES ? other + Square::column(i) : warp_first() + Square::row(i);
        return scores.has(query, key) ? scores.at(query, key) : nullptr;
    }

    /* Of the warp's rows with those from `other` on. Rows that do not exist are hidden. */
    DEVICE Square scores(const Factors &own, Panel &panel, int other) const
    {
        Square values = dots(own, panel, other / SQUARE % PANEL_SQUARES);
        EACH (i, Square::OWN) {
            values[i] *= problem.params.scale * LOG2_E;
            const uint16_t *bias = BIASED ? score_in(matrix(ATTENTION_BIAS), other, i) : nullptr;
            if (BIASED && bias)
                values[i] += LOG2_E * load<Pack<T, 1>>(bias, 0)[0];
        }
        if (other + SQUARE > other_rows)
            EACH (i, Square::OWN)
                values[i] = other + Square::column(i) < other_rows ? values[i] : -INFINITY;
        return values;
    }

    /* Writes the warp's rows of an operand, each times its factor, by way of a panel of its own. */
    DEVICE void write(int operand, int index, Strip &strip, Floats<2> factors) const
    {
        Panel &panel = room.own[index];
        EACH (square, PANEL_SQUARES) {
            EACH (i, Square::OWN)
                strip[square][i] *= factors[Square::side(i)];
            panel.put<T>(warp(), square, strip[square]);
        }
        __syncwarp();
        Matrix result = matrix(operand).from(first, 0);
        int column = lane() % PANEL_CHUNKS * CHUNK;
        EACH (i, SQUARE * PANEL_CHUNKS / LANES) {
            int row = warp() * SQUARE + (i * LANES + lane()) / PANEL_CHUNKS;
            if (result.has(row, column))
                put(result.at(row, column), 0, panel.chunk(row, column));
        }
    }
};

/* The weights are taken at the level of the greatest score so far, and what they have added up to is brought
 * down whenever that rises. */
template <DType T, bool BIASED>
__global__ void __launch_bounds__(BLOCK, 3) forward_kernel(const __grid_constant__ Problem problem)
{
    Share<T, QUERIES, BIASED> share(problem);
    Factors q;
    Strip y = {};
    Floats<2> greatest = repeat<2>(-FLT_MAX);
    Floats<2> total = {};
    share.start_own(0, ATTENTION_Q);
    share.stream(
        ATTENTION_K, ATTENTION_V, [&] { share.read_own(0, q); },
        [&](Room::Stage &stage, int key) {
            Strip scores;
            Floats<2> level = greatest;
            EACH (square, PANEL_SQUARES) {
                if (key + square * SQUARE >= share.other_rows)
                    break;
                scores[square] = share.scores(q, stage.panels[0], key + square * SQUARE);
                EACH (i, Square::OWN)
                    level[Square::side(i)] = fmaxf(level[Square::side(i)], scores[square][i]);
            }
            Floats<2> fading;
            EACH (side, 2) {
                level[side] = warp_greatest(level[side], ROW_LANES);
                fading[side] = power_of_two(greatest[side] - level[side]);
            }
            greatest = level;
            total = total * fading;
            EACH (square, PANEL_SQUARES)
                EACH (i, Square::OWN)
                    y[square][i] *= fading[Square::side(i)];
            EACH (square, PANEL_SQUARES) {
                if (key + square * SQUARE >= share.other_rows)
                    break;
                EACH (i, Square::OWN) {
                    scores[square][i] = power_of_two(scores[square][i] - level[Square::side(i)]);
                    total[Square::side(i)] += scores[square][i];
                }
                share.mix(y, scores[square], stage.panels[1], square);
            }
        });

    Floats<2> normalizers;
    EACH (side, 2) {
        int query = share.warp_first() + Square::row(2 * side);
        total[side] = warp_total(total[side], ROW_LANES);
        normalizers[side] = attention_normalizer(total[side]);
        if (share.log_totals() && query < share.own_rows && lane() % ROW_LANES == 0)
            share.log_totals()[query] = attention_log_total(greatest[side] / LOG2_E, total[side]);
    }
    share.write(ATTENTION_Y, 0, y, normalizers);
}

/* By the lanes that share the query's row. */
template <DType T, typename Part> DEVICE Query describe_query(const Part &share, int query)
{
    float mean = 0;
    EACH (i, PANEL_CHUNKS / ROW_LANES) {
        int column = (i * ROW_LANES + lane() % ROW_LANES) * CHUNK;
        Floats<CHUNK> products = unpack_as<T>(share.matrix(ATTENTION_Y).chunk(query, column)) *
                                 unpack_as<T>(share.matrix(ATTENTION_DY).chunk(query, column));
        EACH (j, CHUNK)
            mean += products[j];
    }
    return {query < share.own_rows ? LOG2_E * share.log_totals()[query] : 0, warp_total(mean, ROW_LANES)};
}

template <DType T, bool BIASED>
__global__ void __launch_bounds__(BLOCK, 3) queries_kernel(const __grid_constant__ Problem problem)
{
    Share<T, QUERIES, BIASED> share(problem);
    share.start_own(0, ATTENTION_Q);
    share.start_own(1, ATTENTION_DY);
    Query own[2];
    EACH (side, 2) {
        int query = share.warp_first() + Square::row(2 * side);
        own[side] = describe_query<T>(share, query);
        if (lane() % ROW_LANES == 0)
            share.queries()[query] = own[side];
    }

    Factors q, dy;
    Strip dq = {};
    share.stream(
        ATTENTION_K, ATTENTION_V, [&] { share.read_own(0, q), share.read_own(1, dy); },
        [&](Room::Stage &stage, int first) {
            EACH (square, PANEL_SQUARES) {
                int key = first + square * SQUARE;
                if (key >= share.other_rows)
                    break;
                Square slopes = share.dots(dy, stage.panels[1], square);
                Square scores = share.scores(q, stage.panels[0], key);
                EACH (i, Square::OWN) {
                    Query query = own[Square::side(i)];
                    slopes[i] = attention_slope(power_of_two(scores[i] - query.level), slopes[i], query.mean);
                    bool kept = BIASED && problem.operands[ATTENTION_DSCORES];
                    if (uint16_t *to =
                            kept ? share.score_in(share.matrix(ATTENTION_DSCORES), key, i) : nullptr)
                        store<Pack<T, 1>>(to, 0, {{slopes[i]}});
                }
                share.mix(dq, slopes, stage.panels[0], square);
            }
        });
    share.write(ATTENTION_DQ, 0, dq, repeat<2>(problem.params.scale));
}

template <DType T, bool BIASED>
__global__ void __launch_bounds__(BLOCK, BIASED ? 2 : 3) keys_kernel(const __grid_constant__ Problem problem)
{
    Share<T, KEYS, BIASED> share(problem);
    share.start_own(0, ATTENTION_K);
    share.start_own(1, ATTENTION_V);
    Factors k, v;
    Strip dk = {};
    Strip dv = {};
    share.stream(
        ATTENTION_Q, ATTENTION_DY, [&] { share.read_own(0, k), share.read_own(1, v); },
        [&](Room::Stage &stage, int first) {
            EACH (square, PANEL_SQUARES) {
                if (first + square * SQUARE >= share.other_rows)
                    break;
                Square slopes = share.dots(v, stage.panels[1], square);
                Square weights = share.scores(k, stage.panels[0], first + square * SQUARE);
                EACH (i, Square::OWN) {
                    Query query = stage.queries[square * SQUARE + Square::column(i)];
                    weights[i] = power_of_two(weights[i] - query.level);
                    slopes[i] = attention_slope(weights[i], slopes[i], query.mean);
                }
                share.mix(dv, weights, stage.panels[1], square);
                share.mix(dk, slopes, stage.panels[0], square);
            }
        });
    share.write(ATTENTION_DK, 0, dk, repeat<2>(problem.params.scale));
    share.write(ATTENTION_DV, 1, dv, repeat<2>(1));
}

int64_t blocks_of(const AttentionParams &params, int64_t rows)
{
    return params.samples * params.heads * panels_of(rows);
}

template <DType T, bool BIASED> Status attend(Backend *backend, const Job *job)
{
    const AttentionParams &params = job->call.params.attention;
    Problem problem = {params, {}, static_cast<Query *>(job->scratch)};
    for (int i = 0; i < ATTENTION_OPERANDS; i++)
        problem.operands[i] = operand(job, i);
    auto over = [&](int64_t rows) {
        return Grid{dim3(static_cast<unsigned>(blocks_of(params, rows))), dim3(BLOCK), sizeof(Room)};
    };
    if (job->call.kind == CALL_ATTENTION)
        return launch(backend, forward_kernel<T, BIASED>, over(params.queries), problem);
    TRY(launch(backend, queries_kernel<T, BIASED>, over(params.queries), problem));
    return launch(backend, keys_kernel<T, BIASED>, over(params.keys), problem);
}

bool lies_in_chunks(const AttentionParams *params, int operand)
{
    const HeadStrides &strides = params->strides[operand];
    int64_t columns = attention_columns(params, operand);
    return columns <= PANEL &&
           (columns | strides.offset | strides.sample | strides.head | strides.row) % CHUNK == 0;
}

} // namespace

bool gpu_tiled_attention_takes(const Gpu *gpu, const Call *call)
{
    const AttentionParams *params = &call->params.attention;
    for (int i = 0; i < ATTENTION_OPERANDS; i++) {
        bool by_score = i == ATTENTION_BIAS || i == ATTENTION_LOG_TOTALS || i == ATTENTION_DSCORES;
        if (tensor_present(&call->operands[i]) &&
            (params->strides[i].row > INT32_MAX || (!by_score && !lies_in_chunks(params, i))))
            return false;
    }
    return has_panels(gpu, call->operands[ATTENTION_Q].type) &&
           blocks_of(*params, std::max(params->queries, params->keys)) <= INT32_MAX / PANEL &&
           (tensor_present(&call->operands[ATTENTION_BIAS]) ||
            !tensor_present(&call->operands[ATTENTION_DSCORES]));
}

Status gpu_tiled_attention_prepare(Backend *, Job *job)
{
    const AttentionParams &params = job->call.params.attention;
    if (job->call.kind == CALL_ATTENTION_BACKWARD)
        job->scratch_bytes = blocks_of(params, params.queries) * PANEL * sizeof(Query);
    return STATUS_OK;
}

Status gpu_tiled_attention(Backend *backend, const Job *job)
{
    return with_narrow_type(job->call.operands[ATTENTION_Q].type, [&](auto pack) {
        constexpr DType T = decltype(pack)::TYPE;
        return operand(job, ATTENTION_BIAS) ? attend<T, true>(backend, job) : attend<T, false>(backend, job);
    });
}
