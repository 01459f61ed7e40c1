/* Reads the orientation tag and turns pixels by it. */
#include "loader/image/orientation.h"

#include <string.h>

#include "base/memory.h"

enum { TIFF_HEADER_BYTES = 8, ENTRY_BYTES = 12, TAG_ORIENTATION = 0x0112, TYPE_LONG = 4 };

Orientation orientation_from_tag(unsigned value)
{
    static const Orientation by_tag[] = {
        [2] = {.mirror_x = true},
        [3] = {.mirror_x = true, .mirror_y = true},
        [4] = {.mirror_y = true},
        [5] = {.transpose = true},
        [6] = {.mirror_y = true, .transpose = true},
        [7] = {.mirror_x = true, .mirror_y = true, .transpose = true},
        [8] = {.mirror_x = true, .transpose = true},
    };
    return by_tag[value < COUNT_OF(by_tag) ? value : 0];
}

static uint32_t read_number(const uint8_t *at, int bytes, bool big_endian)
{
    uint32_t number = 0;
    for (int i = 0; i < bytes; i++)
        number = number << 8 | at[big_endian ? i : bytes - 1 - i];
    return number;
}

Orientation orientation_from_exif(const uint8_t *exif, size_t bytes)
{
    static const char prefix[] = "Exif\0";
    if (bytes >= sizeof prefix && memcmp(exif, prefix, sizeof prefix) == 0) {
        exif += sizeof prefix;
        bytes -= sizeof prefix;
    }
    if (bytes < TIFF_HEADER_BYTES || (memcmp(exif, "MM", 2) != 0 && memcmp(exif, "II", 2) != 0))
        return (Orientation){0};
    bool big_endian = exif[0] == 'M';
    size_t directory = read_number(exif + 4, 4, big_endian);
    if (directory + 2 > bytes)
        return (Orientation){0};

    uint32_t entries = read_number(exif + directory, 2, big_endian);
    for (size_t at = directory + 2; entries > 0 && at + ENTRY_BYTES <= bytes; at += ENTRY_BYTES, entries--) {
        if (read_number(exif + at, 2, big_endian) != TAG_ORIENTATION)
            continue;
        int value_bytes = read_number(exif + at + 2, 2, big_endian) == TYPE_LONG ? 4 : 2;
        return orientation_from_tag(read_number(exif + at + 8, value_bytes, big_endian));
    }
    return (Orientation){0};
}

bool orientation_is_upright(Orientation orientation)
{
    return !orientation.mirror_x && !orientation.mirror_y && !orientation.transpose;
}

Extent orientation_extent(Orientation orientation, Extent stored)
{
    return orientation.transpose ? (Extent){stored.height, stored.width} : stored;
}

Rect orientation_stored_rect(Orientation orientation, Extent stored, Rect upright)
{
    Rect rect = orientation.transpose ? (Rect){upright.y, upright.x, upright.height, upright.width} : upright;
    if (orientation.mirror_x)
        rect.x = stored.width - rect.x - rect.width;
    if (orientation.mirror_y)
        rect.y = stored.height - rect.y - rect.height;
    return rect;
}

void orientation_apply(Orientation orientation, Image stored, Image upright)
{
    ptrdiff_t along_x = orientation.mirror_x ? -IMAGE_CHANNELS : IMAGE_CHANNELS;
    ptrdiff_t along_y = orientation.mirror_y ? -(ptrdiff_t)stored.stride : (ptrdiff_t)stored.stride;
    ptrdiff_t across = orientation.transpose ? along_y : along_x;
    ptrdiff_t down = orientation.transpose ? along_x : along_y;
    const uint8_t *corner = image_at(stored, orientation.mirror_x ? stored.width - 1 : 0,
                                     orientation.mirror_y ? stored.height - 1 : 0);
    for (int y = 0; y < upright.height; y++)
        for (int x = 0; x < upright.width; x++)
            memcpy(image_at(upright, x, y), corner + y * down + x * across, IMAGE_CHANNELS);
}
