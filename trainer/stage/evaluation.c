/* The inference loop that validation, `launch eval` and `launch predict` share. */
#include "trainer/stage/evaluation.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "trainer/stage/exchange.h"

/* Ranks work on their own, and compare notes this often, so that a stop need not wait for a long pass. */
enum { BATCHES_PER_ROUND = 8 };

/* Of all ranks' records in one exchange, which every rank must have room for, on its device too. */
enum { EXCHANGE_BYTES = 4 << 20 };

typedef struct {
    bool finished;
    bool stop;
    int64_t left_out;
    size_t record_bytes;
} Note;

static Status infer_batch(Evaluation *evaluation, Note *note)
{
    Rank *rank = evaluation->rank;
    Input input;
    TRY(feed_next(evaluation->feed, &input));
    if (input.batch->samples > 0) {
        Inference inference = {.batch = input.batch, .payload = input.payload};
        TRY(learner_infer(rank->learner, input.inputs, &inference));
        if (evaluation->predictor)
            TRY(rank->task->predict(evaluation->predictor, &inference));
        else
            rank->task->record(&rank->context, &inference, &evaluation->records);
        if (evaluation->assessment)
            rank->task->assessor.assess(&rank->context, &inference, evaluation->assessment);
    }
    note->finished = input.batch->last;
    note->left_out += input.batch->bad_samples;
    note->record_bytes = evaluation->records.bytes;
    return feed_done(evaluation->feed);
}

static Status run_round(Evaluation *evaluation, Note *note)
{
    for (int batches = 0; batches < BATCHES_PER_ROUND;) {
        if (evaluation->attend)
            TRY(evaluation->attend(evaluation->context, &note->stop));
        if (note->stop || note->finished)
            break;
        bool ready = false;
        TRY(feed_poll(evaluation->feed, &ready));
        if (ready) {
            TRY(infer_batch(evaluation, note));
            batches++;
        }
    }
    return STATUS_OK;
}

/* Ranks hold consecutive samples, so their records joined in rank order are in sample order. They travel in
 * pieces, and rank 0 alone keeps them, behind its own. */
static Status join_records(Evaluation *evaluation, const Note *notes)
{
    const TaskContext *context = &evaluation->rank->context;
    size_t ranks = (size_t)context->ranks;
    size_t longest = 0;
    for (size_t i = 1; i < ranks; i++) {
        longest = MAX(longest, notes[i].record_bytes);
        if (context->rank == 0)
            records_append(&evaluation->records, notes[i].record_bytes);
    }

    size_t piece = MIN(longest, EXCHANGE_BYTES / ranks);
    unsigned char *own = memory_new(piece, 1);
    unsigned char *all = memory_new(piece, ranks);
    Status status = STATUS_OK;
    for (size_t offset = 0; offset < longest && status == STATUS_OK; offset += piece) {
        if (offset < evaluation->records.bytes)
            memcpy(own, evaluation->records.data + offset, MIN(piece, evaluation->records.bytes - offset));
        status = exchange_gather(evaluation->rank, own, piece, all);
        for (size_t i = 0, start = 0; i < ranks && context->rank == 0; start += notes[i++].record_bytes)
            if (offset < notes[i].record_bytes)
                memcpy(evaluation->records.data + start + offset, all + i * piece,
                       MIN(piece, notes[i].record_bytes - offset));
    }
    free(all);
    free(own);
    return status;
}

static Status run_rounds(Evaluation *evaluation, Note *notes)
{
    Note own = {0};
    for (bool finished = false; !finished;) {
        TRY(run_round(evaluation, &own));
        TRY(exchange_gather(evaluation->rank, &own, sizeof own, notes));
        finished = true;
        bool stop = false;
        for (int i = 0; i < evaluation->rank->context.ranks; i++) {
            finished = finished && notes[i].finished;
            stop = stop || notes[i].stop;
        }
        evaluation->abandoned = stop && !finished;
        if (evaluation->abandoned)
            return STATUS_OK;
    }
    for (int i = 0; i < evaluation->rank->context.ranks; i++)
        evaluation->left_out += notes[i].left_out;
    return join_records(evaluation, notes);
}

Status evaluation_run(Evaluation *evaluation)
{
    TRY(learner_begin_inference(evaluation->rank->learner));
    Note *notes = memory_new((size_t)evaluation->rank->context.ranks, sizeof *notes);
    Status status = run_rounds(evaluation, notes);
    free(notes);
    return status;
}
