/* Expressions by a kernel that is written and compiled for each. Sizes, strides and constants are left out of
 * its source, so one kernel serves all the layers of a kind. */
#include "trainer/cuda/expression.cuh"

extern "C" {
#include "trainer/cuda/compiler.h"
}

namespace
{

/* A lane's accesses are then at most 16 bytes, and adjoin those of its neighbours. */
int pack_width(const Call *call)
{
    const ExpressionParams *params = &call->params.expression;
    for (int port = 0; port < PORTS; port++)
        if (call->operands[port].type == DTYPE_F32 &&
            expression_reach(params, port) == shape_count(params->space))
            return expression_pack_width(call, 4);
    return expression_pack_width(call, 8);
}

/* Whether all that it stores is rounded to 16 bits, beside which the errors of fast functions vanish. */
bool may_be_rough(const Call *call)
{
    for (int output = EXPRESSION_OUTPUT; output < EXPRESSION_SUM; output++)
        if (call->operands[output].type == DTYPE_F32)
            return false;
    return tensor_present(&call->operands[EXPRESSION_OUTPUT]);
}

void write_step(Text *source, const Program &program, int index)
{
    const ExpressionStep &step = program.steps[index];
    text_add(source, "        slots[%d] = ", program.step_slots[index]);
    if (step.element == STEP_CONSTANT) {
        text_add(source, "repeat<W>(program.steps[%d].constant);\n", index);
        return;
    }
    text_add(source, "known_step<%d, %d, W>({", step.element, step.formula);
    for (uint8_t argument : step.arguments)
        argument == NO_TERM ? text_add(source, "{}, ") : text_add(source, "slots[%d], ", argument);
    text_add(source, "});\n");
}

const Compiled *kernel_of(const Gpu *gpu, const Call *call, const Program &program)
{
    Text source = {};
    text_add(
        &source,
        "#include \"trainer/cuda/expression_compiled.cuh\"\n"
        "extern \"C\" __global__ void __launch_bounds__(THREADS) " COMPILED_KERNEL "(\n"
        "    const __grid_constant__ Program program, const __grid_constant__ Deal deal, float *partials)\n"
        "{\n"
        "    constexpr int W = %d;\n"
        "    const Port ports[] = {\n",
        pack_width(call));
    for (int i = 0; i < PORTS; i++) {
        const Port &port = program.ports[i];
        text_add(&source, "        known_port(program.ports[%d], %d, %d, %d),\n", i, port.type, port.packed,
                 port.slot);
    }
    text_add(&source,
             "    };\n"
             "    run_compiled<W, %d, %d>(program, ports, deal, partials, [&](Floats<W> *slots) {\n",
             program.rank, program.sum_slot);
    for (int i = 0; i < program.step_count; i++)
        write_step(&source, program, i);
    text_add(&source, "    });\n}\n");
    const Compiled *kernel = compiler_find(const_cast<Gpu *>(gpu), source.data, may_be_rough(call));
    text_free(&source);
    return kernel;
}

} // namespace

/* The limit keeps the self-test from compiling hundreds. */
bool gpu_compiled_expression_takes(const Gpu *gpu, const Call *call)
{
    return shape_count(call->params.expression.space) >= 1 << 15 && gpu_expression_packs_takes(gpu, call) &&
           kernel_of(gpu, call, expression_program(call, pack_width(call)));
}

/* With fewer points, thousands of steps would not win back the time that compiling takes. */
bool gpu_compiled_expression_suits(const Gpu *, const Call *call)
{
    return shape_count(call->params.expression.space) >= 1 << 20;
}

Status gpu_compiled_expression_prepare(Backend *, Job *job)
{
    job->scratch_bytes = expression_partial_bytes(&job->call, pack_width(&job->call));
    return STATUS_OK;
}

Status gpu_compiled_expression(Backend *backend, const Job *job)
{
    const Call *call = &job->call;
    Program program = expression_program(call, pack_width(call));
    Deal deal = expression_deal(call, pack_width(call));
    Grid grid = grid_of(deal);
    void *partials = job->scratch;
    void *arguments[] = {&program, &deal, &partials};
    TRY(compiled_launch(gpu_of(backend), kernel_of(gpu_of(backend), call, program), grid.blocks, grid.threads,
                        arguments));
    return expression_close_sum(backend, job, deal);
}
