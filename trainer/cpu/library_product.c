/* Matrix products in bf16 by oneDNN, which reads all operands as they lie. */
#include <stdlib.h>

#include "base/memory.h"
#include "trainer/cpu/library_private.h"

/* After the call's own operands. */
enum { SCRATCHPAD = MATMUL_Y + 1, MEMORIES };

typedef struct {
    MatmulSizes sizes;
    bool transpose_a;
    bool transpose_b;
    bool biased;
    DType y_type;
} Request;

struct LibraryProduct {
    LibraryProduct *next;
    Request request;
    dnnl_stream_t stream;
    dnnl_primitive_t primitive;
    dnnl_memory_t memories[MEMORIES];
    size_t scratchpad_bytes;
};

static void product_free(LibraryProduct *product)
{
    for (int i = 0; i < MEMORIES; i++)
        dnnl_memory_destroy(product->memories[i]);
    dnnl_primitive_destroy(product->primitive);
    free(product);
}

void library_free_products(Library *library)
{
    while (library->products) {
        LibraryProduct *product = library->products;
        library->products = product->next;
        product_free(product);
    }
}

static OnednnLayout layout_of(int64_t count, int64_t rows, int64_t columns, DType type, bool transposed)
{
    return onednn_layout_new(3, (dnnl_dims_t){count, rows, columns}, library_type(type),
                             transposed ? dnnl_acb : dnnl_abc);
}

static bool make_primitive(const Library *library, LibraryProduct *product, OnednnLayout layouts[MEMORIES])
{
    dnnl_primitive_desc_t description =
        onednn_describe_product(library->engine, library->attributes, layouts);
    if (!description)
        return false;
    layouts[SCRATCHPAD] = dnnl_primitive_desc_query_md(description, dnnl_query_scratchpad_md, 0);
    product->scratchpad_bytes = dnnl_memory_desc_get_size(layouts[SCRATCHPAD]);
    bool made = !library_is_reference(description) &&
                dnnl_primitive_create(&product->primitive, description) == dnnl_success;
    for (int i = 0; made && i < MEMORIES; i++)
        made = !layouts[i] || dnnl_memory_create(&product->memories[i], layouts[i], library->engine,
                                                 DNNL_MEMORY_NONE) == dnnl_success;
    dnnl_primitive_desc_destroy(description);
    return made;
}

static bool build(const Library *library, LibraryProduct *product)
{
    const Request *request = &product->request;
    MatmulSizes sizes = request->sizes;
    OnednnLayout layouts[MEMORIES] = {
        [MATMUL_A] = layout_of(sizes.count, sizes.m, sizes.k, DTYPE_BF16, request->transpose_a),
        [MATMUL_B] = layout_of(sizes.count, sizes.k, sizes.n, DTYPE_BF16, request->transpose_b),
        [MATMUL_BIAS] = request->biased ? layout_of(1, 1, sizes.n, DTYPE_F32, false) : NULL,
        [MATMUL_Y] = layout_of(sizes.count, sizes.m, sizes.n, request->y_type, false),
    };
    bool made = layouts[MATMUL_A] && layouts[MATMUL_B] && layouts[MATMUL_Y] &&
                (layouts[MATMUL_BIAS] || !request->biased) && make_primitive(library, product, layouts);
    for (int i = 0; i < SCRATCHPAD; i++)
        onednn_layout_free(layouts[i]);
    return made;
}

static bool requests_equal(const Request *a, const Request *b)
{
    return memcmp(&a->sizes, &b->sizes, sizeof a->sizes) == 0 && a->transpose_a == b->transpose_a &&
           a->transpose_b == b->transpose_b && a->biased == b->biased && a->y_type == b->y_type;
}

LibraryProduct *library_plan_product(Library *library, const Call *call)
{
    const Tensor *operands = call->operands;
    if (!library->bf16 || operands[MATMUL_A].type != DTYPE_BF16)
        return NULL;
    Request request = {matmul_sizes_of(operands), call->params.matmul.transpose_a,
                       call->params.matmul.transpose_b, tensor_present(&operands[MATMUL_BIAS]),
                       operands[MATMUL_Y].type};
    for (LibraryProduct *product = library->products; product; product = product->next)
        if (requests_equal(&product->request, &request))
            return product;
    LibraryProduct *product = memory_new(1, sizeof *product);
    *product = (LibraryProduct){library->products, request, .stream = library->stream};
    if (!build(library, product)) {
        product_free(product);
        return NULL;
    }
    return library->products = product;
}

size_t library_product_scratch_bytes(const LibraryProduct *product)
{
    return product->scratchpad_bytes;
}

Status library_run_product(const LibraryProduct *product, const Call *call, void *scratch)
{
    static const int names[MEMORIES] = {[MATMUL_A] = DNNL_ARG_SRC,
                                        [MATMUL_B] = DNNL_ARG_WEIGHTS,
                                        [MATMUL_BIAS] = DNNL_ARG_BIAS,
                                        [MATMUL_Y] = DNNL_ARG_DST,
                                        [SCRATCHPAD] = DNNL_ARG_SCRATCHPAD};
    dnnl_exec_arg_t arguments[MEMORIES];
    int count = 0;
    for (int i = 0; i < MEMORIES; i++) {
        void *data = i < SCRATCHPAD ? call->operands[i].data : product->scratchpad_bytes ? scratch : NULL;
        if (!data)
            continue;
        TRY(library_check(dnnl_memory_set_data_handle(product->memories[i], data), "take a tensor"));
        arguments[count++] = (dnnl_exec_arg_t){names[i], product->memories[i]};
    }
    TRY(library_check(dnnl_primitive_execute(product->primitive, product->stream, count, arguments),
                      "multiply matrices"));
    return library_check(dnnl_stream_wait(product->stream), "multiply matrices");
}
