/* Runs batches forward and brings their outputs to the host. */
#include "base/memory.h"
#include "trainer/learner/private.h"

Status learner_begin_inference(Learner *learner)
{
    learner->prepared = false;
    return plan_run(learner, &learner->plans[ROUTINE_SHARE_BUFFERS], PASS_FORWARD);
}

Status learner_infer(Learner *learner, const void *inputs, Inference *inference)
{
    inference->output_count = 0;
    if (inference->batch->samples == 0)
        return STATUS_OK;
    Plan *plan = NULL;
    TRY(plan_find(learner, ENTRY_INFER, 0, inference->batch, &plan));
    TRY(plan_load(learner, plan, inputs));
    if (!learner->prepared)
        TRY(plan_run(learner, plan, PASS_PREPARE));
    learner->prepared = true;
    TRY(plan_run(learner, plan, PASS_FORWARD));
    return learner_outputs(learner, inference);
}

Status learner_outputs(Learner *learner, Inference *inference)
{
    const Graph *graph = learner->latest->graph;
    size_t count = 0;
    for (int i = 0; i < graph->output_count; i++)
        count += (size_t)value_count(graph->outputs[i].value);
    learner->outputs = memory_grow(learner->outputs, &learner->output_capacity, count, sizeof(float));

    float *next = learner->outputs;
    inference->output_count = graph->output_count;
    for (int i = 0; i < graph->output_count; i++) {
        Tensor tensor = value_tensor(graph->outputs[i].value, learner->blocks);
        Transfer fetch = {LANE_COMPUTE, COPY_TO_HOST, next, tensor.data, tensor_bytes(&tensor)};
        TRY(DEVICE(learner, transfer, &fetch));
        inference->outputs[i].name = graph->outputs[i].name;
        inference->outputs[i].shape = tensor.shape;
        inference->outputs[i].data = next;
        next += tensor_count(&tensor);
    }
    TRY(DEVICE(learner, fence_place, learner->outputs_done, LANE_COMPUTE));
    return backend_await(learner->backend, learner->outputs_done);
}
