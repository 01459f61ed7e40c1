/* The plug-in's own source, on the emulation, against references in double precision: every operation by each
 * of its methods. An argument such as "conv*" picks some operations. */
#include "tests/unit/cuda/emulated.h"

#include "tests/support/operations.h"
#include "tests/support/reference.h"
#include "trainer/selftest/conformance.h"

typedef struct {
    const char *architecture;
    const char *multiprocessors;
    bool tf32;
    bool brief;
} Card;

/* Returns how many calls the method took. */
static int check_method(CallKind kind, const char *method, Card card)
{
    setenv("MILLRACE_EMULATION_ARCHITECTURE", card.architecture, true);
    setenv("MILLRACE_EMULATION_MULTIPROCESSORS", card.multiprocessors, true);
    Backend *backend = emulated_open((BackendOptions){.deterministic = true, .tf32 = card.tf32});
    Conformance suite = {backend, reference_oracle(), method, .replay = true, .brief = card.brief};
    for (DType type = DTYPE_F32; type <= (card.tf32 ? DTYPE_F32 : DTYPE_F16); type++)
        if (type != DTYPE_BF16 || !backend->lacks_bf16)
            EXPECT_OK(conformance_check(&suite, kind, type));
    assert_string_equal(suite.replay_fault, "");
    backend->table->close(backend);
    return suite.trials;
}

/* With few multiprocessors each thread walks many rows; with an H100's, a reduction has many slices. */
static void operation_conforms(void **state)
{
    CallKind kind = *(const CallKind *)*state;
    const Card small = {"90", "3", .brief = false};
    const Card large = {"90", "132", .brief = true};
    assert_true(check_method(kind, METHOD_PLAIN, small) > 0);
    if ((kind >= CALL_NORM_MOMENTS && kind <= CALL_NORM_BACKWARD_APPLY) || kind == CALL_EXPRESSION ||
        kind == CALL_CONV_BACKWARD_WEIGHTS)
        check_method(kind, METHOD_PLAIN, large);
    if (call_is_attention(kind)) /* which then takes its heads in several groups */
        check_method(kind, METHOD_PLAIN, (Card){"90", "1", .brief = true});

    const char *method = NULL;
    for (int i = 0; (method = emulated_table()->fast_method(kind, i)); i++) {
        int calls = check_method(kind, method, small);
        check_method(kind, method, (Card){"75", "40", .brief = true});
        if (conformance_allows_tf32(kind))
            calls += check_method(kind, method, (Card){"90", "132", .tf32 = true, .brief = true});
        bool has_direction =
            (kind != CALL_CONV_BACKWARD_WEIGHTS || strcmp(method, "depthwise_gather") != 0) &&
            (kind != CALL_CONV_BACKWARD_DATA || strcmp(method, "patches") != 0) &&
            (kind == CALL_CONV || strcmp(method, "cudnn_tail") != 0);
        assert_int_equal(calls > 0, has_direction);
    }
}

int main(int argc, char **argv)
{
    return test_each_operation(operation_conforms, argc > 1 ? argv[1] : NULL);
}
