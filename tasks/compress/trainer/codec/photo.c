/* Squared error, PSNR and MS-SSIM. */
#include "tasks/compress/trainer/codec/photo.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"

enum { WINDOW = 11, SCALES = 5 };

static const double WINDOW_DEVIATION = 1.5;
static const double SCALE_WEIGHTS[SCALES] = {0.0448, 0.2856, 0.3001, 0.2363, 0.1333};
static const float MEAN_CONSTANT = 0.01F * 0.01F;
static const float VARIANCE_CONSTANT = 0.03F * 0.03F;

static Status lack_memory(int height, int width)
{
    return FAIL(STATUS_FAILED, "there is no memory for an image of %d x %d pixels", width, height);
}

Status photo_allocate(int height, int width, Photo *photo)
{
    *photo = (Photo){calloc((size_t)height * (size_t)width, PHOTO_CHANNELS), height, width};
    return photo->pixels ? STATUS_OK : lack_memory(height, width);
}

double photo_squared_error(Photo a, Photo b)
{
    size_t count = photo_pixels(a) * PHOTO_CHANNELS;
    int64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (a.pixels[i] - b.pixels[i]) * (a.pixels[i] - b.pixels[i]);
    return (double)sum / (double)count / (UINT8_MAX * UINT8_MAX);
}

double psnr_of(double squared_error)
{
    return -10 * log10(fmax(squared_error, 1e-10));
}

/* ---- MS-SSIM ---- */

/* One channel of both images, at one scale. */
typedef struct {
    float *a;
    float *b;
    int height;
    int width;
} Pair;

enum { MEAN_A, MEAN_B, SQUARES, PRODUCT, MOMENTS };

typedef struct {
    double structure;  /* with contrast */
    double similarity; /* that times luminance */
} Comparison;

/* An image that is smaller than the window gets a window of its own size. */
static int gaussian_window(int side, float weights[WINDOW])
{
    int taps = MIN(side, WINDOW);
    double total = 0;
    for (int i = 0; i < taps; i++)
        total += weights[i] = (float)exp(-pow((i - (taps - 1) / 2.0) / WINDOW_DEVIATION, 2) / 2);
    for (int i = 0; i < taps; i++)
        weights[i] = (float)(weights[i] / total);
    return taps;
}

/* The window's moments down the columns from row y, as [MOMENTS, width]. */
static void blur_down(Pair pair, int y, const float *weights, int taps, float *restrict moments)
{
    int width = pair.width;
    for (int i = 0; i < taps; i++) {
        const float *a = pair.a + (size_t)(y + i) * (size_t)width;
        const float *b = pair.b + (size_t)(y + i) * (size_t)width;
#pragma omp simd
        for (int x = 0; x < width; x++) {
            moments[MEAN_A * width + x] += weights[i] * a[x];
            moments[MEAN_B * width + x] += weights[i] * b[x];
            moments[SQUARES * width + x] += weights[i] * (a[x] * a[x] + b[x] * b[x]);
            moments[PRODUCT * width + x] += weights[i] * a[x] * b[x];
        }
    }
}

/* Sums over the windows that start in row y. */
static Comparison compare_row(Pair pair, int y, const float *weights, int taps)
{
    int width = pair.width;
    float *down = memory_new((size_t)width, sizeof(float) * MOMENTS * 2);
    float *moments = down + (size_t)width * MOMENTS;
    blur_down(pair, y, weights, taps, down);
    for (int i = 0; i < taps; i++) {
#pragma omp simd
        for (int x = 0; x <= MOMENTS * width - taps; x++)
            moments[x] += weights[i] * down[x + i];
    }
    Comparison sums = {0};
    for (int x = 0; x <= width - taps; x++) {
        float a = moments[MEAN_A * width + x];
        float b = moments[MEAN_B * width + x];
        float structure = (2 * (moments[PRODUCT * width + x] - a * b) + VARIANCE_CONSTANT) /
                          (moments[SQUARES * width + x] - (a * a + b * b) + VARIANCE_CONSTANT);
        sums.structure += structure;
        sums.similarity += structure * (2 * a * b + MEAN_CONSTANT) / (a * a + b * b + MEAN_CONSTANT);
    }
    free(down);
    return sums;
}

static Comparison compare(Pair pair)
{
    float weights[WINDOW];
    int taps = gaussian_window(MIN(pair.height, pair.width), weights);
    int rows = pair.height - taps + 1;
    Comparison *sums = memory_new((size_t)rows, sizeof *sums);
#pragma omp parallel for
    for (int y = 0; y < rows; y++)
        sums[y] = compare_row(pair, y, weights, taps);
    double windows = (double)rows * (pair.width - taps + 1);
    Comparison mean = {0};
    for (int y = 0; y < rows; y++) {
        mean.structure += sums[y].structure / windows;
        mean.similarity += sums[y].similarity / windows;
    }
    free(sums);
    return mean;
}

/* In place. An odd side gets a line of zeros first, as in pytorch-msssim, which published figures use. */
static void halve(float *values, int height, int width)
{
    float *next = values;
    for (int y = -(height % 2); y < height; y += 2) {
        for (int x = -(width % 2); x < width; x += 2) {
            float sum = 0;
            for (int corner = 0; corner < 4; corner++)
                if (y + corner / 2 >= 0 && x + corner % 2 >= 0)
                    sum += values[(int64_t)(y + corner / 2) * width + x + corner % 2];
            *next++ = sum / 4;
        }
    }
}

static double compare_scales(Pair pair)
{
    double product = 1;
    double weights = 0;
    for (int scale = 0;; scale++) {
        Comparison mean = compare(pair);
        Pair half = {pair.a, pair.b, (pair.height + 1) / 2, (pair.width + 1) / 2};
        bool last = scale == SCALES - 1 || MIN(half.height, half.width) < WINDOW;
        product *= pow(fmax(last ? mean.similarity : mean.structure, 0), SCALE_WEIGHTS[scale]);
        weights += SCALE_WEIGHTS[scale];
        if (last)
            return scale == SCALES - 1 ? product : pow(product, 1 / weights);
        halve(pair.a, pair.height, pair.width);
        halve(pair.b, pair.height, pair.width);
        pair = half;
    }
}

Status photo_ms_ssim(Photo a, Photo b, double *similarity)
{
    size_t count = photo_pixels(a);
    float *values = calloc(2 * count, sizeof *values);
    if (!values)
        return lack_memory(a.height, a.width);
    *similarity = 0;
    for (size_t c = 0; c < PHOTO_CHANNELS; c++) {
        for (size_t i = 0; i < count; i++) {
            values[i] = (float)a.pixels[i * PHOTO_CHANNELS + c] / UINT8_MAX;
            values[count + i] = (float)b.pixels[i * PHOTO_CHANNELS + c] / UINT8_MAX;
        }
        *similarity += compare_scales((Pair){values, values + count, a.height, a.width}) / PHOTO_CHANNELS;
    }
    free(values);
    return STATUS_OK;
}
