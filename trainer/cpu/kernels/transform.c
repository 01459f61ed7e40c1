/* Winograd's transforms, each applied along one axis and then the other, to a vector of channels at a time.
 *
 * Small tiles interpolate at 0, 1, -1, 2 and infinity. Large ones use 0, 5/8, -5/8, 3/2, -3/2 and infinity,
 * which round several times less than the customary whole numbers. */
#include "trainer/cpu/kernels/transform.h"

#include "trainer/cpu/kernels/convert.h"
#include "trainer/cpu/parallel.h"

enum { MAX_SIDE = LARGE_TILE + FILTER_SIDE - 1 };

INLINE void small_line(Transform transform, const Vector *in, Vector *out)
{
    switch (transform) {
    case TRANSFORM_INPUT:
        out[3] = in[3] - in[1];
        out[0] = 2 * (in[0] - in[2]) + out[3];
        out[1] = in[3] - in[2] - 2 * in[1];
        out[2] = in[3] + 2 * in[1] - 3 * in[2];
        out[4] = in[4] - in[2] - 2 * out[3];
        break;
    case TRANSFORM_OUTPUT:
        out[0] = in[1] + in[2] + in[0] + in[3];
        out[1] = in[1] - in[2] + 2 * in[3];
        out[2] = in[1] + in[2] + 4 * in[3] + in[4];
        break;
    case TRANSFORM_OUTPUT_GRADIENT:
        out[0] = in[0];
        out[1] = in[0] + in[2] + in[1];
        out[2] = in[0] + in[2] - in[1];
        out[3] = in[0] + 2 * in[1] + 4 * in[2];
        out[4] = in[2];
        break;
    case TRANSFORM_FILTER:
        out[0] = in[0] * 0.5F;
        out[1] = (in[0] + in[2] + in[1]) * -0.5F;
        out[2] = (in[0] + in[2] - in[1]) * (-1.0F / 6);
        out[3] = (in[0] + 2 * in[1] + 4 * in[2]) * (1.0F / 6);
        out[4] = in[2];
        break;
    case TRANSFORM_FILTER_GRADIENT: {
        Vector even = in[1] * -0.5F - in[2] * (1.0F / 6);
        out[0] = even + in[0] * 0.5F + in[3] * (1.0F / 6);
        out[1] = in[1] * -0.5F + in[2] * (1.0F / 6) + in[3] * (2.0F / 6);
        out[2] = even + in[3] * (4.0F / 6) + in[4];
        break;
    }
    }
}

INLINE void butterfly(Vector even, float point, Vector odd, Vector *out)
{
    out[0] = even + point * odd;
    out[1] = even - point * odd;
}

INLINE void large_line(Transform transform, const Vector *in, Vector *out)
{
    const float a = 0.625F;
    const float b = 1.5F;
    /* The denominators of Lagrange's formula, which the filter carries. */
    const float at_0 = 1 / (a * a * b * b);
    const float at_a = 1 / (2 * a * a * (a * a - b * b));
    const float at_b = 1 / (2 * b * b * (b * b - a * a));
    switch (transform) {
    case TRANSFORM_INPUT:
        out[0] = in[4] - (a * a + b * b) * in[2] + a * a * b * b * in[0];
        butterfly(in[4] - b * b * in[2], a, in[3] - b * b * in[1], out + 1);
        butterfly(in[4] - a * a * in[2], b, in[3] - a * a * in[1], out + 3);
        out[5] = in[5] - (a * a + b * b) * in[3] + a * a * b * b * in[1];
        break;
    case TRANSFORM_OUTPUT:
        out[0] = in[0] + (in[1] + in[2]) + (in[3] + in[4]);
        out[1] = a * (in[1] - in[2]) + b * (in[3] - in[4]);
        out[2] = a * a * (in[1] + in[2]) + b * b * (in[3] + in[4]);
        out[3] = in[5] + a * a * a * (in[1] - in[2]) + b * b * b * (in[3] - in[4]);
        break;
    case TRANSFORM_OUTPUT_GRADIENT:
        out[0] = in[0];
        butterfly(in[0] + a * a * in[2], a, in[1] + a * a * in[3], out + 1);
        butterfly(in[0] + b * b * in[2], b, in[1] + b * b * in[3], out + 3);
        out[5] = in[3];
        break;
    case TRANSFORM_FILTER:
        out[0] = at_0 * in[0];
        butterfly(at_a * in[0] + at_a * a * a * in[2], at_a * a, in[1], out + 1);
        butterfly(at_b * in[0] + at_b * b * b * in[2], at_b * b, in[1], out + 3);
        out[5] = in[2];
        break;
    case TRANSFORM_FILTER_GRADIENT:
        out[0] = at_0 * in[0] + at_a * (in[1] + in[2]) + at_b * (in[3] + in[4]);
        out[1] = at_a * a * (in[1] - in[2]) + at_b * b * (in[3] - in[4]);
        out[2] = in[5] + at_a * a * a * (in[1] + in[2]) + at_b * b * b * (in[3] + in[4]);
        break;
    }
}

INLINE void transform_line(Transform transform, int tile, const Vector *in, Vector *out)
{
    if (tile == SMALL_TILE)
        small_line(transform, in, out);
    else
        large_line(transform, in, out);
}

/* A square of pixels or taps. Those outside `rows` and `columns` are read as 0, and not written. */
typedef struct {
    void *values;
    bool is_bf16;
    int64_t corner; /* may lie before `values` */
    int64_t row_stride;
    int64_t column_stride;
    Reach rows;
    Reach columns;
} Patch;

INLINE int patch_side(Transform transform, int tile)
{
    if (transform == TRANSFORM_FILTER || transform == TRANSFORM_FILTER_GRADIENT)
        return FILTER_SIDE;
    return transform == TRANSFORM_INPUT ? tile + FILTER_SIDE - 1 : tile;
}

/* Hides a pointer's origin. The compiler would otherwise work out all 36 addresses ahead, and spill them. */
INLINE float *opaque(float *pointer)
{
    __asm__("" : "+r"(pointer));
    return pointer;
}

INLINE bool within(Reach reach, int i)
{
    return i >= reach.first && i < reach.end;
}

INLINE Vector patch_load(Patch patch, int i, int j)
{
    int64_t at = patch.corner + i * patch.row_stride + j * patch.column_stride;
    return patch.is_bf16 ? vector_read(DTYPE_BF16, patch.values, at, LANES)
                         : vector_load((const float *)patch.values + at);
}

INLINE void patch_store(Patch patch, int i, int j, Vector value)
{
    int64_t at = patch.corner + i * patch.row_stride + j * patch.column_stride;
    if (patch.is_bf16)
        vector_write(DTYPE_BF16, patch.values, at, LANES, value);
    else
        vector_store((float *)patch.values + at, value);
}

INLINE void to_points(Transform transform, int tile, bool whole, Patch patch, float *points, int64_t stride)
{
    const int side = patch_side(transform, tile);
    const int across = tile + FILTER_SIDE - 1;
    Vector half[MAX_SIDE][MAX_SIDE];
    Vector in[MAX_SIDE];
    Vector out[MAX_SIDE];
    FOR_UNROLLED (int i = 0; i < side; i++) {
        FOR_UNROLLED (int j = 0; j < side; j++)
            in[j] = whole || (within(patch.rows, i) && within(patch.columns, j)) ? patch_load(patch, i, j)
                                                                                 : (Vector){0};
        transform_line(transform, tile, in, half[i]);
    }
    FOR_UNROLLED (int j = 0; j < across; j++) {
        FOR_UNROLLED (int i = 0; i < side; i++)
            in[i] = half[i][j];
        transform_line(transform, tile, in, out);
        FOR_UNROLLED (int i = 0; i < across; i++, points = opaque(points + stride))
            vector_store(points, out[i]);
    }
}

INLINE void from_points(Transform transform, int tile, bool whole, Patch patch, float *points, int64_t stride)
{
    const int side = patch_side(transform, tile);
    const int across = tile + FILTER_SIDE - 1;
    Vector half[MAX_SIDE][MAX_SIDE];
    Vector in[MAX_SIDE];
    Vector out[MAX_SIDE];
    FOR_UNROLLED (int j = 0; j < across; j++) {
        FOR_UNROLLED (int i = 0; i < across; i++, points = opaque(points + stride))
            in[i] = vector_load(points);
        transform_line(transform, tile, in, half[j]);
    }
    FOR_UNROLLED (int i = 0; i < side; i++) {
        FOR_UNROLLED (int j = 0; j < across; j++)
            in[j] = half[j][i];
        transform_line(transform, tile, in, out);
        FOR_UNROLLED (int j = 0; j < side; j++)
            if (whole || (within(patch.rows, i) && within(patch.columns, j)))
                patch_store(patch, i, j, out[j]);
    }
}

/* `whole` promises that nothing of the patch is outside. */
INLINE void transform_patch(Transform transform, int tile, bool whole, Patch patch, Spectrum spectrum,
                            int row)
{
    int64_t stride = spectrum_stride(spectrum.rows, spectrum.columns);
    float *points = spectrum.values + (int64_t)row * spectrum.columns;
    for (int c = 0; c < spectrum.columns; c += LANES, patch.corner += LANES) {
        if (transform == TRANSFORM_OUTPUT || transform == TRANSFORM_FILTER_GRADIENT)
            from_points(transform, tile, whole, patch, points + c, stride);
        else
            to_points(transform, tile, whole, patch, points + c, stride);
    }
}

INLINE void tiles_loop(Transform transform, int tile, const Tiling *tiling, int64_t first, Pixels pixels,
                       Spectrum spectrum, Reach rows)
{
    const int side = patch_side(transform, tile);
    const int margin = transform == TRANSFORM_INPUT ? 1 : 0;
    const Volume tiles = {.size = {1, tiling->down, tiling->across}};
    Place place = volume_place(&tiles, first);
    for (int row = rows.first; row < rows.end; row++, place_advance(&tiles, &place)) {
        int top = place.at[AXIS_HEIGHT] * tile - margin;
        int left = place.at[AXIS_WIDTH] * tile - margin;
        Patch patch = {.values = pixels.values,
                       .is_bf16 = pixels.is_bf16,
                       .corner = (((int64_t)place.sample * tiling->height + top) * tiling->width + left) *
                                 pixels.stride,
                       .row_stride = tiling->width * pixels.stride,
                       .column_stride = pixels.stride,
                       .rows = {-top, tiling->height - top},
                       .columns = {-left, tiling->width - left}};
        if (top >= 0 && left >= 0 && patch.rows.end >= side && patch.columns.end >= side)
            transform_patch(transform, tile, true, patch, spectrum, row);
        else
            transform_patch(transform, tile, false, patch, spectrum, row);
    }
}

void transform_tiles(Transform transform, const Tiling *tiling, int64_t first, int planes, Pixels pixels,
                     Spectrum spectrum)
{
    int tiles = spectrum.rows / planes;
    for (int row = 0; row < spectrum.rows; row += tiles, first += tiling->down * tiling->across)
        FOR_UNROLLED (int kind = TRANSFORM_INPUT; kind <= TRANSFORM_OUTPUT_GRADIENT; kind++)
            FOR_UNROLLED (int tile = SMALL_TILE; tile <= LARGE_TILE; tile++)
                FOR_UNROLLED (int narrow = 0; narrow <= 1; narrow++)
                    if (kind == (int)transform && tile == tiling->side && narrow == pixels.is_bf16)
                        tiles_loop(kind, tile, tiling, first, (Pixels){pixels.values, pixels.stride, narrow},
                                   spectrum, (Reach){row, row + tiles});
}

void transform_filters(Transform transform, const Tiling *tiling, Filters filters, Spectrum spectrum,
                       int first, int rows)
{
    Patch patch = {.values = filters.values,
                   .row_stride = FILTER_SIDE * filters.tap_stride,
                   .column_stride = filters.tap_stride};
    for (int row = first; row < first + rows; row++, patch.corner += filters.row_stride)
        FOR_UNROLLED (int kind = TRANSFORM_FILTER; kind <= TRANSFORM_FILTER_GRADIENT; kind++)
            FOR_UNROLLED (int tile = SMALL_TILE; tile <= LARGE_TILE; tile++)
                if (kind == (int)transform && tile == tiling->side)
                    transform_patch(kind, tile, true, patch, spectrum, row);
}

static Tiling tiling_with(const Volume *images, int side)
{
    Tiling tiling = {.side = side, .height = images->size[AXIS_HEIGHT], .width = images->size[AXIS_WIDTH]};
    tiling.points = (side + FILTER_SIDE - 1) * (side + FILTER_SIDE - 1);
    tiling.down = (int)divide_up(tiling.height, side);
    tiling.across = (int)divide_up(tiling.width, side);
    tiling.count = (int64_t)images->samples * images->size[AXIS_DEPTH] * tiling.down * tiling.across;
    return tiling;
}

Tiling tiling_of(const Volume *images)
{
    Tiling small = tiling_with(images, SMALL_TILE);
    Tiling large = tiling_with(images, LARGE_TILE);
    return small.count * small.points <= large.count * large.points ? small : large;
}
