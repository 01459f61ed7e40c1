/* The modes that look at a network without training it: eval, predict and check. Each ends with a `result`
 * message. */
#include <stdlib.h>

#include "ipc/stage/channel.h"
#include "ipc/stage/life.h"
#include "trainer/modes.h"
#include "trainer/outputs/assessment.h"
#include "trainer/stage/best.h"
#include "trainer/stage/evaluation.h"
#include "trainer/stage/journal.h"
#include "trainer/stage/restore.h"

static Status stop_if_orphaned(void *context, bool *stop)
{
    (void)context;
    *stop = false;
    return host_check_supervisor();
}

static json_t *describe_scores(const Rank *rank, const Evaluation *evaluation, int64_t step)
{
    MetricRow scores = {0};
    MetricRow trivial = {0};
    rank->task->score(&rank->context, &evaluation->records, &scores);
    rank->task->score_trivial(&rank->context, &evaluation->records, &trivial);
    json_t *result = control_message(
        "result", "{sI so so so sI}", "step", (json_int_t)step, "scores",
        journal_to_json(&scores, METRIC_SCALAR), "details", journal_to_json(&scores, METRIC_DETAIL),
        "trivial", journal_to_json(&trivial, METRIC_SCALAR), "left_out", (json_int_t)evaluation->left_out);
    metric_row_free(&scores);
    metric_row_free(&trivial);
    return result;
}

static Status evaluate(Rank *rank, Evaluation *evaluation, json_t **result)
{
    int64_t step = 0;
    TRY(restore_for_inference(rank, &step));
    TRY(feed_open(evaluation->feed, rank, SPLIT_VAL, 0));
    if (rank->brief->assesses)
        TRY(assessment_open(&rank->context, rank->brief->sheet, &evaluation->assessment));
    TRY(evaluation_run(evaluation));
    *result = describe_scores(rank, evaluation, step);
    const Assessor *assessor = &rank->task->assessor;
    if (evaluation->assessment && assessor->conclude)
        assessor->conclude(&rank->context, &evaluation->records, evaluation->assessment);
    if (evaluation->assessment)
        json_object_set_new(*result, "assessment", assessment_to_json(evaluation->assessment, assessor));
    return STATUS_OK;
}

/* It has one rank. */
Status mode_eval(Rank *rank)
{
    Feed feed = {0};
    Evaluation evaluation = {rank, &feed, .attend = stop_if_orphaned};
    json_t *result = NULL;
    Status status = evaluate(rank, &evaluation, &result);
    if (evaluation.assessment)
        status = assessment_close(evaluation.assessment, status);
    if (status == STATUS_OK)
        stage_send(json_incref(result));
    json_decref(result);
    free(evaluation.records.data);
    feed_close(&feed);
    return status;
}

static Status predict(Rank *rank, Feed *feed)
{
    Evaluation evaluation = {rank, feed, .attend = stop_if_orphaned};
    TRY(restore_for_inference(rank, NULL));
    TRY(feed_open(feed, rank, SPLIT_VAL, 0));
    TRY(rank->task->predictor_open(&rank->context, rank->brief->output, &evaluation.predictor));
    Status status = evaluation_run(&evaluation);
    Status closed = rank->task->predictor_close(evaluation.predictor, status != STATUS_OK);
    TRY(status);
    TRY(closed);
    stage_send(control_message("result", "{sI sI}", "samples",
                               (json_int_t)(rank->context.dataset->val_samples - evaluation.left_out),
                               "left_out", (json_int_t)evaluation.left_out));
    return STATUS_OK;
}

Status mode_predict(Rank *rank)
{
    Feed feed = {0};
    Status status = predict(rank, &feed);
    feed_close(&feed);
    return status;
}

static Status send_listing(const Rank *rank)
{
    Text listing = {0};
    Status status = learner_list(rank->learner, rank->brief->listed, &listing);
    if (status == STATUS_OK)
        stage_send(control_message("result", "{so}", "listing", control_string(listing.data)));
    text_free(&listing);
    return status;
}

Status mode_check(Rank *rank)
{
    TRY(best_resolve(rank, &(const char *){NULL}));
    if (rank->settings->model.weights[0] || (rank->context.network && !rank->brief->glance))
        TRY(restore_state(rank, &(Progress){0}, NULL));
    TRY(rank_start(rank));
    stage_ready(0);
    if (rank->brief->listed[0])
        return send_listing(rank);

    Text cost = {0};
    TRY(learner_describe_cost(rank->learner, &cost));
    MemoryPlan plan = learner_memory(rank->learner);
    json_t *memory = json_pack("{sI sI sI sI sI}", "state", (json_int_t)plan.state, "gradients",
                               (json_int_t)plan.gradients, "activations", (json_int_t)plan.activations,
                               "scratch", (json_int_t)plan.scratch, "total", (json_int_t)plan.total);
    json_object_set_new(memory, "free",
                        json_integer((json_int_t)rank->backend->table->free_bytes(rank->backend)));
    char *layers = learner_describe(rank->learner);
    char *groups = learner_describe_groups(rank->learner);
    stage_send(control_message("result", "{so so so sI so}", "cost", control_string(cost.data), "layers",
                               control_string(layers), "groups", control_string(groups), "parameters",
                               (json_int_t)learner_state(rank->learner)->parameters, "memory", memory));
    text_free(&cost);
    free(groups);
    free(layers);
    return STATUS_OK;
}
