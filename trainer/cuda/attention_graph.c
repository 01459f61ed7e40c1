/* Attention as the patterns of general operations for which cuDNN has fused kernels. It knows them by their
 * exact form, down to a multiplication by one. */
#include "trainer/cuda/gpu.h"
#include "trainer/cuda/graphs.h"

enum { SAMPLE, HEAD, ROW, COLUMN };

enum {
    WIDEST_HEAD = 128,
    /* Going back, earlier ones need a mask unless the keys come in 128s, and 9.10.0 and 9.10.1 are faulty. */
    FIRST_SOUND_BACKWARD = 91501,
    /* From here on the pattern alone does not make the backward pass deterministic. */
    BLACKWELL = 100,
};

static bool lies_well(const Call *call, int operand)
{
    const AttentionParams *params = &call->params.attention;
    const HeadStrides *at = &params->strides[operand];
    int64_t width = attention_columns(params, operand);
    const int64_t unit = CUDNN_ALIGNMENT / sizeof(uint16_t);
    return (at->offset | at->sample | at->head | at->row | width) % unit == 0 && at->sample > 0 &&
           at->head > 0 && width <= WIDEST_HEAD && attention_rows(params, operand) > 1 &&
           tensor_count(&call->operands[operand]) <= INT32_MAX;
}

/* It is not documented what cuDNN makes of a query whose keys a bias hides altogether. */
bool attention_fuses(const Call *call, int architecture, bool deterministic)
{
    const Tensor *operands = call->operands;
    if (architecture < AMPERE || operands[ATTENTION_Q].type == DTYPE_F32 ||
        tensor_present(&operands[ATTENTION_BIAS]) || tensor_present(&operands[ATTENTION_DSCORES]))
        return false;
    for (int i = 0; i < ATTENTION_OPERANDS; i++)
        if (tensor_present(&operands[i]) && i != ATTENTION_LOG_TOTALS && !lies_well(call, i))
            return false;
    return call->kind == CALL_ATTENTION ||
           (nvidia.cudnnGetVersion() >= FIRST_SOUND_BACKWARD && (architecture < BLACKWELL || !deterministic));
}

/* ---- Tensors ---- */

typedef struct {
    const Call *call;
    OperationGraph *graph;
    int64_t next_id;
} Draft;

/* A matrix for each head. It gets its descriptor once it is known how it is stored. */
typedef struct {
    GraphTensor tensor;
    Descriptor descriptor;
} Term;

static Term term_of(Draft *draft, GraphTensor tensor)
{
    return (Term){tensor, graph_add_tensor(draft->graph, &tensor)};
}

static GraphTensor dense(Draft *draft, int64_t rows, int64_t columns)
{
    const AttentionParams *params = &draft->call->params.attention;
    return (GraphTensor){draft->next_id++,
                         DTYPE_F32,
                         SHAPE(params->samples, params->heads, rows, columns),
                         {params->heads * rows * columns, rows * columns, columns, 1},
                         NOT_STORED};
}

static GraphTensor like_scores(Draft *draft)
{
    return dense(draft, draft->call->params.attention.queries, draft->call->params.attention.keys);
}

static GraphTensor by_query(Draft *draft)
{
    return dense(draft, draft->call->params.attention.queries, 1);
}

static GraphTensor stored(const Draft *draft, int operand)
{
    const AttentionParams *params = &draft->call->params.attention;
    const HeadStrides *at = &params->strides[operand];
    return (GraphTensor){operand,
                         draft->call->operands[operand].type,
                         SHAPE(params->samples, params->heads, attention_rows(params, operand),
                               attention_columns(params, operand)),
                         {at->sample, at->head, at->row, 1},
                         ON_DEVICE};
}

static GraphTensor turned(GraphTensor tensor)
{
    GraphTensor other = tensor;
    for (int axis = ROW; axis <= COLUMN; axis++) {
        other.shape.dims[axis] = tensor.shape.dims[ROW + COLUMN - axis];
        other.strides[axis] = tensor.strides[ROW + COLUMN - axis];
    }
    return other;
}

static Term number(Draft *draft, int64_t id)
{
    return term_of(draft, (GraphTensor){id, DTYPE_F32, SHAPE(1, 1, 1, 1), {1, 1, 1, 1}, ON_HOST});
}

/* ---- Operations ---- */

static Term multiply_into(Draft *draft, Term a, Term b, GraphTensor into)
{
    Term c = term_of(draft, into);
    Descriptor how = graph_add(draft->graph, CUDNN_BACKEND_MATMUL_DESCRIPTOR,
                               ATTRIBUTES(IN_FP32(CUDNN_ATTR_MATMUL_COMP_TYPE)));
    graph_add_operation(draft->graph, CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
                        ATTRIBUTES(LINK(CUDNN_ATTR_OPERATION_MATMUL_ADESC, a.descriptor),
                                   LINK(CUDNN_ATTR_OPERATION_MATMUL_BDESC, b.descriptor),
                                   LINK(CUDNN_ATTR_OPERATION_MATMUL_CDESC, c.descriptor),
                                   LINK(CUDNN_ATTR_OPERATION_MATMUL_DESC, how)));
    return c;
}

static const Term ABSENT;

static Term apply_into(Draft *draft, cudnnPointwiseMode_t mode, Term x, Term b, GraphTensor into)
{
    Term y = term_of(draft, into);
    graph_add_pointwise(draft->graph, mode, x.descriptor, b.descriptor, y.descriptor);
    return y;
}

static Term apply(Draft *draft, cudnnPointwiseMode_t mode, Term x, Term b)
{
    const int64_t *dims = x.tensor.shape.dims;
    return apply_into(draft, mode, x, b, dense(draft, dims[ROW], dims[COLUMN]));
}

/* Along each query's row. */
static Term reduce(Draft *draft, cudnnReduceTensorOp_t reduction, Term x)
{
    Term y = term_of(draft, by_query(draft));
    Descriptor how = graph_add(
        draft->graph, CUDNN_BACKEND_REDUCTION_DESCRIPTOR,
        ATTRIBUTES({CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, 1, &reduction},
                   IN_FP32(CUDNN_ATTR_REDUCTION_COMP_TYPE)));
    graph_add_operation(draft->graph, CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
                        ATTRIBUTES(LINK(CUDNN_ATTR_OPERATION_REDUCTION_DESC, how),
                                   LINK(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x.descriptor),
                                   LINK(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, y.descriptor)));
    return y;
}

static Term transpose(Draft *draft, Term x, DType type)
{
    GraphTensor into = turned(x.tensor);
    into.id = draft->next_id++;
    into.type = type;
    into.storage = NOT_STORED;
    Term y = term_of(draft, into);
    graph_add_operation(draft->graph, CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR,
                        ATTRIBUTES(LINK(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x.descriptor),
                                   LINK(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, y.descriptor)));
    return y;
}

/* ---- The patterns ---- */

typedef struct {
    Term q;
    Term keys_turned;
    Term scale;
} Scoring;

static Term score(Draft *draft, const Scoring *scoring)
{
    Term products = multiply_into(draft, scoring->q, scoring->keys_turned, like_scores(draft));
    return apply(draft, CUDNN_POINTWISE_MUL, products, scoring->scale);
}

static void go_forward(Draft *draft, const Scoring *scoring)
{
    Term scores = score(draft, scoring);
    Term greatest = reduce(draft, CUDNN_REDUCE_TENSOR_MAX, scores);
    Term powers =
        apply(draft, CUDNN_POINTWISE_EXP, apply(draft, CUDNN_POINTWISE_SUB, scores, greatest), ABSENT);
    Term totals = reduce(draft, CUDNN_REDUCE_TENSOR_ADD, powers);
    Term logarithms = apply(draft, CUDNN_POINTWISE_LOG, totals, ABSENT);
    bool kept = tensor_present(&draft->call->operands[ATTENTION_LOG_TOTALS]);
    apply_into(draft, CUDNN_POINTWISE_ADD, greatest, logarithms,
               kept ? stored(draft, ATTENTION_LOG_TOTALS) : by_query(draft));

    GraphTensor narrow = like_scores(draft);
    narrow.type = draft->graph->precision;
    Term weights = apply_into(draft, CUDNN_POINTWISE_DIV, powers, totals, narrow);
    multiply_into(draft, weights, term_of(draft, stored(draft, ATTENTION_V)), stored(draft, ATTENTION_Y));
}

static Term find_means(Draft *draft, Term dy)
{
    Term products = apply(draft, CUDNN_POINTWISE_MUL, dy, term_of(draft, stored(draft, ATTENTION_Y)));
    Term sums = reduce(draft, CUDNN_REDUCE_TENSOR_ADD, products);
    Term one = number(draft, FUSED_ONE);
    GraphTensor means = by_query(draft);
    means.id = FUSED_MEANS;
    means.storage = ON_DEVICE;
    return apply_into(draft, CUDNN_POINTWISE_MUL, sums, one, means);
}

/* The last product must write dq itself. If that goes through an fp32 tensor, as it does by default in
 * NVIDIA's frontend, it is summed in no fixed order, by engines that carry no note to say so. */
static void go_back(Draft *draft, const Scoring *scoring)
{
    DType narrow = draft->graph->precision;
    Term dy = term_of(draft, stored(draft, ATTENTION_DY));
    Term means = find_means(draft, dy);

    Term log_totals = term_of(draft, stored(draft, ATTENTION_LOG_TOTALS));
    Term lowered = apply(draft, CUDNN_POINTWISE_SUB, score(draft, scoring), log_totals);
    Term weights = apply(draft, CUDNN_POINTWISE_EXP, lowered, ABSENT);
    multiply_into(draft, transpose(draft, weights, narrow), dy, stored(draft, ATTENTION_DV));

    Term values_turned = term_of(draft, turned(stored(draft, ATTENTION_V)));
    Term dweights = multiply_into(draft, dy, values_turned, like_scores(draft));
    Term dscores =
        apply(draft, CUDNN_POINTWISE_MUL, apply(draft, CUDNN_POINTWISE_SUB, dweights, means), weights);
    Term dproducts = apply(draft, CUDNN_POINTWISE_MUL, dscores, scoring->scale);
    multiply_into(draft, transpose(draft, dproducts, narrow), scoring->q, stored(draft, ATTENTION_DK));
    multiply_into(draft, dproducts, transpose(draft, scoring->keys_turned, DTYPE_F32),
                  stored(draft, ATTENTION_DQ));
}

void attention_graph(const Call *call, OperationGraph *graph)
{
    Draft draft = {call, graph, FUSED_TENSORS};
    graph->precision = call->operands[ATTENTION_Q].type;
    Scoring scoring;
    scoring.q = term_of(&draft, stored(&draft, ATTENTION_Q));
    scoring.keys_turned = term_of(&draft, turned(stored(&draft, ATTENTION_K)));
    scoring.scale = number(&draft, FUSED_SCALE);
    (call->kind == CALL_ATTENTION ? go_forward : go_back)(&draft, &scoring);
}
