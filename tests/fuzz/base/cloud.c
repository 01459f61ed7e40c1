/* Point clouds in .npy, PLY, KITTI's .bin and depth PNG files. */
#include "tasks/contrast/cloud/cloud.h"

#include <math.h>
#include <png.h>
#include <stdlib.h>

#include "base/npy.h"
#include "tests/fuzz/fuzz.h"

void fuzz_begin(void)
{
    struct {
        char header[NPY_HEADER_BYTES];
        float points[2][6];
    } array = {.points = {{1, 2, 3, 0, 0.5F, 1}, {4, 5, NAN, 1, 1, 1}}};
    npy_header(2, 6, array.header);
    fuzz_seed(&array, sizeof array);
    fuzz_seed(array.points, sizeof array.points);
    fuzz_seed_text(
        "ply\nformat ascii 1.0\nelement face 1\nproperty list uchar int vertex_indices\n"
        "element vertex 2\nproperty float x\nproperty float y\nproperty double z\nproperty uchar red\n"
        "property uchar green\nproperty uchar blue\nend_header\n2 0 1\n1 2 3 4 5 6\n1e3 nan 2 0 0 0\n");
    fuzz_seed_text("ply\nformat binary_big_endian 1.0\ncomment c\nelement vertex 1\nproperty short x\n"
                   "property int y\nproperty float z\nend_header\n0123456789");

    uint8_t file[256];
    png_alloc_size_t bytes = sizeof file;
    png_image depth = {.version = PNG_IMAGE_VERSION, .width = 2, .height = 2, .format = PNG_FORMAT_LINEAR_Y};
    REQUIRE(png_image_write_to_memory(&depth, file, &bytes, 0, (uint16_t[]){0, 900, 1000, 1100}, 0, NULL));
    fuzz_seed(file, bytes);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    static const ContrastData settings = {.intrinsics = {525, 525, 320, 240}, .depth_scale = 1000};
    Cloud *cloud = NULL;
    if (cloud_decode(&(CloudFile){"scan.bin", data, bytes, &settings}, &cloud) != STATUS_OK)
        return;
    REQUIRE(cloud->count > 0);
    for (const Point *point = cloud->points; point < cloud->points + cloud->count; point++) {
        for (int axis = 0; axis < CLOUD_AXES; axis++) {
            REQUIRE(isfinite(point->at[axis]));
            REQUIRE(!cloud->coloured || (point->colour[axis] >= 0 && point->colour[axis] <= 1));
        }
    }
    free(cloud);
}
