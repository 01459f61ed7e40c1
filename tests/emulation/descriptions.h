/* What lies behind a descriptor of the emulated cuDNN. */
#ifndef TESTS_EMULATION_DESCRIPTIONS_H
#define TESTS_EMULATION_DESCRIPTIONS_H

#include <cudnn.h>

#include "tests/emulation/emulation.h"

enum { MAX_ATTRIBUTES = 8, MAX_VALUES = 20 };

typedef struct {
    cudnnBackendAttributeName_t name;
    int64_t count;
    union {
        int64_t integers[MAX_VALUES];
        void *pointers[MAX_VALUES];
        float real;
        int enumerator;
        bool truth;
    };
} Attribute;

/* Descriptors point at each other and copy nothing, so a chain that is destroyed too early shows. */
typedef struct Description {
    cudnnBackendDescriptorType_t type;
    bool finalized;
    Attribute attributes[MAX_ATTRIBUTES];
    int count;
    const struct Description *graph; /* these two: of an engine, its configuration and its knob */
    int64_t engine;
} Description;

/* NULL if it has not been set. */
static inline const Attribute *optional_attribute(const Description *description,
                                                  cudnnBackendAttributeName_t name)
{
    for (int i = 0; i < description->count; i++)
        if (description->attributes[i].name == name)
            return &description->attributes[i];
    return NULL;
}

static inline const Attribute *attribute(const Description *description, cudnnBackendAttributeName_t name)
{
    const Attribute *found = optional_attribute(description, name);
    require(found, "a cuDNN descriptor lacks an attribute");
    return found;
}

static inline const Description *child(const Description *description, cudnnBackendAttributeName_t name)
{
    const Description *found = attribute(description, name)->pointers[0];
    require(found->finalized, "a cuDNN descriptor is used before it is finalized");
    return found;
}

static inline DType described_type(const Description *tensor)
{
    int type = attribute(tensor, CUDNN_ATTR_TENSOR_DATA_TYPE)->enumerator;
    require(type != CUDNN_DATA_BFLOAT16 || has_bf16(), "cuDNN has no bf16 on this card");
    return type == CUDNN_DATA_FLOAT ? DTYPE_F32 : type == CUDNN_DATA_BFLOAT16 ? DTYPE_BF16 : DTYPE_F16;
}

/* Where a variant pack has the tensor. */
static inline void *described_address(const Description *tensor, const Description *pack)
{
    const Attribute *ids = attribute(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    void *address = NULL;
    for (int i = 0; i < ids->count; i++)
        if (ids->integers[i] == attribute(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID)->integers[0])
            address = attribute(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)->pointers[i];
    require(address, "a tensor has no address");
    require((intptr_t)address % attribute(tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)->integers[0] == 0,
            "a tensor is less aligned than its descriptor says");
    return address;
}

#endif
