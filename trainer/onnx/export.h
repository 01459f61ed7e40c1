/* A checkpoint as an ONNX file. It takes neither data nor a device. */
#ifndef TRAINER_ONNX_EXPORT_H
#define TRAINER_ONNX_EXPORT_H

#include "base/checkpoint.h"
#include "trainer/onnx/graph.h"
#include "trainer/task.h"

/* What a task's network hands to `output`. */
struct OnnxResult {
    Wire wire;
    Shape shape; /* with ONNX_SAMPLES for the size of the batch */
};

/* All of `trainer --onnx` (ipc/onnx.h). Returns the exit code. */
int onnx_main(int argc, char **argv);

/* Writes the task's ENTRY_INFER with the checkpoint's weights, whole or not at all. */
Status onnx_export(const Task *task, const TaskContext *context, const Checkpoint *checkpoint,
                   const char *path);

/* The `finish_onnx` of a task whose result is logits, of an image that is cropped to its centre. */
void onnx_finish_classifier(const TaskContext *context, OnnxGraph *graph, const OnnxResult *results);

#endif
