/* Writes verdicts down, and keeps shortlists of them. */
#include "trainer/outputs/assessment.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/spreadsheet.h"

enum { MOST_WORST = 24, MOST_DOUBTED = 200, MOST_DRAWN = 24, MOST_OF_A_GROUP = 3, MOST_TEXT_BYTES = 1024 };

typedef struct {
    double merit;
    int64_t group;
    json_t *description;
} Case;

/* Those of the highest merit, in order. Of equals the earlier comes first. */
typedef struct {
    Case cases[MOST_DOUBTED];
    int count;
    int room;
} Shortlist;

struct Assessment {
    const Dataset *dataset;
    bool has_sheet;
    Spreadsheet sheet;
    int64_t verdicts;
    int64_t doubts;
    Shortlist worst;
    Shortlist doubted;
    ConfusionMatrix confusion;
    Records notes;
};

static const Fact *facts_end(const Verdict *verdict)
{
    const Fact *end = verdict->facts;
    while (end < verdict->facts + VERDICT_MOST_FACTS && end->name)
        end++;
    return end;
}

/* ---- The CSV file ---- */

static void write_header(Spreadsheet *sheet, const Verdict *first)
{
    spreadsheet_text(sheet, "path");
    spreadsheet_text(sheet, "loss");
    for (const Fact *fact = first->facts; fact < facts_end(first); fact++) {
        spreadsheet_text(sheet, fact->name);
        char *score = string_format("%s_score", fact->name);
        if (fact->scored)
            spreadsheet_text(sheet, score);
        free(score);
    }
    spreadsheet_end_row(sheet);
}

static void write_row(Spreadsheet *sheet, const Verdict *verdict)
{
    spreadsheet_text(sheet, verdict->path);
    spreadsheet_number(sheet, verdict->loss);
    for (const Fact *fact = verdict->facts; fact < facts_end(verdict); fact++) {
        if (fact->text)
            spreadsheet_text(sheet, fact->text);
        if (!fact->text || fact->scored)
            spreadsheet_number(sheet, fact->number);
    }
    spreadsheet_end_row(sheet);
}

/* ---- Shortlists ---- */

static json_t *number_to_json(double number)
{
    return isfinite(number) ? json_real(number) : json_null();
}

static json_t *text_to_json(const char *text, size_t most_bytes)
{
    char *start = string_format("%.*s", (int)most_bytes, text);
    char *valid = text_valid(start);
    json_t *string = json_string(valid);
    free(valid);
    free(start);
    return string;
}

static json_t *describe(const Verdict *verdict, bool drawn)
{
    json_t *facts = json_array();
    for (const Fact *fact = verdict->facts; fact < facts_end(verdict); fact++)
        json_array_append_new(
            facts, json_pack("{ss so* so*}", "name", fact->name, "text",
                             fact->text ? text_to_json(fact->text, MOST_TEXT_BYTES) : NULL, "number",
                             !fact->text || fact->scored ? number_to_json(fact->number) : NULL));
    Plate plate = {drawn ? json_array() : NULL};
    if (drawn)
        verdict->draw(verdict->subject, &plate);
    return json_pack("{so so so so*}", "path", text_to_json(verdict->path, PATH_MAX), "loss",
                     number_to_json(verdict->loss), "facts", facts, "pictures", plate.pictures);
}

static void drop(Shortlist *list, int place)
{
    json_decref(list->cases[place].description);
    memmove(&list->cases[place], &list->cases[place + 1], (size_t)(--list->count - place) * sizeof(Case));
}

/* The place of the group's last case if it has all that it may, and otherwise the end of the list. */
static int limit_for(const Shortlist *list, int64_t group)
{
    for (int place = 0, members = 0; group && place < list->count; place++)
        if (list->cases[place].group == group && ++members == MOST_OF_A_GROUP)
            return place;
    return list->room - 1;
}

/* A case never moves up, so one that enters beyond the drawn places needs no picture. */
static void consider(Shortlist *list, double merit, const Verdict *verdict)
{
    int place = list->count;
    while (place > 0 && list->cases[place - 1].merit < merit)
        place--;
    int limit = limit_for(list, verdict->group);
    if (place > limit)
        return;
    if (limit < list->count)
        drop(list, limit);
    memmove(&list->cases[place + 1], &list->cases[place], (size_t)(list->count++ - place) * sizeof(Case));
    list->cases[place] = (Case){merit, verdict->group, describe(verdict, place < MOST_DRAWN)};
    if (list->count > MOST_DRAWN)
        json_object_del(list->cases[MOST_DRAWN].description, "pictures");
}

static json_t *shortlist_to_json(const Shortlist *list)
{
    json_t *cases = json_array();
    for (int place = 0; place < list->count; place++)
        json_array_append(cases, list->cases[place].description);
    return cases;
}

/* ---- The whole ---- */

void assessment_add(Assessment *assessment, const Verdict *verdict)
{
    if (assessment->has_sheet) {
        if (assessment->verdicts == 0)
            write_header(&assessment->sheet, verdict);
        write_row(&assessment->sheet, verdict);
    }
    assessment->verdicts++;
    consider(&assessment->worst, isnan(verdict->loss) ? INFINITY : verdict->loss, verdict);
    if (verdict->doubt > 0) {
        assessment->doubts++;
        consider(&assessment->doubted, verdict->doubt, verdict);
    }
}

ConfusionMatrix *assessment_confusion(Assessment *assessment)
{
    return &assessment->confusion;
}

Records *assessment_notes(Assessment *assessment)
{
    return &assessment->notes;
}

Status assessment_open(const TaskContext *context, const char *sheet, Assessment **assessment)
{
    Spreadsheet begun = {0};
    TRY(sheet[0] ? spreadsheet_begin(sheet, &begun) : STATUS_OK);
    *assessment = memory_new(1, sizeof **assessment);
    **assessment = (Assessment){
        .dataset = context->dataset,
        .has_sheet = sheet[0],
        .sheet = begun,
        .worst.room = MOST_WORST,
        .doubted.room = MOST_DOUBTED,
        .confusion.classes = context->dataset->class_count,
    };
    return STATUS_OK;
}

Status assessment_close(Assessment *assessment, Status status)
{
    if (assessment->has_sheet) {
        if (assessment->verdicts == 0)
            write_header(&assessment->sheet, &(Verdict){0});
        status = spreadsheet_finish(&assessment->sheet, status);
    }
    while (assessment->worst.count > 0)
        drop(&assessment->worst, assessment->worst.count - 1);
    while (assessment->doubted.count > 0)
        drop(&assessment->doubted, assessment->doubted.count - 1);
    confusion_matrix_free(&assessment->confusion);
    free(assessment->notes.data);
    free(assessment);
    return status;
}

json_t *assessment_to_json(Assessment *assessment, const Assessor *assessor)
{
    json_t *colours = json_array();
    for (int k = 0; assessor->class_colour && k < assessment->dataset->class_count; k++) {
        Colour colour = assessor->class_colour(k);
        json_array_append_new(colours,
                              json_integer(colour.rgb[0] << 16 | colour.rgb[1] << 8 | colour.rgb[2]));
    }
    return json_pack("{so so sI so* so}", "worst", shortlist_to_json(&assessment->worst), "doubted",
                     shortlist_to_json(&assessment->doubted), "doubted_count", (json_int_t)assessment->doubts,
                     "confusion", confusion_matrix_to_json(&assessment->confusion, assessor->counted),
                     "colours", colours);
}
