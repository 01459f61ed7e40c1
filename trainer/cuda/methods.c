/* The table of methods. */
#include "trainer/cuda/methods.h"

static bool takes_tf32(const Gpu *gpu, const Call *call)
{
    return gpu->backend.tf32 && call_precision(call) == DTYPE_F32;
}

static const Method expression[] = {
    {METHOD_PLAIN, .kernel = {gpu_expression_prepare, gpu_expression}},
    {"packs",
     {gpu_expression_packs_prepare, gpu_expression_packs},
     .takes = gpu_expression_packs_takes,
     .suits = gpu_expression_packs_suits},
    {"compiled",
     {gpu_compiled_expression_prepare, gpu_compiled_expression},
     .takes = gpu_compiled_expression_takes,
     .suits = gpu_compiled_expression_suits},
    {0},
};

/* Where there is no room for a trial, the first of cuDNN's that is offered is taken. */
static const Method convolution[MAX_METHODS + 1] = {
    {METHOD_PLAIN, .kernel = {gpu_direct_prepare, gpu_direct}},
    {"split_batch", .form = &(const ConvForm){.splits = true}, .engines = 10, .compiled = 2},
    {"cudnn", .form = &(const ConvForm){0}, .engines = 10, .compiled = 2},
    {"stem_4", .form = &(const ConvForm){.channels = 4}, .engines = 4},
    {"stem_8", .form = &(const ConvForm){.channels = 8}, .engines = 4},
    {"space_to_depth", .form = &(const ConvForm){.channels = 8, .folds = true}, .engines = 4},
    {"cudnn_tail",
     {gpu_cudnn_tail_prepare, gpu_cudnn_tail},
     .takes = gpu_cudnn_tail_takes,
     .finishes = true,
     .graph = conv_tail_graph,
     .engines = 6},
    {"depthwise_gather",
     {gpu_depthwise_gather_prepare, gpu_depthwise_gather},
     .takes = gpu_depthwise_gather_takes},
    {"depthwise_slide",
     {gpu_depthwise_slide_prepare, gpu_depthwise_slide},
     .takes = gpu_depthwise_slide_takes},
    {"depthwise_strips",
     {gpu_depthwise_strips_prepare, gpu_depthwise_strips},
     .takes = gpu_depthwise_strips_takes,
     .finishes = true},
    {"cublas", {NULL, gpu_conv_product}, .takes = gpu_conv_product_takes},
    {"patches", {gpu_patches_prepare, gpu_patches}, .takes = gpu_patches_takes},
    {"pointwise", {gpu_pointwise_prepare, gpu_pointwise}, .takes = gpu_pointwise_takes, .finishes = true},
};

static const Method matmul[] = {
    {METHOD_PLAIN, .kernel = {NULL, gpu_product}},
    {"tf32", {NULL, gpu_product_tf32}, .takes = takes_tf32},
    {"cublaslt", {gpu_epilogue_prepare, gpu_epilogue}, .takes = gpu_epilogue_takes},
    {0},
};

static const Method attention[] = {
    {METHOD_PLAIN, .kernel = {gpu_attention_prepare, gpu_attention}},
    {"tf32", {gpu_attention_prepare, gpu_attention_tf32}, .takes = takes_tf32},
    {"tiles", {gpu_tiled_attention_prepare, gpu_tiled_attention}, .takes = gpu_tiled_attention_takes},
    {"cudnn_fused",
     {gpu_fused_attention_prepare, gpu_fused_attention},
     .takes = gpu_fused_attention_takes,
     .graph = attention_graph,
     .engines = 2,
     .compiled = 3},
    {0},
};

static const Method layer_norm[] = {
    {METHOD_PLAIN, .kernel = {NULL, gpu_layer_norm}},
    {"registers", {NULL, gpu_held_layer_norm}, .takes = gpu_held_layer_norm_takes},
    {0},
};

static const Method layer_norm_backward[] = {
    {METHOD_PLAIN, .kernel = {gpu_layer_norm_backward_prepare, gpu_layer_norm_backward}},
    {"registers",
     {gpu_held_layer_norm_backward_prepare, gpu_held_layer_norm_backward},
     .takes = gpu_held_layer_norm_takes},
    {0},
};

static const Method norm_moments[] = {
    {METHOD_PLAIN, .kernel = {gpu_norm_moments_prepare, gpu_norm_moments}},
    {"one_launch", {gpu_norm_moments_prepare, gpu_norm_moments_at_once}, .takes = gpu_norm_at_once_takes},
    {0},
};

static const Method norm_backward_sums[] = {
    {METHOD_PLAIN, .kernel = {gpu_norm_backward_sums_prepare, gpu_norm_backward_sums}},
    {"one_launch",
     {gpu_norm_backward_sums_prepare, gpu_norm_backward_sums_at_once},
     .takes = gpu_norm_at_once_takes},
    {0},
};

static const Method fold_norm[] = {
    {METHOD_PLAIN, .kernel = {NULL, gpu_portable}},
    {"warps", .kernel = {NULL, gpu_fold_norm_by_warps}},
    {0},
};

static const Method max_pool[] = {
    {METHOD_PLAIN, .kernel = {NULL, gpu_max_pool}},
    {"halving", {NULL, gpu_halving_pool}, .takes = gpu_halving_pool_takes},
    {0},
};

static const Method max_pool_backward[] = {
    {METHOD_PLAIN, .kernel = {NULL, gpu_max_pool_backward}},
    {"halving", {NULL, gpu_halving_pool}, .takes = gpu_halving_pool_takes},
    {0},
};

static const Method softmax[] = {
    {METHOD_PLAIN, .kernel = {NULL, gpu_portable}},
    {"warps", .kernel = {NULL, gpu_warp_softmax}},
    {0},
};

static const Method sparse_conv[] = {
    {METHOD_PLAIN, .kernel = {NULL, gpu_sparse_conv}},
    {"pairs", {gpu_pairs_conv_prepare, gpu_pairs_conv}, .takes = gpu_pairs_takes},
    {0},
};

static const Method sparse_conv_weights[] = {
    {METHOD_PLAIN, .kernel = {gpu_sparse_conv_weights_prepare, gpu_sparse_conv_weights}},
    {"pairs", {gpu_pairs_weights_prepare, gpu_pairs_weights}, .takes = gpu_pairs_takes},
    {0},
};

static const Method scatter[] = {
    {METHOD_PLAIN, .kernel = {gpu_scatter_prepare, gpu_scatter}},
    {"inverse_index", {gpu_inverse_scatter_prepare, gpu_inverse_scatter}, .takes = gpu_inverse_scatter_takes},
    {0},
};

static const Method segment_max[] = {
    {METHOD_PLAIN, .kernel = {NULL, gpu_segment_max}},
    {"slices", .kernel = {gpu_sliced_max_prepare, gpu_sliced_max}},
    {0},
};

static const Method mask_loss[] = {
    {METHOD_PLAIN, .kernel = {gpu_mask_loss_prepare, gpu_mask_loss}},
    {"radix_select", .kernel = {gpu_radix_mask_loss_prepare, gpu_radix_mask_loss}},
    {0},
};

static const Method resize[] = {
    {METHOD_PLAIN, .kernel = {NULL, gpu_resize}},
    {"tables", .kernel = {gpu_tabled_resize_prepare, gpu_tabled_resize}},
    {0},
};

const Method *methods_of(CallKind kind)
{
    static const Method *const lists[CALL_COUNT] = {
        [CALL_EXPRESSION] = expression,
        [CALL_CONV] = convolution,
        [CALL_CONV_BACKWARD_DATA] = convolution,
        [CALL_CONV_BACKWARD_WEIGHTS] = convolution,
        [CALL_MATMUL] = matmul,
        [CALL_ATTENTION] = attention,
        [CALL_ATTENTION_BACKWARD] = attention,
        [CALL_LAYER_NORM] = layer_norm,
        [CALL_LAYER_NORM_BACKWARD] = layer_norm_backward,
        [CALL_NORM_MOMENTS] = norm_moments,
        [CALL_NORM_BACKWARD_SUMS] = norm_backward_sums,
        [CALL_FOLD_NORM] = fold_norm,
        [CALL_FOLD_NORM_BACKWARD] = fold_norm,
        [CALL_MAX_POOL] = max_pool,
        [CALL_MAX_POOL_BACKWARD] = max_pool_backward,
        [CALL_SOFTMAX] = softmax,
        [CALL_RESIZE] = resize,
        [CALL_RESIZE_BACKWARD] = resize,
        [CALL_MASK_LOSS] = mask_loss,
        [CALL_SPARSE_CONV] = sparse_conv,
        [CALL_SPARSE_CONV_WEIGHTS] = sparse_conv_weights,
        [CALL_SCATTER] = scatter,
        [CALL_SEGMENT_MAX] = segment_max,
    };
    return lists[kind];
}

const char *gpu_fast_method(CallKind kind, int index)
{
    return methods_of(kind) ? methods_of(kind)[1 + index].name : NULL;
}

const Kernel *method_kernel(const Method *method)
{
    static const Kernel cudnn = {gpu_cudnn_prepare, gpu_cudnn};
    return method->form ? &cudnn : &method->kernel;
}

void method_graph(const Method *method, const Call *call, OperationGraph *graph)
{
    if (method->graph) {
        method->graph(call, graph);
        return;
    }
    ConvProblem problem = conv_problem(call);
    problem = form_apply(method->form, &problem);
    conv_graph(&problem, graph);
}

bool method_takes(const Gpu *gpu, const Method *method, const Call *call)
{
    if (!method->form)
        return !method->takes || method->takes(gpu, call);
    ConvProblem problem = conv_problem(call);
    bool wants_all_bits = call->kind == CALL_CONV_BACKWARD_WEIGHTS && problem.type != DTYPE_F32 &&
                          tensor_present(&call->operands[CONV_BACKWARD_WEIGHTS_DBIAS]);
    return !wants_all_bits && form_takes(method->form, &problem);
}

static bool method_suits(const Gpu *gpu, const Method *method, const Call *call)
{
    if (!method->form || !method->form->splits)
        return !method->suits || method->suits(gpu, call);
    ConvProblem problem = conv_problem(call);
    return conv_problem_is_huge(&problem);
}

/* The question whether it takes the call comes last, as the answer may need a compiler. */
bool method_offered(const Gpu *gpu, const Method *method, const Call *call)
{
    return !gpu->backend.plain &&
           (methods_are_named() ? method_is_named(method->name) : method_suits(gpu, method, call)) &&
           method_takes(gpu, method, call);
}
