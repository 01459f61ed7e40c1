/* The calls that differ between oneDNN 2.x and 3.x. */
#include "trainer/cpu/onednn.h"

#include <stdlib.h>

#include "base/memory.h"

/* Neither version needs the forward description as a hint for the backward ones on a CPU, as the layouts of
 * x and y are given. */

#if DNNL_VERSION_MAJOR >= 3

OnednnLayout onednn_layout_new(int rank, const dnnl_dims_t dims, dnnl_data_type_t type, dnnl_format_tag_t tag)
{
    dnnl_memory_desc_t layout = NULL;
    return dnnl_memory_desc_create_with_tag(&layout, rank, dims, type, tag) == dnnl_success ? layout : NULL;
}

void onednn_layout_free(OnednnLayout layout)
{
    dnnl_memory_desc_destroy((dnnl_memory_desc_t)layout);
}

dnnl_primitive_desc_t onednn_describe(dnnl_engine_t engine, const_dnnl_primitive_attr_t attributes,
                                      const OnednnConvolution *conv)
{
    dnnl_primitive_desc_t description = NULL;
    dnnl_status_t status;
    if (conv->kind == CALL_CONV)
        status = dnnl_convolution_forward_primitive_desc_create(
            &description, engine, dnnl_forward_training, dnnl_convolution_direct, conv->x, conv->w, NULL,
            conv->y, conv->strides, NULL, conv->padding, conv->padding, attributes);
    else if (conv->kind == CALL_CONV_BACKWARD_DATA)
        status = dnnl_convolution_backward_data_primitive_desc_create(
            &description, engine, dnnl_convolution_direct, conv->x, conv->w, conv->y, conv->strides, NULL,
            conv->padding, conv->padding, NULL, attributes);
    else
        status = dnnl_convolution_backward_weights_primitive_desc_create(
            &description, engine, dnnl_convolution_direct, conv->x, conv->w, NULL, conv->y, conv->strides,
            NULL, conv->padding, conv->padding, NULL, attributes);
    return status == dnnl_success ? description : NULL;
}

dnnl_primitive_desc_t onednn_describe_product(dnnl_engine_t engine, const_dnnl_primitive_attr_t attributes,
                                              const OnednnLayout *layouts)
{
    dnnl_primitive_desc_t description = NULL;
    dnnl_status_t status =
        dnnl_matmul_primitive_desc_create(&description, engine, layouts[MATMUL_A], layouts[MATMUL_B],
                                          layouts[MATMUL_BIAS], layouts[MATMUL_Y], attributes);
    return status == dnnl_success ? description : NULL;
}

#else

OnednnLayout onednn_layout_new(int rank, const dnnl_dims_t dims, dnnl_data_type_t type, dnnl_format_tag_t tag)
{
    dnnl_memory_desc_t *layout = memory_new(1, sizeof *layout);
    if (dnnl_memory_desc_init_by_tag(layout, rank, dims, type, tag) == dnnl_success)
        return layout;
    free(layout);
    return NULL;
}

void onednn_layout_free(OnednnLayout layout)
{
    free((void *)layout);
}

dnnl_primitive_desc_t onednn_describe(dnnl_engine_t engine, const_dnnl_primitive_attr_t attributes,
                                      const OnednnConvolution *conv)
{
    dnnl_convolution_desc_t operation;
    dnnl_status_t status;
    if (conv->kind == CALL_CONV)
        status = dnnl_convolution_forward_desc_init(&operation, dnnl_forward_training,
                                                    dnnl_convolution_direct, conv->x, conv->w, NULL, conv->y,
                                                    conv->strides, conv->padding, conv->padding);
    else if (conv->kind == CALL_CONV_BACKWARD_DATA)
        status =
            dnnl_convolution_backward_data_desc_init(&operation, dnnl_convolution_direct, conv->x, conv->w,
                                                     conv->y, conv->strides, conv->padding, conv->padding);
    else
        status = dnnl_convolution_backward_weights_desc_init(&operation, dnnl_convolution_direct, conv->x,
                                                             conv->w, NULL, conv->y, conv->strides,
                                                             conv->padding, conv->padding);
    dnnl_primitive_desc_t description = NULL;
    if (status == dnnl_success)
        status = dnnl_primitive_desc_create(&description, &operation, attributes, engine, NULL);
    return status == dnnl_success ? description : NULL;
}

dnnl_primitive_desc_t onednn_describe_product(dnnl_engine_t engine, const_dnnl_primitive_attr_t attributes,
                                              const OnednnLayout *layouts)
{
    dnnl_matmul_desc_t operation;
    dnnl_primitive_desc_t description = NULL;
    dnnl_status_t status = dnnl_matmul_desc_init(&operation, layouts[MATMUL_A], layouts[MATMUL_B],
                                                 layouts[MATMUL_BIAS], layouts[MATMUL_Y]);
    if (status == dnnl_success)
        status = dnnl_primitive_desc_create(&description, &operation, attributes, engine, NULL);
    return status == dnnl_success ? description : NULL;
}

#endif
