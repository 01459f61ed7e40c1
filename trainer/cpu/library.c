/* Convolutions and matrix products by oneDNN.
 *
 * x and y stay channels-last. The weights take whatever layout and type the chosen kernel likes, in scratch
 * memory, and a reorder stands between them and the fp32 master weights or their gradient. */
#include "trainer/cpu/library.h"

#include <dnnl_debug.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "trainer/cpu/library_private.h"

typedef struct Kept {
    struct Kept *next;
    size_t bytes;
    max_align_t plan[];
} Kept;

/* MEMORY_W is the weights as the kernel takes them, and MEMORY_MASTER as the call has them. */
enum { MEMORY_X, MEMORY_W, MEMORY_Y, MEMORY_SCRATCHPAD, MEMORY_MASTER, MEMORY_COUNT };

struct LibraryPlan {
    LibraryPlan *next;
    Convolution conv;
    DType x_type;
    DType y_type;
    dnnl_stream_t stream;
    dnnl_primitive_t convolution;
    dnnl_primitive_t reorder; /* NULL if the master weights serve as they are */
    dnnl_memory_t memories[MEMORY_COUNT];
    size_t weights_bytes;
    size_t scratchpad_bytes;
};

/* How each direction names x, w and y. */
static const struct {
    int arguments[MEMORY_SCRATCHPAD];
    dnnl_query_t weights;
} directions[CALL_COUNT] = {
    [CALL_CONV] = {{DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST}, dnnl_query_weights_md},
    [CALL_CONV_BACKWARD_DATA] = {{DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST},
                                 dnnl_query_weights_md},
    [CALL_CONV_BACKWARD_WEIGHTS] = {{DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST},
                                    dnnl_query_diff_weights_md},
};

Status library_check(dnnl_status_t status, const char *action)
{
    if (status == dnnl_success)
        return STATUS_OK;
    return FAIL(STATUS_FAILED, "oneDNN could not %s: %s", action, dnnl_status2str(status));
}

static Status start(Library *library)
{
    TRY(library_check(dnnl_engine_create(&library->engine, dnnl_cpu, 0), "start"));
    TRY(library_check(dnnl_stream_create(&library->stream, library->engine, dnnl_stream_default_flags),
                      "start"));
    TRY(library_check(dnnl_primitive_attr_create(&library->attributes), "start"));
    return library_check(
        dnnl_primitive_attr_set_scratchpad_mode(library->attributes, dnnl_scratchpad_mode_user), "start");
}

Status library_open(bool bf16, Library **library)
{
    *library = memory_new(1, sizeof **library);
    (*library)->bf16 = bf16;
    Status status = start(*library);
    if (status != STATUS_OK) {
        library_close(*library);
        *library = NULL;
    }
    return status;
}

static void plan_free(LibraryPlan *plan)
{
    for (int i = 0; i < MEMORY_COUNT; i++)
        dnnl_memory_destroy(plan->memories[i]);
    dnnl_primitive_destroy(plan->convolution);
    dnnl_primitive_destroy(plan->reorder);
    free(plan);
}

void library_close(Library *library)
{
    while (library->plans) {
        LibraryPlan *plan = library->plans;
        library->plans = plan->next;
        plan_free(plan);
    }
    library_free_products(library);
    while (library->kept) {
        Kept *kept = library->kept;
        library->kept = kept->next;
        free(kept);
    }
    dnnl_primitive_attr_destroy(library->attributes);
    dnnl_stream_destroy(library->stream);
    dnnl_engine_destroy(library->engine);
    free(library);
}

void *library_keep(Library *library, const void *plan, size_t bytes)
{
    for (Kept *kept = library->kept; kept; kept = kept->next)
        if (kept->bytes == bytes && memcmp(kept->plan, plan, bytes) == 0)
            return kept->plan;
    Kept *kept = memory_new(1, sizeof *kept + bytes);
    *kept = (Kept){library->kept, bytes};
    library->kept = kept;
    return memcpy(kept->plan, plan, bytes);
}

void library_version(char *text, size_t size)
{
    const dnnl_version_t *version = dnnl_version();
    snprintf(text, size, "oneDNN %d.%d.%d", version->major, version->minor, version->patch);
}

bool library_has_amx(void)
{
    return (dnnl_get_effective_cpu_isa() & dnnl_cpu_isa_avx512_core_amx) == dnnl_cpu_isa_avx512_core_amx;
}

/* ---- Planning ---- */

/* oneDNN has more kernels for two axes than for three. */
static int first_axis(const Convolution *conv)
{
    return convolution_is_flat(conv) ? AXIS_HEIGHT : AXIS_DEPTH;
}

/* Appends the spatial axes in use to the `rank` that `dims` has, and returns the new rank. */
static int append_axes(const Convolution *conv, const int values[SPATIAL_AXES], dnnl_dims_t dims, int rank)
{
    for (int axis = first_axis(conv); axis < SPATIAL_AXES; axis++)
        dims[rank++] = values[axis];
    return rank;
}

static OnednnLayout volume_layout(const Convolution *conv, const Volume *volume, DType type)
{
    dnnl_dims_t dims = {volume->samples, volume->channels};
    int rank = append_axes(conv, volume->size, dims, 2);
    return onednn_layout_new(rank, dims, library_type(type),
                             first_axis(conv) == AXIS_DEPTH ? dnnl_ndhwc : dnnl_nhwc);
}

static OnednnLayout weights_layout(const Convolution *conv, DType type, bool master)
{
    static const dnnl_format_tag_t master_tags[2][2] = {{dnnl_odhwi, dnnl_ohwi}, {dnnl_abdefc, dnnl_abdec}};
    bool grouped = conv->groups > 1;
    dnnl_dims_t dims = {conv->groups};
    int rank = grouped ? 1 : 0;
    dims[rank++] = conv->y.channels / conv->groups;
    dims[rank++] = conv->x.channels / conv->groups;
    rank = append_axes(conv, conv->window.kernel, dims, rank);
    return onednn_layout_new(rank, dims, library_type(type),
                             master ? master_tags[grouped][first_axis(conv)] : dnnl_format_tag_any);
}

bool library_is_reference(const_dnnl_primitive_desc_t description)
{
    const char *name = "ref";
    dnnl_primitive_desc_query(description, dnnl_query_impl_info_str, 0, (void *)&name);
    return text_after(name, "ref") != NULL;
}

static bool plan_reorder(const Library *library, LibraryPlan *plan, OnednnLayout master, OnednnLayout chosen)
{
    if (dnnl_memory_desc_equal(master, chosen))
        return true;
    bool outward = plan->conv.kind == CALL_CONV_BACKWARD_WEIGHTS;
    dnnl_primitive_desc_t description = NULL;
    bool made = dnnl_reorder_primitive_desc_create(&description, outward ? chosen : master, library->engine,
                                                   outward ? master : chosen, library->engine,
                                                   NULL) == dnnl_success &&
                dnnl_primitive_create(&plan->reorder, description) == dnnl_success;
    dnnl_primitive_desc_destroy(description);
    plan->weights_bytes = round_up(dnnl_memory_desc_get_size(chosen), TENSOR_ALIGNMENT);
    return made;
}

static bool plan_primitives(const Library *library, LibraryPlan *plan, const OnednnConvolution *request,
                            OnednnLayout master)
{
    dnnl_primitive_desc_t description = onednn_describe(library->engine, library->attributes, request);
    if (!description)
        return false;
    const OnednnLayout layouts[MEMORY_COUNT] = {
        [MEMORY_X] = request->x,
        [MEMORY_W] = dnnl_primitive_desc_query_md(description, directions[request->kind].weights, 0),
        [MEMORY_Y] = request->y,
        [MEMORY_SCRATCHPAD] = dnnl_primitive_desc_query_md(description, dnnl_query_scratchpad_md, 0),
        [MEMORY_MASTER] = master,
    };
    bool made = !library_is_reference(description) &&
                dnnl_primitive_create(&plan->convolution, description) == dnnl_success &&
                plan_reorder(library, plan, master, layouts[MEMORY_W]);
    for (int i = 0; made && i < MEMORY_COUNT; i++)
        made = dnnl_memory_create(&plan->memories[i], layouts[i], library->engine, DNNL_MEMORY_NONE) ==
               dnnl_success;
    plan->scratchpad_bytes = dnnl_memory_desc_get_size(layouts[MEMORY_SCRATCHPAD]);
    dnnl_primitive_desc_destroy(description);
    return made;
}

static bool plan_build(const Library *library, LibraryPlan *plan)
{
    const Convolution *conv = &plan->conv;
    DType weights_type = conv->kind == CALL_CONV_BACKWARD_WEIGHTS ? DTYPE_F32
                         : conv->kind == CALL_CONV                ? plan->x_type
                                                                  : plan->y_type;
    OnednnConvolution request = {.kind = conv->kind,
                                 .x = volume_layout(conv, &conv->x, plan->x_type),
                                 .w = weights_layout(conv, weights_type, false),
                                 .y = volume_layout(conv, &conv->y, plan->y_type)};
    append_axes(conv, conv->window.stride, request.strides, 0);
    append_axes(conv, conv->window.padding, request.padding, 0);
    OnednnLayout master = weights_layout(conv, DTYPE_F32, true);
    bool made =
        request.x && request.w && request.y && master && plan_primitives(library, plan, &request, master);
    onednn_layout_free(request.x);
    onednn_layout_free(request.w);
    onednn_layout_free(request.y);
    onednn_layout_free(master);
    return made;
}

/* Where oneDNN 2.6 goes wrong. tests/unit/trainer/cpu_random_convolutions.c looks for more. */
static bool is_faulty(const Convolution *conv, DType type)
{
    enum { CHANNEL_BLOCK = 16 };
    bool one_tap = convolution_taps(conv) == 1;
    const int *stride = conv->window.stride;
    bool skips = stride[AXIS_DEPTH] > 1 || stride[AXIS_HEIGHT] > 1 || stride[AXIS_WIDTH] > 1;
    /* The sums are wrong if the last pair of channels is not whole. */
    if (conv->kind == CALL_CONV_BACKWARD_DATA)
        return type == DTYPE_BF16 && one_tap && conv->y.channels % 2 != 0;
    if (conv->kind != CALL_CONV_BACKWARD_WEIGHTS)
        return false;
    /* It gathers whole blocks of channels, past the end of its scratchpad. */
    if (one_tap && skips && conv->groups == 1 && conv->x.channels < CHANNEL_BLOCK)
        return true;
    /* It strays from its memory if the depth is padded by more than its stride. */
    if (conv->window.padding[AXIS_DEPTH] > stride[AXIS_DEPTH])
        return true;
    /* Over three axes NaN has been seen, and on rows shorter than the stride it reads what it never wrote. */
    return type == DTYPE_BF16 &&
           (first_axis(conv) == AXIS_DEPTH || conv->x.size[AXIS_WIDTH] < stride[AXIS_WIDTH]);
}

static bool takes_type(const Library *library, const Convolution *conv, DType type)
{
    return (type == DTYPE_F32 || (type == DTYPE_BF16 && library->bf16)) && !is_faulty(conv, type);
}

LibraryPlan *library_plan(Library *library, const Convolution *conv, DType x_type, DType y_type)
{
    if (!takes_type(library, conv, x_type) || !takes_type(library, conv, y_type))
        return NULL;
    for (LibraryPlan *plan = library->plans; plan; plan = plan->next)
        if (memcmp(&plan->conv, conv, sizeof *conv) == 0 && plan->x_type == x_type && plan->y_type == y_type)
            return plan;
    LibraryPlan *plan = memory_new(1, sizeof *plan);
    *plan = (LibraryPlan){
        .next = library->plans, .conv = *conv, .x_type = x_type, .y_type = y_type, .stream = library->stream};
    if (!plan_build(library, plan)) {
        plan_free(plan);
        return NULL;
    }
    library->plans = plan;
    return plan;
}

size_t library_scratch_bytes(const LibraryPlan *plan)
{
    return plan->weights_bytes + plan->scratchpad_bytes;
}

bool library_wants_fp32(const LibraryPlan *plan)
{
    return plan->x_type == DTYPE_F32 && plan->y_type == DTYPE_F32;
}

/* ---- Running ---- */

static Status reorder(const LibraryPlan *plan, int from, int to)
{
    if (!plan->reorder)
        return STATUS_OK;
    const dnnl_exec_arg_t arguments[] = {{DNNL_ARG_FROM, plan->memories[from]},
                                         {DNNL_ARG_TO, plan->memories[to]}};
    return library_check(dnnl_primitive_execute(plan->reorder, plan->stream, COUNT_OF(arguments), arguments),
                         "reorder weights");
}

Status library_convolve(const LibraryPlan *plan, const ConvolutionData *data)
{
    void *const addresses[MEMORY_COUNT] = {
        [MEMORY_X] = data->x,
        [MEMORY_W] = plan->reorder ? data->scratch : data->w,
        [MEMORY_Y] = data->y,
        [MEMORY_SCRATCHPAD] = plan->scratchpad_bytes ? (char *)data->scratch + plan->weights_bytes : NULL,
        [MEMORY_MASTER] = data->w,
    };
    for (int i = 0; i < MEMORY_COUNT; i++)
        TRY(library_check(dnnl_memory_set_data_handle(plan->memories[i], addresses[i]), "take a tensor"));
    dnnl_exec_arg_t arguments[MEMORY_SCRATCHPAD + 1];
    for (int i = 0; i < MEMORY_SCRATCHPAD; i++)
        arguments[i] = (dnnl_exec_arg_t){directions[plan->conv.kind].arguments[i], plan->memories[i]};
    arguments[MEMORY_SCRATCHPAD] = (dnnl_exec_arg_t){DNNL_ARG_SCRATCHPAD, plan->memories[MEMORY_SCRATCHPAD]};

    bool writes_weights = plan->conv.kind == CALL_CONV_BACKWARD_WEIGHTS;
    if (!writes_weights)
        TRY(reorder(plan, MEMORY_MASTER, MEMORY_W));
    TRY(library_check(dnnl_primitive_execute(plan->convolution, plan->stream, COUNT_OF(arguments), arguments),
                      "convolve"));
    if (writes_weights)
        TRY(reorder(plan, MEMORY_W, MEMORY_MASTER));
    return library_check(dnnl_stream_wait(plan->stream), "convolve");
}

Status library_multiply(const MatrixProduct *product)
{
    MatmulParams params = product->params;
    return library_check(dnnl_sgemm(params.transpose_a ? 'T' : 'N', params.transpose_b ? 'T' : 'N',
                                    product->m, product->n, product->k, 1, product->a,
                                    params.transpose_a ? product->m : product->k, product->b,
                                    params.transpose_b ? product->k : product->n, params.accumulate ? 1 : 0,
                                    product->y, product->n),
                         "multiply matrices");
}
