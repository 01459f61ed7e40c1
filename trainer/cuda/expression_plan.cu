/* The deal and the program of an expression, and the end of its sum. */
#include "trainer/cuda/expression.cuh"

namespace
{

/* Enough to fill any card. It is a constant so that the order of a sum is the same on all. */
constexpr int64_t BLOCKS = 1024;
constexpr int64_t LEAST_TURNS = 4;

/* The least power of two that reaches `count`, or else `limit`. */
unsigned covering(int64_t count, unsigned limit)
{
    unsigned power = 1;
    while (power < count && power < limit)
        power *= 2;
    return power;
}

Port port_of(const Call *call, int operand, int slot, int width)
{
    const Tensor *tensor = &call->operands[operand];
    const Indexer *indexer = &call->params.expression.indexers[operand];
    int last = call->params.expression.space.rank - 1;
    int64_t hop = width > 1 ? indexer->strides[last] : 1;
    bool packed = hop == 1 && indexer->offset % width == 0 && tensor->type != DTYPE_U8;
    for (int axis = 0; axis < last; axis++)
        packed = packed && indexer->strides[axis] % width == 0;
    return {tensor->data, tensor->type, static_cast<uint32_t>(indexer->offset), static_cast<uint32_t>(hop),
            packed,       slot};
}

void add_steps(const ExpressionParams *params, const TermLives &lives, Program *program)
{
    for (int i = 0; i < params->step_count; i++) {
        if (lives.last_readers[EXPRESSION_INPUTS + i] == NEVER_READ)
            continue;
        ExpressionStep step = params->steps[i];
        for (uint8_t &argument : step.arguments)
            argument = argument == NO_TERM || step.element == STEP_CONSTANT ? uint8_t{NO_TERM}
                                                                            : lives.slots[argument];
        program->steps[program->step_count] = step;
        program->step_slots[program->step_count++] = lives.slots[EXPRESSION_INPUTS + i];
    }
}

/* A Finish for merge_slices. */
struct CloseSum {
    Call call;

    DEVICE void operator()(int64_t place, float total) const
    {
        expression_close(&call, place, total);
    }
};

} // namespace

int expression_pack_width(const Call *call, int most)
{
    const Shape *space = &call->params.expression.space;
    int64_t row = space->rank > 0 ? space->dims[space->rank - 1] : 1;
    for (int width = most; width >= 4; width /= 2)
        if (row % width == 0)
            return width;
    return 1;
}

Deal expression_deal(const Call *call, int width)
{
    int rank = call->params.expression.space.rank;
    bool adjoin = rank > 0 && expression_closes(call, rank - 1);
    ExpressionPoint extent = expression_extent(call);
    (adjoin ? extent.addend : extent.place) /= width;
    unsigned addends = adjoin ? covering(extent.addend / LEAST_TURNS, THREADS)
                              : covering(extent.addend, THREADS / covering(extent.place, LANES));
    unsigned places = THREADS / addends;
    int64_t room = BLOCKS / std::max<int64_t>(divide_up(extent.place, places), 1);
    int64_t slices = std::max<int64_t>(std::min(room, extent.addend / (addends * LEAST_TURNS)), 1);
    return {extent.place, extent.addend, adjoin, places, addends, static_cast<unsigned>(slices)};
}

Grid grid_of(const Deal &deal)
{
    return {dim3(static_cast<unsigned>(divide_up(deal.all_places, deal.places)), deal.slices),
            deal.addends_adjoin ? dim3(deal.addends, deal.places) : dim3(deal.places, deal.addends)};
}

Program expression_program(const Call *call, int width)
{
    const ExpressionParams *params = &call->params.expression;
    TermLives lives = expression_lives(call, 0);
    Program program = {};
    program.rank = params->space.rank;
    for (int axis = 0; axis < program.rank; axis++) {
        int points = axis == program.rank - 1 ? width : 1;
        program.axes[axis].extent = Divisor::of(params->space.dims[axis] / points);
        program.axes[axis].closed = expression_closes(call, axis);
        for (int port = 0; port < PORTS; port++)
            program.axes[axis].strides[port] = params->indexers[port].strides[axis] * points;
    }
    for (int input = 0; input < EXPRESSION_INPUTS; input++)
        if (lives.last_readers[input] != NEVER_READ)
            program.ports[input] = port_of(call, input, lives.slots[input], width);
    add_steps(params, lives, &program);
    auto result_slot = [&](int output) {
        return int{lives.slots[params->results[output - EXPRESSION_OUTPUT]]};
    };
    for (int output = EXPRESSION_OUTPUT; output < EXPRESSION_SUM; output++)
        if (tensor_present(&call->operands[output]))
            program.ports[output] = port_of(call, output, result_slot(output), width);
    program.sum_slot =
        tensor_present(&call->operands[EXPRESSION_SUM]) ? result_slot(EXPRESSION_SUM) : int{NO_TERM};
    return program;
}

size_t expression_partial_bytes(const Call *call, int width)
{
    if (!tensor_present(&call->operands[EXPRESSION_SUM]))
        return 0;
    return expression_deal(call, width).slices * expression_extent(call).place * sizeof(float);
}

Status expression_close_sum(Backend *backend, const Job *job, const Deal &deal)
{
    if (!tensor_present(&job->call.operands[EXPRESSION_SUM]))
        return STATUS_OK;
    return merge_slices(backend, deal.slices, expression_extent(&job->call).place,
                        static_cast<const float *>(job->scratch), CloseSum{job->call});
}
