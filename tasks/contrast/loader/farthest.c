/* Buckets are runs of the points in Morton order, each with its bounding box. Rounding never reverses an
 * order, so no point comes out nearer to a centre than its box does.
 *
 * Squared distances are kept as their bits, which order alike and which the compiler may reduce on vectors.
 */
#include "tasks/contrast/loader/farthest.h"

#include <math.h>
#include <sys/param.h>

#include "base/dtype.h"
#include "base/memory.h"
#include "loader/vectorised.h"

enum { BUCKET_POINTS = 64, WORD_BITS = 32, MOST_CELL_BITS = 5 /* an axis */ };

/* The last one is filled up with copies of its last point. */
typedef struct {
    float at[CLOUD_AXES][BUCKET_POINTS];
    int32_t point[BUCKET_POINTS];
    int32_t to_nearest[BUCKET_POINTS]; /* centre */
} Bucket;

struct Farthest {
    int points;
    int count; /* of buckets */
    Bucket *buckets;
    uint32_t *ball;   /* a bit for each point */
    uint32_t *marked; /* a bit for each word of that */
    /* For each bucket. The last two go on to a multiple of WORD_BITS, with values that are never picked. */
    float *low[CLOUD_AXES];
    float *high[CLOUD_AXES];
    int32_t *greatest; /* of its to_nearest */
    int32_t *to_box;   /* from the latest centre */
    /* For the sort. */
    int32_t *cells; /* later, the members of a ball */
    int32_t *cell_starts;
};

/* About as many cells as points. */
static int cell_bits(int64_t points)
{
    int bits = 0;
    while (bits < MOST_CELL_BITS && 1 << CLOUD_AXES * bits < points)
        bits++;
    return bits;
}

static void *take(char *room, size_t *used, size_t bytes)
{
    *used += round_up(bytes, sizeof(uint64_t));
    return room ? room + *used - round_up(bytes, sizeof(uint64_t)) : NULL;
}

/* Returns the bytes that it takes, which is all that it does without `room`. */
static size_t lay_out(Farthest *self, int64_t points, char *room)
{
    size_t count = (size_t)divide_up(points, BUCKET_POINTS);
    size_t used = sizeof *self;
    *self = (Farthest){.points = (int)points, .count = (int)count};
    self->buckets = take(room, &used, count * sizeof(Bucket));
    self->ball = take(room, &used, (size_t)divide_up(points, WORD_BITS) * sizeof(uint32_t));
    self->marked = take(room, &used, (size_t)divide_up(points, WORD_BITS * WORD_BITS) * sizeof(uint32_t));
    for (int axis = 0; axis < CLOUD_AXES; axis++) {
        self->low[axis] = take(room, &used, count * sizeof(float));
        self->high[axis] = take(room, &used, count * sizeof(float));
    }
    self->greatest = take(room, &used, round_up(count, WORD_BITS) * sizeof(int32_t));
    self->to_box = take(room, &used, round_up(count, WORD_BITS) * sizeof(int32_t));
    self->cells = take(room, &used, (size_t)points * sizeof(int32_t));
    self->cell_starts = take(room, &used, sizeof(int32_t) << CLOUD_AXES * cell_bits(points));
    return used;
}

size_t farthest_room_bytes(int64_t points)
{
    return lay_out(&(Farthest){0}, points, NULL);
}

/* ---- Filling the buckets ---- */

static void bound(const float *values, int count, float *low, float *high)
{
    float least = values[0];
    float most = values[0];
    for (int i = 1; i < count; i++) {
        least = MIN(least, values[i]);
        most = MAX(most, values[i]);
    }
    *low = least;
    *high = most;
}

/* Cells are cubes, so that a flat cloud's are not slivers. */
static void find_cells(const Places *points, int bits, int32_t *cells)
{
    float low[CLOUD_AXES];
    float extent = 0;
    for (int axis = 0; axis < CLOUD_AXES; axis++) {
        float high = 0;
        bound(points->at[axis], points->count, &low[axis], &high);
        extent = MAX(extent, high - low[axis]);
    }
    int32_t spread[1 << MOST_CELL_BITS] = {0}; /* with room between its bits for the other axes' */
    for (int step = 1; step < 1 << bits; step++)
        spread[step] = spread[step / 2] << CLOUD_AXES | (step & 1);
    float last = (float)((1 << bits) - 1);
    float scale = (last + 1) / extent;
    for (int i = 0; i < points->count; i++) {
        cells[i] = 0;
        for (int axis = 0; axis < CLOUD_AXES; axis++) {
            float step = (points->at[axis][i] - low[axis]) * scale; /* no number, if all are in one place */
            cells[i] |= spread[(int)(step < last ? step : last)] << axis;
        }
    }
}

static void put(Farthest *self, int place, const Places *points, int point)
{
    Bucket *bucket = &self->buckets[place / BUCKET_POINTS];
    for (int axis = 0; axis < CLOUD_AXES; axis++)
        bucket->at[axis][place % BUCKET_POINTS] = points->at[axis][point];
    bucket->point[place % BUCKET_POINTS] = point;
    bucket->to_nearest[place % BUCKET_POINTS] = INT32_MAX;
}

static void sort_into_buckets(Farthest *self, const Places *points)
{
    int bits = cell_bits(points->count);
    int32_t *starts = self->cell_starts;
    find_cells(points, bits, self->cells);
    for (int i = 0; i < points->count; i++)
        starts[self->cells[i]]++;
    for (int cell = 0, start = 0; cell < 1 << CLOUD_AXES * bits; cell++) {
        start += starts[cell];
        starts[cell] = start - starts[cell];
    }
    for (int i = 0; i < points->count; i++)
        put(self, starts[self->cells[i]]++, points, i);
    int last = self->buckets[self->count - 1].point[(points->count - 1) % BUCKET_POINTS];
    for (int place = points->count; place % BUCKET_POINTS; place++)
        put(self, place, points, last);
}

Farthest *farthest_begin(const Places *points, void *room)
{
    Farthest *self = room;
    memset(room, 0, farthest_room_bytes(points->count));
    lay_out(self, points->count, room);
    sort_into_buckets(self, points);
    for (int i = 0; i < self->count; i++) {
        for (int axis = 0; axis < CLOUD_AXES; axis++)
            bound(self->buckets[i].at[axis], BUCKET_POINTS, &self->low[axis][i], &self->high[axis][i]);
        self->greatest[i] = INT32_MAX;
    }
    for (int i = self->count; i % WORD_BITS; i++) {
        self->greatest[i] = -1;
        self->to_box[i] = INT32_MAX;
    }
    return self;
}

/* ---- Sampling ---- */

static inline int32_t square_bits(float dx, float dy, float dz)
{
    return (int32_t)float_bits(dx * dx + dy * dy + dz * dz);
}

static inline float gap(float low, float high, float at)
{
    return MIN(MAX(at, low), high) - at;
}

VECTORISED static void measure_boxes(const Farthest *self, const float centre[CLOUD_AXES],
                                     int32_t *restrict to_box)
{
    float *const *low = self->low;
    float *const *high = self->high;
    for (int i = 0, count = self->count; i < count; i++)
        to_box[i] = square_bits(gap(low[0][i], high[0][i], centre[0]), gap(low[1][i], high[1][i], centre[1]),
                                gap(low[2][i], high[2][i], centre[2]));
}

/* Returns the bucket's greatest distance to a nearest centre. */
VECTORISED static int32_t measure_bucket(Bucket *restrict bucket, const float *restrict centre,
                                         int32_t *restrict to_centre)
{
    int32_t greatest = 0;
    for (int i = 0; i < BUCKET_POINTS; i++) {
        to_centre[i] = square_bits(bucket->at[0][i] - centre[0], bucket->at[1][i] - centre[1],
                                   bucket->at[2][i] - centre[2]);
        bucket->to_nearest[i] = MIN(bucket->to_nearest[i], to_centre[i]);
        greatest = MAX(greatest, bucket->to_nearest[i]);
    }
    return greatest;
}

/* A bit for each of WORD_BITS values that is below its limit. Visiting the bits of such a word spares a
 * branch for each value, which could not be foreseen. */
static inline uint32_t bits_below(const int32_t *values, const int32_t *limits, int32_t least_limit)
{
    uint32_t bits = 0;
    for (int i = 0; i < WORD_BITS; i++)
        bits |= (uint32_t)(values[i] < (limits ? MAX(limits[i], least_limit) : least_limit)) << i;
    return bits;
}

/* Removes the lowest bit, and returns its place. */
static inline int take_bit(uint32_t *bits)
{
    int place = __builtin_ctz(*bits);
    *bits &= *bits - 1;
    return place;
}

VECTORISED static void mark_ball(Farthest *self, const Bucket *bucket, const int32_t *to_centre,
                                 int32_t limit)
{
    for (int first = 0; first < BUCKET_POINTS; first += WORD_BITS) {
        for (uint32_t bits = bits_below(to_centre + first, NULL, limit); bits;) {
            uint32_t point = (uint32_t)bucket->point[first + take_bit(&bits)];
            self->ball[point / WORD_BITS] |= 1U << point % WORD_BITS;
            self->marked[point / WORD_BITS / WORD_BITS] |= 1U << point / WORD_BITS % WORD_BITS;
        }
    }
}

VECTORISED static void visit_buckets(Farthest *self, const float centre[CLOUD_AXES], int32_t limit)
{
    for (int first = 0; first < self->count; first += WORD_BITS) {
        for (uint32_t bits = bits_below(self->to_box + first, self->greatest + first, limit); bits;) {
            int i = first + take_bit(&bits);
            int32_t to_centre[BUCKET_POINTS];
            self->greatest[i] = measure_bucket(&self->buckets[i], centre, to_centre);
            if (self->to_box[i] < limit)
                mark_ball(self, &self->buckets[i], to_centre, limit);
        }
    }
}

/* Also clears the marks. */
static void list_ball(Farthest *self, Members *members, int most)
{
    *members = (Members){self->cells, 0};
    for (int group = 0; group * WORD_BITS * WORD_BITS < self->points; group++) {
        while (self->marked[group]) {
            int word = group * WORD_BITS + take_bit(&self->marked[group]);
            while (self->ball[word] && members->count < most)
                self->cells[members->count++] = word * WORD_BITS + take_bit(&self->ball[word]);
            self->ball[word] = 0;
        }
    }
}

VECTORISED static int find_farthest(const Farthest *self)
{
    int32_t greatest = 0;
    for (int i = 0; i < self->count; i++)
        greatest = MAX(greatest, self->greatest[i]);
    int first = self->points - 1;
    for (int from = 0; from < self->count; from += WORD_BITS) {
        for (uint32_t bits = ~bits_below(self->greatest + from, NULL, greatest); bits;) {
            const Bucket *bucket = &self->buckets[from + take_bit(&bits)];
            for (int i = 0; i < BUCKET_POINTS; i++)
                first = MIN(first, bucket->point[i] | (bucket->to_nearest[i] != greatest) * INT32_MAX);
        }
    }
    return first;
}

int farthest_add(Farthest *sampling, const float centre[CLOUD_AXES], float radius, int most, Members *members)
{
    measure_boxes(sampling, centre, sampling->to_box);
    visit_buckets(sampling, centre, (int32_t)float_bits(radius * radius));
    list_ball(sampling, members, most);
    return find_farthest(sampling);
}
