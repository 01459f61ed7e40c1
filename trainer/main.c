/* The trainer: one rank of a run, or with an option, an export or a question about this machine's devices. */
#include <stdio.h>

#include "ipc/control.h"
#include "ipc/onnx.h"
#include "ipc/stage/life.h"
#include "trainer/modes.h"
#include "trainer/onnx/export.h"
#include "trainer/selftest/selftest.h"

/* The launcher asks these two only of a task that is a codec. */
static Status mode_encode(Rank *rank)
{
    return rank->task->encode(rank);
}

static Status mode_decode(Rank *rank)
{
    return rank->task->decode(rank);
}

static Status work(const Brief *brief)
{
    static Status (*const modes[])(Rank *) = {
        [MODE_TRAIN] = mode_train,   [MODE_EVAL] = mode_eval,   [MODE_PREDICT] = mode_predict,
        [MODE_CHECK] = mode_check,   [MODE_BENCH] = mode_bench, [MODE_ENCODE] = mode_encode,
        [MODE_DECODE] = mode_decode,
    };
    Rank rank;
    Status status = rank_open(&rank, brief);
    if (status == STATUS_OK)
        status = modes[brief->mode](&rank);
    rank_close(&rank);
    return status;
}

/* The supervisor must not touch CUDA, so it asks here how many GPUs there are. */
static int probe(void)
{
    const BackendTable *table = NULL;
    int devices = 0;
    bool found = cuda_backend_load(&table, &devices) == STATUS_OK;
    json_t *answer = json_pack("{si so}", "devices", found ? devices : 0, "reason",
                               control_string(found ? "" : error_message()));
    int written = json_dumpf(answer, stdout, 0);
    json_decref(answer);
    return written == 0 && putchar('\n') != EOF ? EXIT_DONE : EXIT_FAILED;
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "--probe") == 0)
        return probe();
    if (argc > 1 && strcmp(argv[1], "--selftest") == 0)
        return selftest_main(argc, argv);
    if (argc > 1 && strcmp(argv[1], ONNX_OPTION) == 0)
        return onnx_main(argc, argv);
    return stage_main(argc, argv, work);
}
