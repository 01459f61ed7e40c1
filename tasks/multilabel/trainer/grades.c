/* A record is a sample's logits, then a bit for each class that says whether it is positive. */
#include "tasks/multilabel/trainer/grades.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/dtype.h"
#include "base/memory.h"

/* Classes that one walk down the records takes along: a cache line of logits. */
enum { CLASSES_AT_ONCE = 16 };

/* In place of the logit of an unknown target. It is a NaN, and real ones are kept as NAN, which is another.
 */
static const uint32_t UNKNOWN_MARK = UINT32_MAX;

static size_t record_bytes(int64_t classes)
{
    return round_up((size_t)classes * sizeof(uint32_t) + (size_t)divide_up(classes, CHAR_BIT),
                    sizeof(uint32_t));
}

void grades_append(Records *records, Line sample)
{
    uint32_t *logits = records_append(records, record_bytes(sample.length));
    uint8_t *positive = (uint8_t *)(logits + sample.length);
    for (int64_t k = 0; k < sample.length; k++) {
        float logit = isnan(sample.logits[k]) ? NAN : sample.logits[k];
        logits[k] = sample.targets[k] < 0 ? UNKNOWN_MARK : float_bits(logit);
        positive[k / CHAR_BIT] |= (sample.targets[k] > 0) << k % CHAR_BIT;
    }
}

Grades grades_of(const Records *records, int64_t classes)
{
    return (Grades){records->data, (int64_t)(records->bytes / record_bytes(classes)), classes, NULL};
}

/* Room for lines of one length, end to end. */
typedef struct {
    float *logits;
    float *targets;
    int64_t length;
} Lines;

static Lines lines_new(int64_t count, int64_t length)
{
    size_t items = (size_t)(count * length);
    return (Lines){memory_new(items, sizeof(float)), memory_new(items, sizeof(float)), length};
}

static Line lines_at(const Lines *lines, int64_t line)
{
    return (Line){lines->logits + line * lines->length, lines->targets + line * lines->length, lines->length};
}

static void lines_free(Lines *lines)
{
    free(lines->logits);
    free(lines->targets);
}

static inline void unpack(const Grades *grades, int64_t sample, int64_t k, const Lines *lines, int64_t at)
{
    const uint32_t *logits = (const uint32_t *)(grades->data + sample * record_bytes(grades->classes));
    const uint8_t *positive = (const uint8_t *)(logits + grades->classes);
    lines->logits[at] = grades->guesses ? grades->guesses[k] : float_from_bits(logits[k]);
    lines->targets[at] = logits[k] == UNKNOWN_MARK ? -1 : (float)(positive[k / CHAR_BIT] >> k % CHAR_BIT & 1);
}

void grades_by_sample(const Grades *grades, LineVisitor *visit, void *state)
{
    Lines lines = lines_new(1, grades->classes);
    for (int64_t sample = 0; sample < grades->samples; sample++) {
        for (int64_t k = 0; k < grades->classes; k++)
            unpack(grades, sample, k, &lines, k);
        visit(state, sample, lines_at(&lines, 0));
    }
    lines_free(&lines);
}

void grades_by_class(const Grades *grades, LineVisitor *visit, void *state)
{
    /* With few classes, that many lines would be a large part of the records over again. */
    int64_t most = MIN(CLASSES_AT_ONCE, divide_up(grades->classes, CLASSES_AT_ONCE));
    Lines lines = lines_new(most, grades->samples);
    for (int64_t first = 0; first < grades->classes; first += most) {
        int64_t count = MIN(most, grades->classes - first);
        for (int64_t sample = 0; sample < grades->samples; sample++)
            for (int64_t line = 0; line < count; line++)
                unpack(grades, sample, first + line, &lines, line * lines.length + sample);
        for (int64_t line = 0; line < count; line++)
            visit(state, first + line, lines_at(&lines, line));
    }
    lines_free(&lines);
}
