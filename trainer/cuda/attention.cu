/* Attention as matrix products, for as many heads at a time as keep the card busy.
 *
 * Their matrices are first copied into the scratch, with the keys and the widths padded with zeros. So cuBLAS
 * finds the heads evenly spaced, and sizes that suit the tensor cores, whatever the operands are like. */
#include "trainer/cuda/rows.cuh"

#include "trainer/calls/attention_maths.h"

namespace
{

constexpr int PADDING = 8;
constexpr int64_t SCORES_PER_MULTIPROCESSOR = 1 << 16;

/* A dense matrix for each head of a group. */
struct Stack {
    Elements elements;
    int64_t rows;
    int64_t columns;

    Tensor tensor(int64_t heads) const
    {
        return {elements.data, elements.type, {3, {heads, rows, columns}}};
    }
};

/* An operand's matrices, from the group's first head on. */
struct Heads {
    Elements elements;
    HeadStrides strides;
    int64_t rows;
    int64_t columns;
    int64_t per_sample;
    int64_t first;

    /* Where a row begins. `index` counts through the group's heads, as if each had `height` rows. */
    DEVICE int64_t row_at(int64_t index, int64_t height) const
    {
        int64_t head = first + index / height;
        return head_row_at(&strides, head / per_sample, head % per_sample, index % height);
    }

    DEVICE int64_t row_at(int64_t index) const
    {
        return row_at(index, rows);
    }
};

struct CopyIn {
    Heads from;
    Stack to;

    DEVICE void operator()(int64_t row) const
    {
        int64_t at = from.row_at(row, to.rows);
        int64_t filled = row % to.rows < from.rows ? from.columns : 0;
        FOR_OWN (column, to.columns, 1)
            to.elements.set(row * to.columns + column, column < filled ? from.elements.get(at + column) : 0);
    }
};

struct CopyOut {
    Stack from;
    Heads to;
    float factor;

    DEVICE void operator()(int64_t row) const
    {
        int64_t at = to.row_at(row, from.rows);
        int64_t wanted = row % from.rows < to.rows ? to.columns : 0;
        FOR_OWN (column, wanted, 1)
            to.elements.set(at + column, factor * from.elements.get(row * from.columns + column));
    }
};

/* ---- Between the products. Each of these takes the row of one query. ---- */

struct Scores {
    Stack products;
    Heads bias;
    float scale;

    /* Yields the function from a key to its score, which hides those that are only padding. */
    DEVICE auto of(int64_t row) const
    {
        int64_t bias_at = bias.elements.data ? bias.row_at(row) : 0;
        return [this, row, bias_at](int64_t key) {
            if (key >= bias.columns)
                return -INFINITY;
            return scale * products.elements.get(row * products.columns + key) +
                   (bias.elements.data ? bias.elements.get(bias_at + key) : 0);
        };
    }
};

struct Weigh {
    Scores scores;
    Stack weights;
    Heads log_totals;

    DEVICE void operator()(int64_t row) const
    {
        auto score = scores.of(row);
        float greatest = -INFINITY;
        FOR_OWN (key, weights.columns, 1)
            greatest = fmaxf(greatest, score(key));
        greatest = warp_greatest(greatest);
        float total = 0;
        FOR_OWN (key, weights.columns, 1)
            total += attention_weight(score(key), greatest);
        total = warp_total(total);
        float normalizer = attention_normalizer(total);
        FOR_OWN (key, weights.columns, 1)
            weights.elements.set(row * weights.columns + key,
                                 normalizer * attention_weight(score(key), greatest));
        if (log_totals.elements.data && lane() == 0)
            log_totals.elements.set(log_totals.row_at(row), attention_log_total(greatest, total));
    }
};

struct FindSlopes {
    Scores scores;
    Stack dweights;
    Stack weights;
    Stack dscores;
    Heads log_totals;
    Heads y;
    Heads dy;

    DEVICE void operator()(int64_t row) const
    {
        int64_t y_at = y.row_at(row);
        int64_t dy_at = dy.row_at(row);
        float mean = 0;
        FOR_OWN (column, y.columns, 1)
            mean += dy.elements.get(dy_at + column) * y.elements.get(y_at + column);
        mean = warp_total(mean);

        auto score = scores.of(row);
        float log_total = log_totals.elements.get(log_totals.row_at(row));
        FOR_OWN (key, weights.columns, 1) {
            int64_t at = row * weights.columns + key;
            float weight = attention_weight(score(key), log_total);
            weights.elements.set(at, weight);
            dscores.elements.set(at, attention_slope(weight, dweights.elements.get(at), mean));
        }
    }
};

/* ---- A group of heads ---- */

class Group
{
  public:
    Group(Backend *gpu, const Job *work, bool may_round)
        : backend(gpu), job(work), params(work->call.params.attention),
          tf32(may_round), scratch{work->scratch}
    {
        int64_t keys = padded(params.keys);
        int64_t room = SCORES_PER_MULTIPROCESSOR * gpu_of(backend)->multiprocessors / (params.queries * keys);
        most = divide_up(all(), divide_up(all(), std::max<int64_t>(room, 1)));
        DType narrow = job->call.operands[ATTENTION_Q].type;
        q = take(narrow, params.queries, params.key_width);
        k = take(narrow, keys, params.key_width);
        v = take(narrow, keys, params.value_width);
        products = take(DTYPE_F32, params.queries, keys);
        weights = take(narrow, params.queries, keys);
        result =
            take(DTYPE_F32, std::max(params.queries, keys), std::max(params.key_width, params.value_width));
        if (job->call.kind == CALL_ATTENTION)
            return;
        dy = take(narrow, params.queries, params.value_width);
        dweights = take(DTYPE_F32, params.queries, keys);
        dscores = take(narrow, params.queries, keys);
    }

    size_t scratch_bytes() const
    {
        return scratch.bytes;
    }

    /* Becomes each group in turn. */
    Status run_all()
    {
        for (first = 0; first < all(); first += most) {
            count = std::min(most, all() - first);
            TRY(copy_in(ATTENTION_Q, q));
            TRY(copy_in(ATTENTION_K, k));
            TRY(copy_in(ATTENTION_V, v));
            TRY(multiply(q, k, SECOND_TRANSPOSED, products));
            TRY(job->call.kind == CALL_ATTENTION ? go_forward() : go_back());
        }
        return STATUS_OK;
    }

  private:
    enum Transposed { NEITHER_TRANSPOSED, FIRST_TRANSPOSED, SECOND_TRANSPOSED };

    Backend *backend;
    const Job *job;
    const AttentionParams &params;
    bool tf32;
    Scratch scratch;
    int64_t most = 0; /* these three count heads */
    int64_t first = 0;
    int64_t count = 0;
    Stack q = {}, k = {}, v = {}, dy = {};
    Stack products = {}, weights = {}, dweights = {}, dscores = {};
    Stack result = {}; /* has room for any output */

    static int64_t padded(int64_t size)
    {
        return divide_up(size, PADDING) * PADDING;
    }

    int64_t all() const
    {
        return params.samples * params.heads;
    }

    Stack take(DType type, int64_t rows, int64_t columns)
    {
        auto bytes = most * rows * padded(columns) * static_cast<int64_t>(dtype_bytes(type));
        return {{scratch.take<char>(bytes), type}, rows, padded(columns)};
    }

    Heads heads_of(int index) const
    {
        return {elements_of(job, index),           params.strides[index], attention_rows(&params, index),
                attention_columns(&params, index), params.heads,          first};
    }

    Status copy_in(int index, const Stack &to) const
    {
        return launch_warps(backend, count * to.rows, CopyIn{heads_of(index), to});
    }

    Status copy_out(const Stack &from, float factor, int index) const
    {
        return launch_warps(backend, count * from.rows, CopyOut{from, heads_of(index), factor});
    }

    Status multiply(const Stack &a, const Stack &b, Transposed transposed, const Stack &y) const
    {
        Call call = {};
        call.params.matmul.transpose_a = transposed == FIRST_TRANSPOSED;
        call.params.matmul.transpose_b = transposed == SECOND_TRANSPOSED;
        call.operands[MATMUL_A] = a.tensor(count);
        call.operands[MATMUL_B] = b.tensor(count);
        call.operands[MATMUL_Y] = y.tensor(count);
        return gpu_multiply(backend, &call, tf32);
    }

    /* The operand becomes factor * a b. */
    Status produce(int index, float factor, const Stack &a, const Stack &b, Transposed transposed) const
    {
        Stack y = {result.elements, transposed == FIRST_TRANSPOSED ? a.columns : a.rows, b.columns};
        TRY(multiply(a, b, transposed, y));
        return copy_out(y, factor, index);
    }

    Scores scores() const
    {
        return {products, heads_of(ATTENTION_BIAS), params.scale};
    }

    Status go_forward() const
    {
        TRY(launch_warps(backend, count * params.queries,
                         Weigh{scores(), weights, heads_of(ATTENTION_LOG_TOTALS)}));
        return produce(ATTENTION_Y, 1, weights, v, NEITHER_TRANSPOSED);
    }

    Status go_back() const
    {
        TRY(copy_in(ATTENTION_DY, dy));
        TRY(multiply(dy, v, SECOND_TRANSPOSED, dweights));
        TRY(launch_warps(backend, count * params.queries,
                         FindSlopes{scores(), dweights, weights, dscores, heads_of(ATTENTION_LOG_TOTALS),
                                    heads_of(ATTENTION_Y), heads_of(ATTENTION_DY)}));
        if (operand(job, ATTENTION_DSCORES))
            TRY(copy_out(dscores, 1, ATTENTION_DSCORES));
        TRY(produce(ATTENTION_DQ, params.scale, dscores, k, NEITHER_TRANSPOSED));
        TRY(produce(ATTENTION_DK, params.scale, dscores, q, FIRST_TRANSPOSED));
        return produce(ATTENTION_DV, 1, weights, dy, FIRST_TRANSPOSED);
    }
};

} // namespace

Status gpu_attention_prepare(Backend *backend, Job *job)
{
    job->scratch_bytes = Group(backend, job, false).scratch_bytes();
    return STATUS_OK;
}

Status gpu_attention(Backend *backend, const Job *job)
{
    return Group(backend, job, false).run_all();
}

Status gpu_attention_tf32(Backend *backend, const Job *job)
{
    return Group(backend, job, true).run_all();
}
