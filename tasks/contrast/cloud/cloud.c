/* Tells a cloud's format, reads those that are plain tables, and puts the points into one form. */
#include "tasks/contrast/cloud/formats.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/npy.h"

/* Scanners mark a missing reading with the largest float too, and squares of distances must stay finite. */
static const double FARTHEST = 1e12;

enum { KITTI_COLUMNS = 4, NUSCENES_COLUMNS = 5 };

static bool ends_with(const char *name, const char *ending)
{
    return strlen(name) >= strlen(ending) && strcasecmp(name + strlen(name) - strlen(ending), ending) == 0;
}

bool cloud_is_name(const char *name)
{
    return ends_with(name, ".npy") || ends_with(name, ".ply") || ends_with(name, ".bin");
}

bool cloud_is_depth_name(const char *name)
{
    return ends_with(name, ".png");
}

Status cloud_begin(CloudBuilder *builder, int64_t points, bool coloured)
{
    if (points > CLOUD_MAX_POINTS)
        return FAIL(STATUS_DAMAGED, "it has more than %s points; thin it or cut it into tiles",
                    text_count(CLOUD_MAX_POINTS).text);
    builder->cloud = malloc(cloud_bytes(points));
    if (!builder->cloud)
        return FAIL(STATUS_FAILED, "no memory for %s points", text_count(points).text);
    *builder->cloud = (Cloud){.coloured = coloured};
    return STATUS_OK;
}

void cloud_add(CloudBuilder *builder, const double fields[CLOUD_FIELDS])
{
    Cloud *cloud = builder->cloud;
    for (int i = 0; i < (cloud->coloured ? CLOUD_FIELDS : CLOUD_AXES); i++) {
        if (!(fabs(fields[i]) <= FARTHEST)) {
            cloud->dropped++;
            return;
        }
    }
    if (cloud->count == 0)
        memcpy(builder->origin, fields, sizeof builder->origin);
    Point *point = &cloud->points[cloud->count++];
    for (int axis = 0; axis < CLOUD_AXES; axis++) {
        point->at[axis] = (float)(fields[axis] - builder->origin[axis]);
        point->colour[axis] = cloud->coloured ? (float)fields[CLOUD_AXES + axis] : 0;
    }
}

static void centre(Cloud *cloud)
{
    for (int axis = 0; axis < CLOUD_AXES; axis++) {
        double sum = 0;
        for (int i = 0; i < cloud->count; i++)
            sum += cloud->points[i].at[axis];
        for (int i = 0; i < cloud->count; i++)
            cloud->points[i].at[axis] -= (float)(sum / cloud->count);
    }
}

/* Brings colours into [0, 1]. Where the format does not say what is `full`, the largest value tells floats
 * from 8 and 16 bits. Columns with negative values are normals, not colours. */
static void scale_colours(Cloud *cloud, double full)
{
    float most = 0;
    for (int i = 0; i < cloud->count && cloud->coloured; i++) {
        for (int channel = 0; channel < CLOUD_AXES; channel++) {
            most = fmaxf(most, cloud->points[i].colour[channel]);
            cloud->coloured &= cloud->points[i].colour[channel] >= 0;
        }
    }
    if (full == 0)
        full = most < 2 ? 1 : most <= UINT8_MAX ? UINT8_MAX : UINT16_MAX;
    for (int i = 0; i < cloud->count && cloud->coloured; i++)
        for (int channel = 0; channel < CLOUD_AXES; channel++)
            cloud->points[i].colour[channel] = fminf(cloud->points[i].colour[channel] / (float)full, 1);
}

static Status read_table(const Npy *array, CloudBuilder *builder)
{
    const int64_t *dims = array->shape.dims;
    bool by_field = dims[1] > CLOUD_MAX_COLUMNS; /* a row for each field, and a column for each point */
    int64_t points = dims[by_field];
    int64_t columns = dims[!by_field];
    if (array->shape.rank != 2 || npy_holds_strings(array) || columns < CLOUD_AXES ||
        columns > CLOUD_MAX_COLUMNS)
        return FAIL(STATUS_DAMAGED,
                    "the array is not a cloud; it needs a row x y z, or x y z r g b, a point");
    TRY(cloud_begin(builder, points, columns >= CLOUD_FIELDS));
    bool fields_apart = by_field != array->fortran_order;
    for (int64_t point = 0; point < points; point++) {
        double fields[CLOUD_FIELDS] = {0};
        for (int64_t i = 0; i < columns && i < CLOUD_FIELDS; i++) {
            int64_t element = fields_apart ? i * points + point : point * columns + i;
            fields[i] = npy_number(array->type, array->data + (size_t)element * array->type.bytes);
        }
        cloud_add(builder, fields);
    }
    return STATUS_OK;
}

static Status read_array(const CloudFile *file, CloudBuilder *builder)
{
    Npy array;
    TRY(npy_parse(file->data, file->bytes, &array));
    return read_table(&array, builder);
}

static Status read_scan(const CloudFile *file, CloudBuilder *builder)
{
    int columns = cloud_scan_columns(file);
    size_t row_bytes = (size_t)columns * sizeof(float);
    if (file->bytes % row_bytes != 0)
        return FAIL(STATUS_DAMAGED,
                    "the file is cut short, or does not have %d floats a point (data.point_columns)",
                    columns);
    Npy table = {.type = {.kind = 'f', .bytes = sizeof(float)},
                 .shape = SHAPE((int64_t)(file->bytes / row_bytes), columns),
                 .data = file->data};
    return read_table(&table, builder);
}

static bool starts_with(const CloudFile *file, const char *signature)
{
    return file->bytes >= strlen(signature) && memcmp(file->data, signature, strlen(signature)) == 0;
}

typedef Status CloudReader(const CloudFile *file, CloudBuilder *builder);

static CloudReader *find_reader(const CloudFile *file)
{
    if (npy_recognises(file->data, file->bytes))
        return read_array;
    if (starts_with(file, "\x89PNG"))
        return cloud_read_depth;
    if (starts_with(file, "ply\n") || starts_with(file, "ply\r") || ends_with(file->name, ".ply"))
        return cloud_read_ply;
    return ends_with(file->name, ".bin") ? read_scan : NULL;
}

bool cloud_is_scan(const CloudFile *file)
{
    return find_reader(file) == read_scan;
}

int cloud_scan_columns(const CloudFile *file)
{
    int usual = ends_with(file->name, ".pcd.bin") ? NUSCENES_COLUMNS : KITTI_COLUMNS;
    return file->settings->point_columns ? (int)file->settings->point_columns : usual;
}

double cloud_longest_side(const Cloud *cloud)
{
    float longest = 0;
    for (int axis = 0; axis < CLOUD_AXES; axis++) {
        float low = cloud->points[0].at[axis];
        float high = low;
        for (int i = 1; i < cloud->count; i++) {
            low = fminf(low, cloud->points[i].at[axis]);
            high = fmaxf(high, cloud->points[i].at[axis]);
        }
        longest = fmaxf(longest, high - low);
    }
    return longest;
}

static Status read_any(const CloudFile *file, CloudBuilder *builder)
{
    if (file->bytes == 0)
        return FAIL(STATUS_DAMAGED, "the file is empty");
    CloudReader *read = find_reader(file);
    return read ? read(file, builder)
                : FAIL(STATUS_DAMAGED, "it is not a .npy, PLY, KITTI .bin or depth PNG file");
}

Status cloud_decode(const CloudFile *file, Cloud **cloud)
{
    CloudBuilder builder = {0};
    Status status = read_any(file, &builder);
    if (status == STATUS_OK && builder.cloud->count == 0)
        status = FAIL(STATUS_DAMAGED, "it has no %spoints", builder.cloud->dropped ? "finite " : "");
    if (status != STATUS_OK) {
        free(builder.cloud);
        return status;
    }
    centre(builder.cloud);
    scale_colours(builder.cloud, builder.full_colour);
    *cloud = builder.cloud;
    return STATUS_OK;
}
