/* The order of the passes, and the checks and listings between them. */
#include "base/memory.h"
#include "trainer/compiler/passes.h"

static const struct {
    const char *name;
    NetworkPass *run;
} network_passes[] = {
    {"network", NULL},
    {"precision", pass_precision},
    {"layer_norms", pass_layer_norms},
    {"fold_batches", pass_fold_batches},
    {"differentiate", pass_differentiate},
    {"pieces", pass_pieces},
    {"fold", pass_fold},
    {"patterns", pass_patterns},
    {"recompute", pass_recompute},
};

static const struct {
    const char *name;
    ProgramPass *run;
} program_passes[] = {
    {"layout", NULL},          {"hoist", pass_hoist}, {"direct", pass_direct}, {"fuse", pass_fuse},
    {"buckets", pass_buckets}, {"aside", pass_aside}, {"memory", pass_memory},
};

static bool is_listed(const CompileOptions *options, const char *pass)
{
    return options->listing && strcmp(options->listed, pass) == 0;
}

/* A bad network is the user's, and is told of as it is. Anything else is ours. */
static Status blame(const char *pass, Status status)
{
    return status == STATUS_FAILED
               ? FAIL(status, "after the compiler's pass \"%s\", %s", pass, error_message())
               : status;
}

static Status run_network_passes(Network *network, const CompileOptions *options)
{
    for (size_t i = 0; i < COUNT_OF(network_passes); i++) {
        if (network_passes[i].run)
            network_passes[i].run(network, options);
        network_prune(network);
        TRY(blame(network_passes[i].name, network_verify(network)));
        if (is_listed(options, network_passes[i].name))
            network_print(network, options->listing);
    }
    return STATUS_OK;
}

static Status run_program_passes(Program *program, const CompileOptions *options)
{
    for (size_t i = 0; i < COUNT_OF(program_passes); i++) {
        if (program_passes[i].run)
            program_passes[i].run(program, options);
        TRY(blame(program_passes[i].name, program_verify(program)));
        program_count_uses(program);
        if (is_listed(options, program_passes[i].name))
            program_print(program, options->listing);
    }
    return STATUS_OK;
}

static Status fail_unknown_pass(const char *name)
{
    error_set("there is no pass \"%s\"; choose from %s", name, network_passes[0].name);
    for (size_t i = 1; i < COUNT_OF(network_passes); i++)
        error_set("%s, %s", error_message(), network_passes[i].name);
    for (size_t i = 0; i < COUNT_OF(program_passes); i++)
        error_set("%s, %s", error_message(), program_passes[i].name);
    return STATUS_BAD_INPUT;
}

Status compile(Network *network, const CompileOptions *options, Program **program)
{
    TRY(run_network_passes(network, options));
    Program *made = pass_layout(network, options);
    Status status = run_program_passes(made, options);
    if (status == STATUS_OK && options->listing && options->listing->length == 0)
        status = fail_unknown_pass(options->listed);
    if (status != STATUS_OK) {
        program_destroy(made);
        return status;
    }
    *program = made;
    return STATUS_OK;
}
