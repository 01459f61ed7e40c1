/* The operations that every backend implements: their operands, their parameters and what they compute.
 *
 * Activations are dense and channels-last: [N, C], [N, H, W, C] or [N, D, H, W, C]. In the comments, T is the
 * run's precision (fp32, bf16 or fp16), "rows" are all axes but the last, S is the spatial axes taken as one,
 * and an operand marked ? may be absent. Arithmetic is in fp32 whatever T is. Reductions have a fixed order.
 * Operands start on a multiple of TENSOR_ALIGNMENT bytes, and overlap only where a comment allows it. */
#ifndef TRAINER_CALLS_CALLS_H
#define TRAINER_CALLS_CALLS_H

#include "base/dtype.h"
#include "base/mask.h"
#include "base/settings.h"
#include "trainer/calls/expression.h"

enum { TENSOR_ALIGNMENT = 256, CALL_MAX_OPERANDS = 10, SPATIAL_AXES = 3 };

/* `data` is device memory, which only the CPU backend lets the host touch. An absent operand is all zero. */
typedef struct {
    void *data;
    DType type;
    Shape shape;
} Tensor;

typedef enum {
    CALL_FILL,
    CALL_COPY,
    CALL_COPY_FINITE,
    CALL_EXPRESSION,
    CALL_ADD,
    CALL_NORMALIZE_INPUT,
    CALL_ACTIVATE,
    CALL_ACTIVATE_BACKWARD,
    CALL_DROPOUT,
    CALL_SPLICE,
    CALL_MAP,
    CALL_MAP_BACKWARD,
    CALL_NOISE,
    CALL_SYMMETRIZE,
    CALL_DENSITY_BITS,
    CALL_DENSITY_BITS_BACKWARD,
    CALL_CONV,
    CALL_CONV_BACKWARD_DATA,
    CALL_CONV_BACKWARD_WEIGHTS,
    CALL_MATMUL,
    CALL_NORM_MOMENTS,
    CALL_NORM_COEFFICIENTS,
    CALL_NORM_APPLY,
    CALL_NORM_BACKWARD_SUMS,
    CALL_NORM_BACKWARD_APPLY,
    CALL_NORM_FOLD,
    CALL_MAX_POOL,
    CALL_MAX_POOL_BACKWARD,
    CALL_RESIZE,
    CALL_RESIZE_BACKWARD,
    CALL_SPATIAL_SUM,
    CALL_SPATIAL_SCALE,
    CALL_SOFTMAX_LOSS,
    CALL_BCE_LOSS,
    CALL_MASK_LOSS,
    CALL_TWO_WAY_LOSS,
    CALL_CENTRE_LOSS,
    CALL_SUM_SQUARES,
    CALL_STEP_CONTROL,
    CALL_OPTIMIZE,
    CALL_SPARSE_CONV,
    CALL_SPARSE_CONV_WEIGHTS,
    CALL_GATHER,
    CALL_SCATTER,
    CALL_SEGMENT_MAX,
    CALL_SEGMENT_MAX_BACKWARD,
    CALL_UNIT_ROWS,
    CALL_UNIT_ROWS_BACKWARD,
    CALL_AVERAGE,
    CALL_ENQUEUE,
    CALL_ALL_REDUCE,
    CALL_ALL_GATHER,
    CALL_BROADCAST,
    CALL_COLLECTIVE_WAIT,
    CALL_COUNT
} CallKind;

/* Slopes are 0 at corners. A NaN stays a NaN, though CALL_CONV's own activation may lose it. */
typedef enum {
    ACTIVATION_NONE,
    ACTIVATION_RELU,
    ACTIVATION_RELU6,
    ACTIVATION_SIGMOID,
    ACTIVATION_SILU, /* the only one whose slope cannot be told from its output */
} Activation;

/* ---- Element by element. The output may be one of the inputs if their types are equal. ---- */

/* y = value, in fp32 or T. */
enum { FILL_Y };

/* y = x, converting between fp32 and T if the types differ. Given `when` (fp32 [1]), nothing is written
 * while it is 0. */
enum { COPY_X, COPY_WHEN, COPY_Y };

/* y = x (fp32), bit for bit, and flag (fp32 [1]) = 1 if any element is infinite or NaN, otherwise 0. */
enum { COPY_FINITE_X, COPY_FINITE_Y, COPY_FINITE_FLAG };

/* CALL_EXPRESSION is in expression.h. */

/* y = activation(a + b), all fp32 or all T. */
enum { ADD_A, ADD_B, ADD_Y };

/* y (T) = (x / 255 + shift?[n, c] - mean[c]) / std[c], for x u8 [N, S, C] with C <= 3 and shift fp32. */
enum { NORMALIZE_X, NORMALIZE_SHIFT, NORMALIZE_Y };
typedef struct {
    float mean[3];
    float std[3];
} NormalizeParams;

/* y = activation(x), in fp32 or T. */
enum { ACTIVATE_X, ACTIVATE_Y };

/* dx = dy * activation', the slope being told from exactly one of x? and y?. */
enum { ACTIVATE_BACKWARD_DY, ACTIVATE_BACKWARD_X, ACTIVATE_BACKWARD_Y, ACTIVATE_BACKWARD_DX };

/* y = x / (1 - rate) where random_unit(random_at(random_at(keys[n], salt), i)) >= rate, otherwise 0. keys is
 * i64 [N], and i counts the elements within sample n, or is 0 for `whole_samples`. It is its own backward. */
enum { DROPOUT_X, DROPOUT_KEYS, DROPOUT_Y };
typedef struct {
    float rate;
    uint32_t salt;
    bool whole_samples;
} DropoutParams;

/* Functions of one element, a, or of two. map.h lists them again, with their arithmetic. */
typedef enum {
    MAP_AFFINE, /* scale * a + shift */
    MAP_ABS,
    MAP_SQUARE,
    MAP_ROUND,    /* ties go to even */
    MAP_AT_LEAST, /* max(a, bound); below the bound, a gradient passes if it would raise a */
    MAP_SOFTPLUS,
    MAP_TANH,
    MAP_LEAKY_RELU,    /* a, or a / 100 from 0 down */
    MAP_NEGATIVE_PART, /* 0, or a from 0 down */
    MAP_MISH,
    MAP_CELU,               /* with alpha = 1 */
    MAP_SQUARED_DIFFERENCE, /* from here on they take b too */
    MAP_TIMES_ROOT,         /* a * sqrt(b) */
    MAP_OVER_ROOT,          /* a / sqrt(b) */
    MAP_GAUSSIAN_BITS,      /* -log2(1e-6 + the mass of N(0, b^2) between a - 1/2 and a + 1/2) */
} MapKind;

typedef struct {
    MapKind kind;
    float scale;
    float shift;
    float bound;
} MapParams;

PORTABLE bool map_is_binary(MapKind kind)
{
    return kind >= MAP_SQUARED_DIFFERENCE;
}

/* y = f(a, b?), and da? and db? = dy times its derivatives; all fp32 or all T.
 * da may be dy or a, and db may be b. */
enum { MAP_A, MAP_B, MAP_Y };
enum { MAP_BACKWARD_DY, MAP_BACKWARD_A, MAP_BACKWARD_B, MAP_BACKWARD_DA, MAP_BACKWARD_DB };

/* ---- Along the channels ---- */

/* With the channels of x and of up to three more parts laid end to end, y[c] = that[first_channel + c], or 0
 * beyond either end. So it concatenates, slices and pads, and is its own backward. All fp32 or all T. */
enum { SPLICE_X, SPLICE_PARTS = 4, SPLICE_Y = SPLICE_PARTS };

/* ---- Entropy models, in fp32 ---- */

/* y = x + random_unit(random_at(random_at(keys[n], salt), i)) - 1/2, with keys and i as in dropout. */
enum { NOISE_X, NOISE_KEYS, NOISE_Y };

/* y = the mean of x [C, C] and its transpose. It is its own backward. */
enum { SYMMETRIZE_X, SYMMETRIZE_Y };

/* A channel's distribution function F (Ballé et al., ICLR 2018) is the sigmoid of a network of widths 1, 3,
 * 3, 3, 1. A layer takes v to u = matrix v + bias, and a hidden one that to u + factor * tanh(u). Each of the
 * three tables has a row for each channel, which holds the layers in order. */
enum {
    DENSITY_WIDTH = 3,
    DENSITY_DEPTH = 3, /* hidden layers */
    DENSITY_MATRICES = (2 + (DENSITY_DEPTH - 1) * DENSITY_WIDTH) * DENSITY_WIDTH,
    DENSITY_FACTORS = DENSITY_DEPTH * DENSITY_WIDTH,
    DENSITY_BIASES = DENSITY_FACTORS + 1,
    DENSITY_TABLES = 3,
};

/* y = -log2(1e-6 + F(z + 1/2) - F(z - 1/2)). */
enum { DENSITY_BITS_Z, DENSITY_BITS_MATRICES, DENSITY_BITS_BIASES, DENSITY_BITS_FACTORS, DENSITY_BITS_Y };

/* Each row of z gets its own gradient of each table, as a row of [rows, the table's size]. */
enum {
    DENSITY_BACKWARD_DY,
    DENSITY_BACKWARD_Z,
    DENSITY_BACKWARD_MATRICES,
    DENSITY_BACKWARD_BIASES,
    DENSITY_BACKWARD_FACTORS,
    DENSITY_BACKWARD_DZ,
    DENSITY_BACKWARD_DMATRICES,
    DENSITY_BACKWARD_DBIASES,
    DENSITY_BACKWARD_DFACTORS,
};

/* ---- Convolution and matrix products ---- */

/* Depth, height, width. A 2D operation has kernel and stride 1 and no padding in depth. */
typedef struct {
    int kernel[SPATIAL_AXES];
    int stride[SPATIAL_AXES];
    int padding[SPATIAL_AXES];
} Window;

/* Weights are [K, (T,) R, S, C / groups]: fp32 if the backend `casts_weights`, otherwise T. */
typedef struct {
    Window window;
    int groups;
    Activation activation; /* CALL_CONV only */
    bool accumulate;       /* CALL_CONV_BACKWARD_WEIGHTS only: add to dw */
} ConvParams;

/* y = activation(conv(x, w) + bias? + residual?), with bias fp32 [K] and residual like y. */
enum { CONV_X, CONV_W, CONV_BIAS, CONV_RESIDUAL, CONV_Y };
/* With bias? (fp32 [C]) added to dx, this is also the transposed convolution. */
enum { CONV_BACKWARD_DATA_DY, CONV_BACKWARD_DATA_W, CONV_BACKWARD_DATA_BIAS, CONV_BACKWARD_DATA_DX };
/* dw is fp32. */
enum { CONV_BACKWARD_WEIGHTS_X, CONV_BACKWARD_WEIGHTS_DY, CONV_BACKWARD_WEIGHTS_DW };

/* y [M, N] = a [M, K] times b [K, N] + bias?, after the transposes. a and b are both fp32 or both T, y is of
 * their type or fp32, and bias is fp32 [N]. */
enum { MATMUL_A, MATMUL_B, MATMUL_BIAS, MATMUL_Y };
typedef struct {
    bool transpose_a;
    bool transpose_b;
    bool accumulate; /* add to y */
} MatmulParams;

/* ---- Batch normalisation: statistics, then apply, so that a collective fits between them ---- */

/* Given live?, the activations are sparse: see the operations on point clouds. */

/* Rows of the fp32 per-channel tables below. */
enum { MOMENT_MEAN, MOMENT_M2, MOMENT_COUNT, MOMENT_ROWS }; /* M2: the sum of squared deviations */
enum {
    COEFFICIENT_MEAN,
    COEFFICIENT_INVERSE_STD,
    COEFFICIENT_SCALE,         /* gamma * inverse_std */
    COEFFICIENT_SHIFT,         /* beta - mean * scale */
    COEFFICIENT_INVERSE_COUNT, /* 1 / rows over all ranks; 0 when stored statistics are used */
    COEFFICIENT_ROWS
};
enum { SUM_DZ, SUM_DZ_XHAT, SUM_ROWS }; /* xhat = (x - mean) * inverse_std */

typedef struct {
    float epsilon;
    float momentum;
    Activation activation;
    bool accumulate; /* add to dgamma and dbeta */
} NormParams;

/* moments [MOMENT_ROWS, C] of x over its rows, accurate also when the mean dwarfs the deviation. */
enum { NORM_MOMENTS_X, NORM_MOMENTS_MOMENTS, NORM_MOMENTS_LIVE };

/* coefficients [COEFFICIENT_ROWS, C] from moments? [ranks, MOMENT_ROWS, C], merged in order; the running
 * statistics are updated as in PyTorch and batches? (i64 scalar) goes up by one. Without moments the running
 * statistics are used instead, and nothing is updated. */
enum {
    NORM_COEFFICIENTS_MOMENTS,
    NORM_COEFFICIENTS_GAMMA,
    NORM_COEFFICIENTS_BETA,
    NORM_COEFFICIENTS_RUNNING_MEAN,
    NORM_COEFFICIENTS_RUNNING_VAR,
    NORM_COEFFICIENTS_BATCHES,
    NORM_COEFFICIENTS_COEFFICIENTS,
};

/* y = activation(x * scale + shift + residual?). y may be x or residual. */
enum { NORM_APPLY_X, NORM_APPLY_COEFFICIENTS, NORM_APPLY_RESIDUAL, NORM_APPLY_Y, NORM_APPLY_LIVE };

/* With dz = (dy + dy2?) * activation': sums [SUM_ROWS, C] over the rows, the same two rows as dbeta? and
 * dgamma? (fp32 [C]), and dz? itself, which may be dy or dy2. The slope is told from y? if present (as it
 * must be after a residual), otherwise from x * scale + shift. */
enum {
    NORM_SUMS_DY,
    NORM_SUMS_DY2,
    NORM_SUMS_X,
    NORM_SUMS_Y,
    NORM_SUMS_COEFFICIENTS,
    NORM_SUMS_SUMS,
    NORM_SUMS_DGAMMA,
    NORM_SUMS_DBETA,
    NORM_SUMS_DZ,
    NORM_SUMS_LIVE,
};

/* dx = scale * (dz - (sums[SUM_DZ] + xhat * sums[SUM_DZ_XHAT]) * inverse_count), with
 * dz = dy * activation'(x * scale + shift). dx may be dy or x. */
enum {
    NORM_BACKWARD_DY,
    NORM_BACKWARD_X,
    NORM_BACKWARD_COEFFICIENTS,
    NORM_BACKWARD_SUMS,
    NORM_BACKWARD_DX,
    NORM_BACKWARD_LIVE
};

/* For inference: folded_w[k] (fp32 or T) = w[k] (fp32) * scale[k], and
 * folded_bias (fp32) = bias? * scale + shift. */
enum { NORM_FOLD_W, NORM_FOLD_BIAS, NORM_FOLD_COEFFICIENTS, NORM_FOLD_FOLDED_W, NORM_FOLD_FOLDED_BIAS };

/* ---- Pooling ---- */

/* y = the window's maximum, and argmax? (u8, shaped like y) its row-major place within the window. The first
 * of equal values wins, and a NaN beats everything. */
enum { MAX_POOL_X, MAX_POOL_Y, MAX_POOL_ARGMAX };
enum { MAX_POOL_BACKWARD_DY, MAX_POOL_BACKWARD_ARGMAX, MAX_POOL_BACKWARD_DX };

/* to = from with its spatial axes resized, as by PyTorch's interpolate without align_corners, in fp32 or T.
 * The backward operation takes dy to dx. No side exceeds 32,767. */
enum { RESIZE_FROM, RESIZE_TO };
typedef enum { INTERPOLATE_NEAREST, INTERPOLATE_LINEAR } Interpolation;

/* These two are each other's backward. Both see their large operands as [N, S, C], whatever their shapes,
 * and between them serve global pooling, channel gates, bias gradients and loss means. */
typedef struct {
    int64_t n;
    int64_t s;
    int64_t c;
    float scale;
    bool accumulate; /* CALL_SPATIAL_SUM only: add to y */
} SpatialParams;

/* y[n, c] = scale * the sum over s of x[n, s, c] * other?[n, s, c].
 * other is of x's type, and y of that or fp32. */
enum { SPATIAL_SUM_X, SPATIAL_SUM_OTHER, SPATIAL_SUM_Y };

/* y[n, s, c] = scale * factor[n, c] * x?[n, s, c].
 * x is of y's type and may be y; factor is of that type or fp32. */
enum { SPATIAL_SCALE_FACTOR, SPATIAL_SCALE_X, SPATIAL_SCALE_Y };

/* ---- Losses, in fp32. Each also gives slope?, its derivative by the logits, shaped like them. ---- */

typedef struct {
    float label_smoothing;
    float positive_temperature;
    float negative_temperature;
} LossParams;

/* Cross-entropy of logits [N, K] and labels i32 [N], as loss [N]. hits? [N] is 1 where the label's logit is
 * the first greatest. A negative label gives zeros. */
enum { SOFTMAX_LOSS_LOGITS, SOFTMAX_LOSS_LABELS, SOFTMAX_LOSS_LOSS, SOFTMAX_LOSS_SLOPE, SOFTMAX_LOSS_HITS };

/* Binary cross-entropy with logits, element by element; targets are fp32, and a negative one gives zeros. */
enum { BCE_LOSS_LOGITS, BCE_LOSS_TARGETS, BCE_LOSS_LOSS, BCE_LOSS_SLOPE };

/* Of logits and truth (u8 MaskValue) [N, frames, pixels]: loss [N, frames] is the mean of each frame's
 * `kept_pixels` greatest binary cross-entropies, equal ones sharing the last places, and an ignored pixel's
 * being 0. overlap [N] is the intersection over union of logit > 0 and the object, or 1 if both are empty. */
enum { MASK_LOSS_LOGITS, MASK_LOSS_TRUTH, MASK_LOSS_LOSS, MASK_LOSS_SLOPE, MASK_LOSS_OVERLAP };

/* The two-way multi-label loss (Kobayashi, CVPR 2023) of logits and fp32 targets [N, K], as loss [1]: the
 * mean over rows that have a positive, plus the same over columns. Negative targets take no part. */
enum { TWO_WAY_LOSS_LOGITS, TWO_WAY_LOSS_TARGETS, TWO_WAY_LOSS_LOSS, TWO_WAY_LOSS_SLOPE };

/* CenterNet's losses, element by element; targets are fp32, and a negative one gives zeros. With p the
 * sigmoid of the logit, a channel of heat costs
 *
 *     -(1 - p)^alpha log(p + 1e-7)                     where the target is 1,
 *     -(1 - target)^beta p^alpha log(1 - p + 1e-7)     elsewhere.
 *
 * Any other channel costs the distance of the logit, or of p, from the target. Given census? (fp32 [2]), all
 * is multiplied by census[1] / max(1, census[0]). */
enum { CENTRE_LOSS_LOGITS, CENTRE_LOSS_TARGETS, CENTRE_LOSS_LOSS, CENTRE_LOSS_SLOPE, CENTRE_LOSS_CENSUS };
typedef struct {
    int heat_channels; /* they come first */
    int alpha;         /* the two powers are at most 15 */
    int beta;
    bool squashes; /* distances are those of p */
} CentreParams;

/* ---- The update, over all trained parameters at once ---- */

/* y (fp32 [1]) = the sum of squares of x (fp32). */
enum { SUM_SQUARES_X, SUM_SQUARES_Y };

/* Elements of the fp32 vector `control`, by which one small operation steers the large one. */
enum {
    CONTROL_SKIP,            /* 1 if the gradient or the loss is not finite; nothing is then updated */
    CONTROL_GRADIENT_NORM,   /* unscaled, before clipping */
    CONTROL_GRADIENT_FACTOR, /* undoes the loss scale, and clips */
    CONTROL_CORRECTION_1,    /* Adam: 1 - beta^updates */
    CONTROL_CORRECTION_2,
    CONTROL_COUNT
};

enum { OPTIMIZER_MAX_GROUPS = SETTINGS_MAX_GROUPS + 1, OPTIMIZER_CHUNK = TENSOR_ALIGNMENT / 4 };

typedef struct {
    OptimizerKind kind;
    float momentum;
    bool nesterov;
    double betas[2];
    float epsilon;
    float clip_norm;         /* 0: no clipping */
    int loss_scale_interval; /* 0: the loss scale is constant */
    float weight_decay[OPTIMIZER_MAX_GROUPS];
} OptimizerParams;

/* Fills control from squares [1] (of the scaled gradient) and loss [1]. Unless the step is skipped, updates
 * (i64 scalar) goes up by one. A dynamic loss_scale (fp32 scalar) halves at a skip, and doubles after
 * `loss_scale_interval` steps without one, which streak (i64 scalar) counts. */
enum {
    STEP_CONTROL_SQUARES,
    STEP_CONTROL_LOSS,
    STEP_CONTROL_UPDATES,
    STEP_CONTROL_LOSS_SCALE,
    STEP_CONTROL_STREAK,
    STEP_CONTROL_CONTROL,
};

/* One step of PyTorch's SGD (slot 1? is the momentum), Adam or AdamW (slots 1 and 2) on flat fp32 arrays of
 * whole chunks. groups (u8) gives each chunk's group, and rates (fp32) each group's learning rate. */
enum {
    OPTIMIZE_GRADIENTS,
    OPTIMIZE_GROUPS,
    OPTIMIZE_RATES,
    OPTIMIZE_CONTROL,
    OPTIMIZE_WEIGHTS,
    OPTIMIZE_SLOT_1,
    OPTIMIZE_SLOT_2,
};

/* ---- Point clouds: operations on rows that index tables pick ---- */

/* A sparse tensor is [capacity, C], of which only the first rows are live. `live` is i32 [clouds]: where each
 * cloud's rows end, so that its last element counts them all. Rows beyond are not read, and an output's are
 * left open. The count is in device memory, so one plan serves every batch. */

/* table? is i32 [rows, taps]: the row of x that each tap of each output row sees, or -1 for none. Without it
 * there is one tap, which sees the same row. Weights are fp32 [K, taps, C], and may be rounded to T. */
typedef struct {
    bool transposed; /* CALL_SPARSE_CONV only: the weights are [C, taps, K] */
    bool mirrored;   /* CALL_SPARSE_CONV only: the weights' taps run backwards */
    bool accumulate; /* CALL_SPARSE_CONV_WEIGHTS only: add to dw */
} SparseParams;

/* y[r, k] = the sum over taps t and channels c of x[table[r, t], c] * w[k, t, c]. `live` is y's. */
enum { SPARSE_CONV_X, SPARSE_CONV_W, SPARSE_CONV_TABLE, SPARSE_CONV_LIVE, SPARSE_CONV_Y };

/* dw[k, t, c] = the sum over rows r of dy[r, k] * x[table[r, t], c]. `live` is dy's. */
enum { SPARSE_WEIGHTS_X, SPARSE_WEIGHTS_DY, SPARSE_WEIGHTS_TABLE, SPARSE_WEIGHTS_LIVE, SPARSE_WEIGHTS_DW };

/* y[n, r] = the sum over j of weights?[n, r, j] * x[n, index[n, r, j]], for index i32 [N, R, J] and fp32
 * weights. x and y are seen as [N, S, C] and [N, R, C], both fp32 or both T. */
enum { GATHER_X, GATHER_INDEX, GATHER_WEIGHTS, GATHER_Y };

/* Its transpose: y[n, s] = the sum of weights?[n, r, j] * x[n, r] wherever index[n, r, j] is s. */
enum { SCATTER_X, SCATTER_INDEX, SCATTER_WEIGHTS, SCATTER_Y };

/* y [S, C] = the maximum over each of S runs of x's rows, and argmax? (i32) the row that has it. The runs end
 * where live? says and none is empty; without it they are equal. Ties and NaN go as in CALL_MAX_POOL. */
enum { SEGMENT_MAX_X, SEGMENT_MAX_LIVE, SEGMENT_MAX_Y, SEGMENT_MAX_ARGMAX };
enum { SEGMENT_BACKWARD_DY, SEGMENT_BACKWARD_ARGMAX, SEGMENT_BACKWARD_LIVE, SEGMENT_BACKWARD_DX };

/* ---- Contrast, in fp32 ---- */

/* Each row of y is that of x, scaled to the length params.value. */
enum { UNIT_ROWS_X, UNIT_ROWS_Y };
enum { UNIT_BACKWARD_DY, UNIT_BACKWARD_X, UNIT_BACKWARD_DX };

/* y = params.value * y + (1 - params.value) * x, unless skip [1] is other than 0. */
enum { AVERAGE_X, AVERAGE_SKIP, AVERAGE_Y };

/* Unless skip [1] is other than 0, x [B, D] replaces B of the K >= B rows of queue, from row
 * (updates - 1) * B on and going round. updates is an i64 scalar. */
enum { ENQUEUE_X, ENQUEUE_UPDATES, ENQUEUE_SKIP, ENQUEUE_QUEUE };

/* ---- Collectives. They join one ordered queue, each after the work that precedes it. ---- */

typedef struct {
    bool background; /* later work goes on meanwhile, and leaves the operands alone until a wait */
} CollectiveParams;

enum { ALL_REDUCE_X };               /* x (fp32) = its sum over the ranks, with the same bits on each */
enum { ALL_GATHER_X, ALL_GATHER_Y }; /* y [ranks, ...] = every rank's x, of any type */
enum { BROADCAST_X };                /* x = rank 0's x, of any type */
/* CALL_COLLECTIVE_WAIT has no operands: later work waits for the whole queue. */

/* ---- Calls ---- */

typedef union {
    float value;           /* CALL_FILL, CALL_UNIT_ROWS*, CALL_AVERAGE */
    Activation activation; /* CALL_ADD, CALL_ACTIVATE* */
    ExpressionParams expression;
    NormalizeParams normalize;
    DropoutParams dropout;
    int first_channel; /* CALL_SPLICE */
    MapParams map;
    uint32_t salt; /* CALL_NOISE */
    ConvParams conv;
    MatmulParams matmul;
    NormParams norm;
    Window pool;
    Interpolation interpolation; /* CALL_RESIZE* */
    int kept_pixels;             /* CALL_MASK_LOSS */
    SpatialParams spatial;
    LossParams loss;
    CentreParams centre;
    OptimizerParams optimizer;
    SparseParams sparse;
    CollectiveParams collective;
} CallParams;

/* One operation on particular tensors. */
typedef struct {
    CallKind kind;
    CallParams params;
    Tensor operands[CALL_MAX_OPERANDS];
} Call;

typedef enum { ACCESS_NONE, ACCESS_READ, ACCESS_WRITE, ACCESS_UPDATE } Access;

const char *call_name(CallKind kind);
const char *call_operand_name(CallKind kind, int operand);
bool call_is_collective(CallKind kind);

/* Whether the output may lie exactly over the input, if they have one type and size. */
bool call_may_overwrite(CallKind kind, int output, int input);

/* How the call uses an operand; ACCESS_NONE if it is absent. */
Access call_access(const Call *call, int operand);

/* T: the 16-bit type of any operand, or else fp32. */
DType call_precision(const Call *call);

/* The operand that counts the live rows of a call on sparse tensors, or NULL; and whether it counts those of
 * `operand`. */
const Tensor *call_live(const Call *call);
bool call_is_sparse_in(const Call *call, int operand);

/* For operands in host memory: the call with those cut to their live rows. */
Call call_live_part(const Call *call);

static inline bool tensor_present(const Tensor *tensor)
{
    return tensor->type != DTYPE_NONE;
}

static inline int64_t tensor_count(const Tensor *tensor)
{
    return shape_count(tensor->shape);
}

static inline size_t tensor_bytes(const Tensor *tensor)
{
    return (size_t)tensor_count(tensor) * dtype_bytes(tensor->type);
}

static inline int64_t tensor_channels(const Tensor *tensor)
{
    return tensor->shape.dims[tensor->shape.rank - 1];
}

static inline int64_t tensor_rows(const Tensor *tensor)
{
    return tensor_count(tensor) / tensor_channels(tensor);
}

#endif
