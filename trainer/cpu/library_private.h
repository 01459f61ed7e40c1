/* What the files behind library.h share. */
#ifndef TRAINER_CPU_LIBRARY_PRIVATE_H
#define TRAINER_CPU_LIBRARY_PRIVATE_H

#include "trainer/cpu/library.h"
#include "trainer/cpu/onednn.h"

struct Library {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    dnnl_primitive_attr_t attributes;
    bool bf16;
    LibraryPlan *plans;
    LibraryProduct *products;
    struct Kept *kept;
};

/* A failure reads "oneDNN could not ACTION: REASON". */
Status library_check(dnnl_status_t status, const char *action);

bool library_is_reference(const_dnnl_primitive_desc_t description);

static inline dnnl_data_type_t library_type(DType type)
{
    return type == DTYPE_BF16 ? dnnl_bf16 : dnnl_f32;
}

void library_free_products(Library *library);

#endif
