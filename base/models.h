/* The values of model.arch that are no task's own. For each, a file in trainer/models/ defines NAME_model. */
#ifndef BASE_MODELS_H
#define BASE_MODELS_H

#define FOR_MODELS(ROW)     \
    ROW(resnet18)           \
    ROW(resnet34)           \
    ROW(resnet50)           \
    ROW(resnet101)          \
    ROW(resnet152)          \
    ROW(resnext50_32x4d)    \
    ROW(wide_resnet50_2)    \
    ROW(mobilenet_v2)       \
    ROW(efficientnet_b0)    \
    ROW(mobilenet_v3_large) \
    ROW(convnext_tiny)      \
    ROW(convnext_small)     \
    ROW(vit_tiny)           \
    ROW(vit_small)          \
    ROW(vit_base)           \
    ROW(dinov2_small)       \
    ROW(dinov2_base)        \
    ROW(resnet_small)

#endif
