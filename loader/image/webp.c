/* WebP through libwebp. The decoder of animations reads stills too, and gives an animation's first frame. */
#include <errno.h>
#include <webp/demux.h>

#include "loader/image/formats.h"

static Orientation find_orientation(const WebPDemuxer *demuxer)
{
    Orientation orientation = {0};
    WebPChunkIterator exif;
    if (WebPDemuxGetChunk(demuxer, "EXIF", 1, &exif))
        orientation = orientation_from_exif(exif.chunk.bytes, exif.chunk.size);
    WebPDemuxReleaseChunkIterator(&exif);
    return orientation;
}

Status decode_webp(Decoding *decoding)
{
    int width = 0;
    int height = 0;
    if (!WebPGetInfo(decoding->data, decoding->bytes, &width, &height))
        return FAIL(STATUS_DAMAGED, "invalid WebP (bad header)");
    TRY(decoding_allocate(decoding, width, height));

    errno = 0; /* the only sign of whether the library failed for want of memory */
    WebPAnimDecoder *decoder = WebPAnimDecoderNew(&(WebPData){decoding->data, decoding->bytes}, NULL);
    uint8_t *rgba = NULL;
    int milliseconds = 0;
    Status status = STATUS_OK;
    if (decoder && WebPAnimDecoderGetNext(decoder, &rgba, &milliseconds)) {
        decoding_take_rgba(decoding, rgba, ALPHA_PLAIN);
        decoding->orientation = find_orientation(WebPAnimDecoderGetDemuxer(decoder));
    } else if (errno == ENOMEM) {
        status = FAIL(STATUS_FAILED, "no memory to decode the WebP");
    } else {
        status = FAIL(STATUS_DAMAGED, "invalid WebP (truncated or corrupt)");
    }
    WebPAnimDecoderDelete(decoder);
    return status;
}
