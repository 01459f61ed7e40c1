/* The calls that differ between oneDNN 2.x and 3.x. */
#ifndef TRAINER_CPU_ONEDNN_H
#define TRAINER_CPU_ONEDNN_H

#include <dnnl.h>

#include "trainer/calls/calls.h"

#if DNNL_VERSION_MAJOR >= 3
typedef const_dnnl_memory_desc_t OnednnLayout;
#else
typedef const dnnl_memory_desc_t *OnednnLayout;
#endif

/* NULL on failure. */
OnednnLayout onednn_layout_new(int rank, const dnnl_dims_t dims, dnnl_data_type_t type,
                               dnnl_format_tag_t tag);
void onednn_layout_free(OnednnLayout layout);

typedef struct {
    CallKind kind;
    OnednnLayout x;
    OnednnLayout w;
    OnednnLayout y;
    dnnl_dims_t strides;
    dnnl_dims_t padding;
} OnednnConvolution;

/* NULL if oneDNN has no implementation. */
dnnl_primitive_desc_t onednn_describe(dnnl_engine_t engine, const_dnnl_primitive_attr_t attributes,
                                      const OnednnConvolution *conv);

/* The same for a matrix product. `layouts` are by the operands of CALL_MATMUL, and the bias's may be NULL. */
dnnl_primitive_desc_t onednn_describe_product(dnnl_engine_t engine, const_dnnl_primitive_attr_t attributes,
                                              const OnednnLayout *layouts);

#endif
