/* GIF through giflib: the first frame. Data sets gathered from the web hold some, named as JPEGs. */
#include <gif_lib.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "loader/image/formats.h"

typedef struct {
    Decoding *decoding;
    size_t offset;
    bool past_end;
    int clear; /* the transparent index, which also lies around a small frame; or NO_TRANSPARENT_COLOR */
} GifInput;

static int on_read(GifFileType *gif, GifByteType *out, int wanted)
{
    GifInput *input = gif->UserData;
    size_t bytes = MIN((size_t)wanted, input->decoding->bytes - input->offset);
    memcpy(out, input->decoding->data + input->offset, bytes);
    input->offset += bytes;
    input->past_end |= bytes < (size_t)wanted;
    return (int)bytes;
}

static Status failure(const GifInput *input, int error)
{
    if (input->past_end)
        return decoding_truncated();
    if (error == D_GIF_ERR_NOT_ENOUGH_MEM)
        return FAIL(STATUS_FAILED, "no memory to decode the GIF");
    return FAIL(STATUS_DAMAGED, "invalid GIF (%s)", error ? GifErrorString(error) : "it has no frame");
}

static bool read_extension(GifFileType *gif, GifInput *input)
{
    int code = 0;
    GifByteType *block = NULL;
    GraphicsControlBlock control;
    bool sound = DGifGetExtension(gif, &code, &block);
    if (sound && block && code == GRAPHICS_EXT_FUNC_CODE && DGifExtensionToGCB(block[0], block + 1, &control))
        input->clear = control.TransparentColor;
    while (sound && block)
        sound = DGifGetExtensionNext(gif, &block);
    return sound;
}

static bool find_frame(GifFileType *gif, GifInput *input)
{
    GifRecordType type = UNDEFINED_RECORD_TYPE;
    while (DGifGetRecordType(gif, &type) && type == EXTENSION_RECORD_TYPE)
        if (!read_extension(gif, input))
            return false;
    return type == IMAGE_DESC_RECORD_TYPE && DGifGetImageDesc(gif);
}

/* With no palette, an index is a grey. */
static void paint(const GifFileType *gif, int index, uint8_t *pixel)
{
    const ColorMapObject *palette = gif->Image.ColorMap ? gif->Image.ColorMap : gif->SColorMap;
    if (palette && index < palette->ColorCount)
        memcpy(pixel, &palette->Colors[index], IMAGE_CHANNELS);
    else
        memset(pixel, palette ? 0 : index, IMAGE_CHANNELS);
    const GifInput *input = gif->UserData;
    if (index == input->clear)
        tone_cover(&input->decoding->tone, pixel, 0, false);
}

static bool read_rows(GifFileType *gif, Image frame, int first, int stride)
{
    GifPixelType *indices = memory_new((size_t)frame.width, sizeof *indices);
    int y = first;
    for (; y < frame.height && DGifGetLine(gif, indices, frame.width); y += stride)
        for (int x = 0; x < frame.width; x++)
            paint(gif, indices[x], image_at(frame, x, y));
    free(indices);
    return y >= frame.height;
}

static Status read_frame(GifFileType *gif, GifInput *input)
{
    if (!find_frame(gif, input))
        return failure(input, gif->Error);
    Rect place = {gif->Image.Left, gif->Image.Top, gif->Image.Width, gif->Image.Height};
    TRY(decoding_set_extent(input->decoding, place.width, place.height));
    TRY(decoding_allocate(input->decoding, MAX(gif->SWidth, place.x + place.width),
                          MAX(gif->SHeight, place.y + place.height)));
    Image image = input->decoding->image;
    for (int y = 0; (place.width < image.width || place.height < image.height) && y < image.height; y++)
        for (int x = 0; x < image.width; x++)
            if (x < place.x || x >= place.x + place.width || y < place.y || y >= place.y + place.height)
                paint(gif, MAX(0, input->clear), image_at(image, x, y));

    /* Interlacing stores every eighth row, and then three times over the rows halfway between. */
    Image frame = image_part(image, place);
    int stride = gif->Image.Interlace ? 8 : 1;
    bool sound = read_rows(gif, frame, 0, stride);
    for (; sound && stride > 1; stride /= 2)
        sound = read_rows(gif, frame, stride / 2, stride);
    return sound ? STATUS_OK : failure(input, gif->Error);
}

Status decode_gif(Decoding *decoding)
{
    GifInput input = {.decoding = decoding, .clear = NO_TRANSPARENT_COLOR};
    int error = 0;
    GifFileType *gif = DGifOpen(&input, on_read, &error);
    if (!gif)
        return failure(&input, error);
    Status status = read_frame(gif, &input);
    DGifCloseFile(gif, &error);
    return status;
}
