/* Where the real models' buffers lie, and when their gradients are sent off. */
#include "tests/support/expect.h"

#include <stdlib.h>

#include "base/memory.h"
#include "tests/support/model_rig.h"

/* ---- The memory plan, checked by acting it out ---- */

static bool overlap(const Buffer *a, const Buffer *b)
{
    return a && b && a->region == REGION_ARENA && b->region == REGION_ARENA &&
           a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes;
}

/* The buffers whose memory holds what was last written to them. */
typedef struct {
    const Buffer *buffers[4096];
    size_t count;
    size_t arena_bytes;
} Intact;

static bool is_intact(const Intact *intact, const Buffer *buffer)
{
    for (size_t i = 0; i < intact->count; i++)
        if (intact->buffers[i] == buffer)
            return true;
    return buffer->region != REGION_ARENA;
}

static void overwrite(Intact *intact, const Buffer *buffer)
{
    if (buffer->region != REGION_ARENA)
        return;
    assert_true(buffer->offset + buffer->bytes <= intact->arena_bytes);
    for (size_t i = intact->count; i-- > 0;)
        if (overlap(intact->buffers[i], buffer))
            intact->buffers[i] = intact->buffers[--intact->count];
    intact->buffers[intact->count++] = buffer;
}

static void act_out_call(Intact *intact, const Instruction *call)
{
    for (int i = 0; i < CALL_MAX_OPERANDS; i++)
        assert_true(!instruction_reads(call, i) || is_intact(intact, call->operands[i].buffer));
    for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
        View y = call->operands[i];
        if (!instruction_writes(call, i))
            continue;
        for (int k = 0; k < CALL_MAX_OPERANDS; k++) {
            View x = call->operands[k];
            bool other_part = x.buffer == y.buffer && instruction_writes(call, k);
            assert_true(other_part || !overlap(x.buffer, y.buffer) ||
                        (call_may_overwrite(call->kind, i, k) && x.buffer->offset == y.buffer->offset &&
                         x.type == y.type && x.at.offset == y.at.offset && views_alike(x, y)));
        }
        overwrite(intact, y.buffer);
    }
}

/* A call on the second stream may take any time until the next join. */
static void assert_undisturbed(const Instruction *aside)
{
    for (const Instruction *call = aside->next; call && !call->joins; call = call->next)
        for (int i = 0; i < CALL_MAX_OPERANDS; i++)
            for (int k = 0; instruction_writes(call, i) && k < CALL_MAX_OPERANDS; k++)
                assert_false(overlap(call->operands[i].buffer, aside->operands[k].buffer));
}

/* Two batches, of which only the first is prepared for. */
static void act_out(Program *program)
{
    Intact *intact = memory_new(1, sizeof *intact);
    intact->arena_bytes = program->arena_bytes;
    EACH (program)
        if (call->aside)
            assert_undisturbed(call);
    for (int batch = 0; batch < 2; batch++) {
        overwrite(intact, program->inputs);
        EACH (program)
            if (batch == 0 || call->part != PROGRAM_PREPARE)
                act_out_call(intact, call);
        assert_true(is_intact(intact, program->inputs));
        for (int i = 0; i < program->output_count; i++)
            assert_true(is_intact(intact, program->outputs[i].view.buffer));
    }
    free(intact);
    program_destroy(program);
}

/* For a CPU, and then for a GPU on which every scheme wins. */
static void act_out_training(ModelRig *rig, int64_t samples)
{
    CompileOptions usual = rig->options;
    act_out(model_rig_compile(rig, ENTRY_TRAIN, samples));
    rig->options.fusions = FUSIONS_ALL | SCHEME_FOLD_BATCHES | SCHEME_SECOND_STREAM;
    rig->options.folds_from = 1;
    act_out(model_rig_compile(rig, ENTRY_TRAIN, samples));
    rig->options = usual;
}

static void no_value_is_overwritten_before_it_is_read(void **state)
{
    (void)state;
    for (size_t i = 0; model_at(i); i++) {
        ModelRig *rigs[] = {
            model_rig_open(model_at(i)->name, "data.size = 40", DTYPE_F32, 1),
            model_rig_open(model_at(i)->name, "run.task = 'multilabel'\nmodel.sync_bn = true", DTYPE_BF16, 3),
        };
        for (size_t r = 0; r < COUNT_OF(rigs); r++) {
            act_out_training(rigs[r], 5);
            act_out(model_rig_compile(rigs[r], ENTRY_INFER, 5));
            model_rig_close(rigs[r]);
        }
    }
    static const char *const others[][2] = {{"hourglass", "run.task = 'detect'"},
                                            {"fpn", "run.task = 'detect'"},
                                            {"fpn", "run.task = 'semantic'\nloss.dice_weight = 1"},
                                            {"csn50", "run.task = 'segment'"},
                                            {"hyperprior", "run.task = 'compress'"},
                                            {"pointnet2_unet", "run.task = 'contrast'"}};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        ModelRig *rig = model_rig_open(others[i][0], others[i][1], DTYPE_BF16, 2);
        act_out_training(rig, 2);
        model_rig_close(rig);
    }
}

/* The backward pass of ResNet-50 must read each convolution's output, 11.1 M numbers for an image, and its
 * input, which is 10.2 M more. */
static void the_arena_is_little_more_than_the_backward_pass_reads(void **state)
{
    (void)state;
    enum { SAMPLES = 256, NUMBERS = 21300000 };
    ModelRig *rig = model_rig_open("resnet50", "", DTYPE_BF16, 1);
    Program *program = model_rig_compile(rig, ENTRY_TRAIN, SAMPLES);
    assert_true((double)program->arena_bytes < 1.05 * SAMPLES * NUMBERS * sizeof(uint16_t));
    program_destroy(program);
    model_rig_close(rig);
}

/* ---- Buckets ---- */

static const Instruction *next_collective(const Instruction *call)
{
    while (call && !call_is_collective(call->kind))
        call = call->next;
    return call;
}

static void assert_buckets_are_left_alone(const Program *program)
{
    size_t unsent = sizeof(StepFigures) + variables_trained_bytes(program->variables);
    int overlapped = 0;
    EACH (program) {
        if (call->kind == CALL_ALL_REDUCE && call->params.collective.background) {
            const Buffer *bucket = call->operands[ALL_REDUCE_X].buffer;
            assert_int_equal(bucket->offset + bucket->bytes, unsent);
            unsent = bucket->offset;
            overlapped += call->next && !call_is_collective(call->next->kind);
            continue;
        }
        for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
            const Buffer *x = call->operands[i].buffer;
            assert_true(!x || x->region != REGION_STEP || x->offset + x->bytes <= unsent);
        }
    }
    assert_int_equal(unsent, sizeof(StepFigures) + first_bucket_bytes(program->variables));
    assert_true(overlapped >= 5);
}

static void ranks_with_different_batches_make_the_same_collectives(void **state)
{
    (void)state;
    ModelRig *rig = model_rig_open("resnet50", "run.task = 'multilabel'\nmodel.sync_bn = true", DTYPE_F32, 2);
    Program *one = model_rig_compile(rig, ENTRY_TRAIN, 1);
    Program *many = model_rig_compile(rig, ENTRY_TRAIN, 16);
    const Instruction *a = next_collective(one->first);
    const Instruction *b = next_collective(many->first);
    for (; a && b; a = next_collective(a->next), b = next_collective(b->next)) {
        assert_int_equal(a->kind, b->kind);
        assert_int_equal(shape_count(a->operands[0].shape), shape_count(b->operands[0].shape));
    }
    assert_true(!a && !b);
    assert_buckets_are_left_alone(many);
    program_destroy(one);
    program_destroy(many);
    model_rig_close(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_value_is_overwritten_before_it_is_read),
        cmocka_unit_test(the_arena_is_little_more_than_the_backward_pass_reads),
        cmocka_unit_test(ranks_with_different_batches_make_the_same_collectives),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
