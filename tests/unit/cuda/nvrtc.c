/* The real NVRTC compiles the headers that the plug-in holds, and every formula of an element in them. That
 * proves nothing about what the code computes. */
#include "tests/support/expect.h"

#include <stdlib.h>

#include "trainer/calls/elements.h"
#include "trainer/cuda/compiler.h"
#include "trainer/cuda/libraries.h"

static char *source_of_every_formula(void)
{
    Text source = {0};
    text_add(&source,
             "#include \"trainer/cuda/expression_compiled.cuh\"\n"
             "extern \"C\" __global__ void " COMPILED_KERNEL "(Program program, Deal deal, float *partials)\n"
             "{ run_compiled<1, 2, 0>(program, program.ports, deal, partials, [](Floats<1> *slots) {\n");
    for (Element element = 0; element < ELEMENT_COUNT; element++)
        for (Formula formula = 0; formula < FORMULA_COUNT; formula++)
            text_add(
                &source,
                "slots[0] = slots[0] + known_step<%d, %d, 1>({slots[0], slots[1], slots[2], slots[3]});\n",
                element, formula);
    text_add(&source, "}); }\n");
    return text_take(&source);
}

static int load_compiler(void **state)
{
    (void)state;
    EXPECT_OK(libraries_load_compute());
    return 0;
}

static void the_oldest_card_and_a_recent_one_get_code(void **state)
{
    (void)state;
    if (!nvidia.nvrtcCompileProgram)
        skip();
    char *source = source_of_every_formula();
    for (int rough = 0; rough < 2; rough++) {
        char *code = NULL;
        EXPECT_OK(compiler_translate(source, rough ? HOPPER : 75, rough, &code));
        assert_memory_equal(code, "\177ELF", 4);
        free(code);
    }
    free(source);
}

static void a_failure_gives_its_reason(void **state)
{
    (void)state;
    if (!nvidia.nvrtcCompileProgram)
        skip();
    char *code = NULL;
    assert_int_equal(compiler_translate("#include \"absent.h\"\n", HOPPER, false, &code), STATUS_FAILED);
    assert_non_null(strstr(error_message(), "absent.h"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_oldest_card_and_a_recent_one_get_code),
        cmocka_unit_test(a_failure_gives_its_reason),
    };
    return cmocka_run_group_tests(tests, load_compiler, NULL);
}
