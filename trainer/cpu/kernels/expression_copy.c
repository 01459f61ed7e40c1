/* Copies a box plane by plane. A plane is its last two axes, and goes by rows, by squares or by elements. */
#include "trainer/cpu/kernels/expression_copy.h"

#include "trainer/cpu/kernels/vector.h"
#include "trainer/cpu/parallel.h"

/* Strides are in bytes. */
typedef struct {
    int64_t count;
    int64_t to;
    int64_t from;
} Axis;

typedef struct {
    char *to;
    const char *from;
    int64_t bytes; /* of an element */
    Axis rows;
    Axis columns;
    Axis ahead; /* to the same place in a later copy */
} Plane;

static Plane flipped(Plane plane)
{
    return (Plane){plane.to,
                   plane.from,
                   plane.bytes,
                   .rows = plane.columns,
                   .columns = plane.rows,
                   .ahead = plane.ahead};
}

INLINE void fetch_ahead(const Plane *plane, const char *to, const char *from)
{
    if (plane->ahead.to)
        __builtin_prefetch(to + plane->ahead.to, 1);
    if (plane->ahead.from)
        __builtin_prefetch(from + plane->ahead.from);
}

/* ---- By rows, each of which is a run of the source, or one element of it repeated ---- */

typedef uint32_t Words __attribute__((vector_size(sizeof(Vector))));

INLINE Words repeated(const char *element, int64_t bytes)
{
    uint32_t word = bytes == 1   ? *(const uint8_t *)element * 0x01010101U
                    : bytes == 2 ? *(const uint16_t *)element * 0x00010001U
                                 : float_bits(*(const float *)element);
    return (Words){0} + word;
}

/* A row's last chunk overlaps the one before, so that no tail is left. */
INLINE void copy_chunks(int64_t chunk, bool repeats, Plane plane)
{
    int64_t last = plane.columns.count * plane.bytes - chunk;
    for (int64_t row = 0; row < plane.rows.count; row++) {
        char *to = plane.to + row * plane.rows.to;
        const char *from = plane.from + row * plane.rows.from;
        Words pattern = repeats ? repeated(from, plane.bytes) : (Words){0};
        for (int64_t at = 0; at < last; at += chunk) {
            fetch_ahead(&plane, to + at, from + at);
            memcpy(to + at, repeats ? (const char *)&pattern : from + at, chunk);
        }
        fetch_ahead(&plane, to + last, from + last);
        memcpy(to + last, repeats ? (const char *)&pattern : from + last, chunk);
    }
}

/* A call of memcpy would cost more than a short row does, and one of constant size is an instruction. */
INLINE void copy_rows(bool repeats, Plane plane)
{
    const int64_t widest = sizeof(Vector);
    int64_t length = plane.columns.count * plane.bytes;
    if (length >= widest)
        copy_chunks(widest, repeats, plane);
    else if (length >= widest / 2)
        copy_chunks(widest / 2, repeats, plane);
    else if (length >= widest / 4)
        copy_chunks(widest / 4, repeats, plane);
    else if (length >= 4)
        copy_chunks(4, repeats, plane);
    else
        copy_chunks(2, repeats, plane);
}

void dense_copy(void *to, const void *from, int64_t bytes)
{
    copy_rows(false, (Plane){to, from, 1, .rows = {.count = 1}, .columns = {.count = bytes}});
}

/* For one row that is repeated without gaps: what has been filled is the source of as much again. */
static void copy_by_doubling(Plane plane)
{
    int64_t length = plane.rows.count * plane.rows.to;
    dense_copy(plane.to, plane.from, plane.rows.to);
    for (int64_t filled = plane.rows.to; filled < length; filled *= 2)
        dense_copy(plane.to + filled, plane.to, lesser(filled, length - filled));
}

/* ---- By squares, for a transpose ---- */

enum { SQUARE_BYTES = 16 }; /* of a side */

#ifdef __SSE2__
/* Each round riffles the first half of the elements into the second, which rotates an element's index by one
 * bit. When half of the bits have gone round, its row and its column have changed places. */
INLINE void transpose_square(int64_t bytes, char *to, int64_t to_stride, const char *from,
                             int64_t from_stride)
{
    const int64_t side = SQUARE_BYTES / bytes;
    __m128i lines[SQUARE_BYTES / 2];
    __m128i riffled[SQUARE_BYTES / 2];
    FOR_UNROLLED (int64_t i = 0; i < side; i++)
        lines[i] = _mm_loadu_si128((const void *)(from + i * from_stride));
    FOR_UNROLLED (int64_t round = 1; round < side; round *= 2) {
        FOR_UNROLLED (int64_t i = 0; i < side / 2; i++) {
            __m128i a = lines[i];
            __m128i b = lines[side / 2 + i];
            riffled[2 * i] = bytes == 2 ? _mm_unpacklo_epi16(a, b) : _mm_unpacklo_epi32(a, b);
            riffled[2 * i + 1] = bytes == 2 ? _mm_unpackhi_epi16(a, b) : _mm_unpackhi_epi32(a, b);
        }
        FOR_UNROLLED (int64_t i = 0; i < side; i++)
            lines[i] = riffled[i];
    }
    FOR_UNROLLED (int64_t i = 0; i < side; i++)
        _mm_storeu_si128((void *)(to + i * to_stride), lines[i]);
}
#else
INLINE void transpose_square(int64_t bytes, char *to, int64_t to_stride, const char *from,
                             int64_t from_stride)
{
    for (int64_t i = 0; i < SQUARE_BYTES / bytes; i++)
        for (int64_t j = 0; j < SQUARE_BYTES / bytes; j++)
            memcpy(to + i * to_stride + j * bytes, from + j * from_stride + i * bytes, bytes);
}
#endif

static bool is_transpose(Plane plane)
{
    return plane.columns.to == plane.bytes && plane.rows.from == plane.bytes && plane.bytes > 1 &&
           lesser(plane.rows.count, plane.columns.count) * plane.bytes >= SQUARE_BYTES;
}

/* Squares at the far edges overlap their neighbours. */
INLINE void copy_squares(int64_t bytes, Plane plane)
{
    const int64_t side = SQUARE_BYTES / bytes;
    for (int64_t left = 0; left < plane.columns.count; left += side) {
        for (int64_t top = 0; top < plane.rows.count; top += side) {
            int64_t row = lesser(top, plane.rows.count - side);
            int64_t column = lesser(left, plane.columns.count - side);
            transpose_square(bytes, plane.to + row * plane.rows.to + column * bytes, plane.rows.to,
                             plane.from + column * plane.columns.from + row * bytes, plane.columns.from);
        }
    }
}

/* ---- By elements ---- */

INLINE void copy_elements(int64_t bytes, Plane plane)
{
    for (int64_t row = 0; row < plane.rows.count; row++) {
        char *to = plane.to + row * plane.rows.to;
        const char *from = plane.from + row * plane.rows.from;
        for (int64_t column = 0; column < plane.columns.count; column++)
            memcpy(to + column * plane.columns.to, from + column * plane.columns.from, bytes);
    }
}

/* For a plane whose rows are not runs on both sides. */
INLINE void copy_across(int64_t bytes, Plane plane)
{
    if (bytes > 1 && (is_transpose(plane) || is_transpose(flipped(plane))))
        copy_squares(bytes, is_transpose(plane) ? plane : flipped(plane));
    else
        copy_elements(bytes, plane.columns.count < plane.rows.count ? flipped(plane) : plane);
}

static void copy_plane(Plane plane)
{
    bool runs = plane.columns.to == plane.bytes && plane.columns.from == plane.bytes;
    if (runs && plane.rows.from == 0 && plane.rows.to == plane.columns.count * plane.bytes)
        copy_by_doubling(plane);
    else if (runs)
        copy_rows(false, plane);
    else if (plane.columns.to == plane.bytes && plane.columns.from == 0)
        copy_rows(true, plane);
    else if (plane.bytes == 4)
        copy_across(4, plane);
    else if (plane.bytes == 2)
        copy_across(2, plane);
    else
        copy_across(1, plane);
}

/* `axes` run from the innermost outwards, and the first two are the plane's. */
static void copy_planes(const Axis *axes, int count, Plane plane)
{
    if (count <= 2) {
        copy_plane(plane);
        return;
    }
    Axis outer = axes[count - 1];
    for (int64_t i = 0; i < outer.count; i++, plane.to += outer.to, plane.from += outer.from)
        copy_planes(axes, count - 1, plane);
}

void strided_copy(const Shape *box, int64_t bytes, Strided to, Strided from)
{
    Axis axes[SHAPE_MAX_RANK];
    axes[0] = axes[1] = (Axis){.count = 1};
    int count = 0;
    for (int axis = box->rank - 1; axis >= 0; axis--)
        if (box->dims[axis] > 1)
            axes[count++] = (Axis){box->dims[axis], to.strides[axis] * bytes, from.strides[axis] * bytes};
    copy_planes(axes, count,
                (Plane){to.start, from.start, bytes, .rows = axes[1], .columns = axes[0],
                        .ahead = {.to = to.ahead * bytes, .from = from.ahead * bytes}});
}
