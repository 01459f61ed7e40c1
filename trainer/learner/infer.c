/* Runs batches forward and brings their outputs to the host. */
#include "base/memory.h"
#include "trainer/learner/private.h"

Status learner_begin_inference(Learner *learner)
{
    const CustomInference *custom_inference = &learner->source.task->custom_inference;
    learner->prepared = false;
    TRY(plan_run(learner, &learner->plans[ROUTINE_SHARE_BUFFERS], PROGRAM_FORWARD));
    if (learner->custom_inference)
        custom_inference->close(learner->custom_inference);
    learner->custom_inference = NULL;
    return custom_inference->open
               ? custom_inference->open(&learner->source.context, learner, &learner->custom_inference)
               : STATUS_OK;
}

static Status run_forward(Learner *learner, Entry entry, CopyDirection from, const void *inputs,
                          Inference *inference)
{
    Plan *plan = NULL;
    TRY(plan_find(learner, entry, 0, inference->batch, &plan));
    TRY(plan_load(learner, plan, from, inputs));
    if (!learner->prepared)
        TRY(plan_run(learner, plan, PROGRAM_PREPARE));
    learner->prepared = true;
    TRY(plan_run(learner, plan, PROGRAM_FORWARD));
    return learner_outputs(learner, inference);
}

Status learner_infer(Learner *learner, const void *inputs, Inference *inference)
{
    inference->output_count = 0;
    inference->findings = NULL;
    if (inference->batch->samples == 0)
        return STATUS_OK;
    if (learner->custom_inference)
        return learner->source.task->custom_inference.infer(learner->custom_inference, inference);
    return run_forward(learner, ENTRY_INFER, COPY_ON_DEVICE, inputs, inference);
}

Status learner_run(Learner *learner, Entry entry, Inference *inference)
{
    return run_forward(learner, entry, COPY_TO_DEVICE, inference->payload, inference);
}

Status learner_outputs(Learner *learner, Inference *inference)
{
    const Program *program = learner->latest->program;
    size_t count = 0;
    for (int i = 0; i < program->output_count; i++)
        count += (size_t)shape_count(program->outputs[i].view.shape);
    learner->outputs = memory_grow(learner->outputs, &learner->output_capacity, count, sizeof(float));

    float *next = learner->outputs;
    inference->output_count = program->output_count;
    for (int i = 0; i < program->output_count; i++) {
        Tensor tensor = view_tensor(program->outputs[i].view, learner->blocks);
        Transfer fetch = {STREAM_COMPUTE, COPY_TO_HOST, next, tensor.data, tensor_bytes(&tensor)};
        TRY(DEVICE(learner, transfer, &fetch));
        inference->outputs[i].name = program->outputs[i].name;
        inference->outputs[i].shape = tensor.shape;
        inference->outputs[i].data = next;
        next += tensor_count(&tensor);
    }
    TRY(DEVICE(learner, event_record, learner->outputs_done, STREAM_COMPUTE));
    return backend_await(learner->backend, learner->outputs_done);
}
