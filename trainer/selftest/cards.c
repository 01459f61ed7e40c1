/* The self-test of each GPU. The plain methods come first, and the fast ones, which could bring the device
 * down, last. What passes is noted for runs, and a fast method that fails is turned off for them. */
#include <stdio.h>
#include <stdlib.h>

#include "base/memo.h"
#include "base/memory.h"
#include "base/text.h"
#include "ipc/control.h"
#include "trainer/selftest/gate.h"
#include "trainer/selftest/peers.h"
#include "trainer/selftest/selftest.h"

typedef struct {
    Report *report;
    Gate *gate;
    Conformance suite;
} Card;

/* Of one method, in each precision that the card has. */
static Status check_method(Card *card, CallKind kind, const char *method, Text *precisions)
{
    Conformance *suite = &card->suite;
    suite->method = method;
    suite->trials = 0;
    suite->worst = 0;
    for (DType type = DTYPE_F32; type <= (suite->backend->tf32 ? DTYPE_F32 : DTYPE_F16); type++) {
        if (type == DTYPE_BF16 && suite->backend->lacks_bf16)
            continue;
        int earlier_trials = suite->trials;
        TRY(conformance_check(suite, kind, type));
        if (suite->trials > earlier_trials)
            text_add(precisions, "%s%s", precisions->length ? ", " : "",
                     backend_precision_name(suite->backend, type));
        if (suite->replay && strcmp(method, METHOD_PLAIN) == 0)
            gate_note_operation(card->gate, kind, type);
    }
    return STATUS_OK;
}

/* A fast method that takes none of the suite's calls on this card gets no line. */
static Status report_method(Card *card, CallKind kind, const char *method)
{
    bool plain = strcmp(method, METHOD_PLAIN) == 0;
    Text precisions = {0};
    Status status = check_method(card, kind, method, &precisions);
    if (status != STATUS_OK && !plain && card->suite.misbehaved) {
        char *key = string_format(METHOD_OFF_KEY, call_name(kind), card->suite.taken);
        memo_put(card->suite.backend->memo, key, "it failed `launch selftest`");
        error_set("%s; %s", error_message(), key);
        free(key);
    }
    char *check = string_format("  %s%s%s%s", call_name(kind), plain ? "" : " by ", plain ? "" : method,
                                card->suite.backend->tf32 ? " (tf32)" : "");
    char *detail = string_format("%d calls match the CPU in %s", card->suite.trials,
                                 precisions.data ? precisions.data : "");
    if (status != STATUS_OK || card->suite.trials > 0)
        report_suite(card->report, check, status, detail, &card->suite);
    free(detail);
    free(check);
    text_free(&precisions);
    return status;
}

/* Fails if the device has gone down. With TF32, only the operations that it changes are checked. */
static Status check_fast_methods(Card *card)
{
    Backend *backend = card->suite.backend;
    for (CallKind kind = 0; kind < CALL_COUNT; kind++) {
        const char *method = NULL;
        for (int i = 0; (method = backend->table->fast_method(kind, i)); i++)
            if ((!backend->tf32 || conformance_allows_tf32(kind)) &&
                report_method(card, kind, method) != STATUS_OK &&
                backend_drain(backend, STREAM_COMPUTE) != STATUS_OK)
                return FAIL(STATUS_FAILED, "the GPU needs a new process; run the self-test again");
    }
    return STATUS_OK;
}

static Status check_plain_methods(Card *card)
{
    bool right = true;
    for (CallKind kind = 0; kind < CALL_COUNT; kind++)
        if (!call_is_collective(kind))
            right &= report_method(card, kind, METHOD_PLAIN) == STATUS_OK;
    Status status = peers_check_ipc(card->suite.backend);
    if (status == STATUS_OK)
        gate_note_ipc(card->gate);
    report_status(card->report, "CUDA IPC", status, "a second process writes into device memory");
    return right ? STATUS_OK : FAIL(STATUS_FAILED, "a card whose plain methods fail says nothing about them");
}

static Status open_card(Card *card, const BackendTable *table, int device, bool tf32)
{
    BackendOptions options = {
        .device = device, .deterministic = true, .tf32 = tf32, .host = report_host(card->report)};
    TRY(backend_check(&(Backend){.table = table}, table->open(&options, &card->suite.backend)));
    card->gate = gate_open(card->suite.backend, tf32 ? (BackendHost){0} : options.host);
    return STATUS_OK;
}

static void close_card(Card *card)
{
    gate_close(card->gate);
    card->suite.backend->table->close(card->suite.backend);
}

/* TF32 is a setting of the whole backend, which is opened again for it. */
static Status check_tf32(Card *card, const BackendTable *table, int device)
{
    TRY(open_card(card, table, device, true));
    Status status = card->suite.backend->tf32 ? check_fast_methods(card) : STATUS_OK;
    close_card(card);
    return status;
}

/* The first card meets every variant of every call, and the others fewer. */
static void check_card(Report *report, const BackendTable *table, int device, Backend *cpu)
{
    Card card = {report, .suite = {.oracle = conformance_oracle(cpu), .replay = true, .brief = device > 0}};
    Status status = open_card(&card, table, device, false);
    const Backend *backend = card.suite.backend;
    report->gpu = backend ? backend->ordinal : device;
    report_status(report, "CUDA operations", status, backend ? backend->identity : NULL);
    if (status != STATUS_OK || !backend)
        return;
    json_array_append_new(
        json_object_get(report->record, "gpus"),
        json_pack("{si so}", "gpu", backend->ordinal, "identity", control_string(backend->identity)));
    status = check_plain_methods(&card);
    if (status == STATUS_OK)
        status = check_fast_methods(&card);
    close_card(&card);
    if (status == STATUS_OK)
        status = check_tf32(&card, table, device);
    if (status != STATUS_OK)
        report_skip(report, "  the other fast methods", error_message());
    status = card.suite.replay ? STATUS_OK : FAIL(STATUS_FAILED, "%s", card.suite.replay_fault);
    report_status(report, "CUDA graphs", status, "each of those calls gives the same bits when replayed");
}

void selftest_cards(Report *report, const BackendTable *table, int devices, Backend *cpu)
{
    int nccl = table->collectives_version();
    json_object_set_new(json_object_get(report->record, "versions"), "nccl",
                        nccl ? json_integer(nccl) : json_null());
    for (int device = 0; device < devices; device++)
        check_card(report, table, device, cpu);
    report->gpu = -1;
}
