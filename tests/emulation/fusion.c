/* Carries a graph's operations out one by one, as cuDNN's manual defines each. It knows nothing of attention,
 * so a pattern gives the right results only if it says the right thing. */
#include "tests/emulation/fusion.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "trainer/selftest/cases.h"

enum { SAMPLE, HEAD, ROW, COLUMN, RANK };
enum { MAX_TERMS = 2 * MAX_VALUES, ABSENT = -1 };

typedef struct {
    int64_t id;
    Tensor elements; /* without data if it is virtual or passed by value */
    int64_t strides[RANK];
    bool is_number;
    float number;
} Term;

typedef struct {
    cudnnBackendDescriptorType_t type;
    int mode;
    int x;
    int b;
    int y;
} Step;

typedef struct {
    Term terms[MAX_TERMS];
    Step steps[MAX_VALUES];
    int term_count;
    int step_count;
    Flaw flaw;
} Fusion;

static int64_t span_of(const Term *term)
{
    int64_t last = 0;
    for (int axis = 0; axis < RANK; axis++)
        last += (term->elements.shape.dims[axis] - 1) * term->strides[axis];
    return last + 1;
}

static size_t bytes_of(const Term *term)
{
    return (size_t)span_of(term) * dtype_bytes(term->elements.type);
}

/* ---- Running ---- */

/* An axis of size 1 is broadcast. */
static int64_t place_in(const Term *term, const int64_t index[RANK])
{
    int64_t place = 0;
    for (int axis = 0; axis < RANK; axis++)
        place += term->elements.shape.dims[axis] > 1 ? index[axis] * term->strides[axis] : 0;
    return place;
}

static double value_at(const Term *term, const int64_t index[RANK])
{
    return term->is_number ? term->number : element_get(&term->elements, place_in(term, index));
}

static double pointwise(int mode, double x, double b)
{
    switch (mode) {
    case CUDNN_POINTWISE_ADD:
        return x + b;
    case CUDNN_POINTWISE_SUB:
        return x - b;
    case CUDNN_POINTWISE_MUL:
        return x * b;
    case CUDNN_POINTWISE_DIV:
        return x / b;
    case CUDNN_POINTWISE_EXP:
        return exp(x);
    case CUDNN_POINTWISE_RELU_FWD:
        return fmax(x, 0);
    case CUDNN_POINTWISE_LOG:
        return log(x);
    default:
        violation("that pointwise mode is not emulated");
    }
}

static double compute(const Fusion *fusion, const Step *step, const int64_t at[RANK])
{
    const Term *x = &fusion->terms[step->x];
    bool is_binary = step->b != ABSENT;
    const Term *b = is_binary ? &fusion->terms[step->b] : x;
    if (step->type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        return pointwise(step->mode, value_at(x, at), value_at(b, at));
    if (step->type == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
        return element_get(&x->elements, place_in(&fusion->terms[step->y], at));

    bool greatest = !is_binary && step->mode == CUDNN_REDUCE_TENSOR_MAX;
    double total = greatest ? -INFINITY : 0;
    for (int64_t i = 0; i < x->elements.shape.dims[COLUMN]; i++) {
        double value = value_at(x, (int64_t[]){at[SAMPLE], at[HEAD], at[ROW], i});
        if (is_binary)
            value *= value_at(b, (int64_t[]){at[SAMPLE], at[HEAD], i, at[COLUMN]});
        total = greatest ? fmax(total, value) : total + value;
    }
    return total;
}

static void run_step(const Fusion *fusion, const Step *step)
{
    const Term *y = &fusion->terms[step->y];
    for (int64_t i = 0; i < tensor_count(&y->elements); i++) {
        int64_t at[RANK];
        for (int64_t axis = COLUMN, rest = i; axis >= SAMPLE; rest /= y->elements.shape.dims[axis--])
            at[axis] = rest % y->elements.shape.dims[axis];
        element_set(&y->elements, place_in(y, at), compute(fusion, step, at));
    }
}

static bool run_fusion(void *arguments)
{
    Fusion fusion = *(const Fusion *)arguments;
    void *virtual[MAX_TERMS] = {0};
    for (int i = 0; i < fusion.term_count; i++) {
        Term *term = &fusion.terms[i];
        if (!term->elements.data)
            term->elements.data = virtual[i] = memset(memory_new(bytes_of(term), 1), POISON_BYTE,
                                                      bytes_of(term));
    }
    for (int i = 0; i < fusion.step_count; i++)
        run_step(&fusion, &fusion.steps[i]);
    if (fusion.flaw == FLAW_WRONG)
        element_set(&fusion.terms[fusion.steps[fusion.step_count - 1].y].elements, 0, 1000);
    for (int i = 0; i < fusion.term_count; i++)
        free(virtual[i]);
    return true;
}

/* ---- Reading the descriptors ---- */

static bool is_set(const Description *description, cudnnBackendAttributeName_t name)
{
    const Attribute *flag = optional_attribute(description, name);
    return flag && flag->truth;
}

static Term read_term(const Description *tensor, const Description *pack)
{
    const Attribute *sizes = attribute(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS);
    require(sizes->count == RANK, "only tensors of four axes are emulated");
    Term term = {attribute(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID)->integers[0],
                 .elements = {NULL, described_type(tensor), {.rank = RANK}},
                 .is_number = is_set(tensor, CUDNN_ATTR_TENSOR_IS_BY_VALUE)};
    memcpy(term.elements.shape.dims, sizes->integers, sizeof term.strides);
    memcpy(term.strides, attribute(tensor, CUDNN_ATTR_TENSOR_STRIDES)->integers, sizeof term.strides);
    if (term.is_number) {
        term.number = *(const float *)described_address(tensor, pack);
    } else if (!is_set(tensor, CUDNN_ATTR_TENSOR_IS_VIRTUAL)) {
        term.elements.data = described_address(tensor, pack);
        require(on_device(term.elements.data, bytes_of(&term)), "a tensor is not within device memory");
    }
    return term;
}

static int find_term(Fusion *fusion, const Description *operation, cudnnBackendAttributeName_t name,
                     const Description *pack)
{
    if (!optional_attribute(operation, name))
        return ABSENT;
    Term term = read_term(child(operation, name), pack);
    int index = 0;
    while (index < fusion->term_count && fusion->terms[index].id != term.id)
        index++;
    require(index < MAX_TERMS, "a graph has too many tensors");
    if (index == fusion->term_count)
        fusion->terms[fusion->term_count++] = term;
    return index;
}

/* A name that is 0 is that of no attribute of an operation. */
static const struct Kind {
    cudnnBackendDescriptorType_t type;
    cudnnBackendAttributeName_t x, b, y, settings, mode;
} kinds[] = {
    {CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR, CUDNN_ATTR_OPERATION_MATMUL_ADESC,
     CUDNN_ATTR_OPERATION_MATMUL_BDESC, CUDNN_ATTR_OPERATION_MATMUL_CDESC, CUDNN_ATTR_OPERATION_MATMUL_DESC,
     CUDNN_ATTR_MATMUL_COMP_TYPE},
    {CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
     CUDNN_ATTR_OPERATION_POINTWISE_BDESC, CUDNN_ATTR_OPERATION_POINTWISE_YDESC,
     CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, CUDNN_ATTR_POINTWISE_MODE},
    {CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR, CUDNN_ATTR_OPERATION_REDUCTION_XDESC, 0,
     CUDNN_ATTR_OPERATION_REDUCTION_YDESC, CUDNN_ATTR_OPERATION_REDUCTION_DESC,
     CUDNN_ATTR_REDUCTION_OPERATOR},
    {CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR, CUDNN_ATTR_OPERATION_RESHAPE_XDESC, 0,
     CUDNN_ATTR_OPERATION_RESHAPE_YDESC, 0, 0},
};

static Step read_step(Fusion *fusion, const Description *operation, const Description *pack)
{
    const struct Kind *kind = kinds;
    while (kind->type != operation->type)
        require(++kind < kinds + COUNT_OF(kinds), "that operation is not emulated");
    Step step = {kind->type, .mode = kind->settings
                                         ? attribute(child(operation, kind->settings), kind->mode)->enumerator
                                         : 0};
    step.x = find_term(fusion, operation, kind->x, pack);
    step.b = find_term(fusion, operation, kind->b, pack);
    step.y = find_term(fusion, operation, kind->y, pack);
    require(step.x != ABSENT && step.y != ABSENT, "an operation lacks a tensor");
    return step;
}

const Description *fusion_result(const Description *graph)
{
    const Attribute *operations = attribute(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS);
    return child(operations->pointers[operations->count - 1], CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
}

void fusion_queue(const Description *graph, const Description *pack, bool convolved, Flaw flaw,
                  cudaStream_t stream, int cost)
{
    const Attribute *operations = attribute(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS);
    Fusion fusion = {.flaw = flaw};
    if (convolved) {
        int sums =
            find_term(&fusion, operations->pointers[0], CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, pack);
        fusion.terms[sums].elements = read_term(fusion_result(graph), pack).elements;
    }
    for (int i = convolved; i < operations->count; i++)
        fusion.steps[fusion.step_count++] = read_step(&fusion, operations->pointers[i], pack);
    stream_queue(stream, run_fusion, &fusion, sizeof fusion, cost);
}
