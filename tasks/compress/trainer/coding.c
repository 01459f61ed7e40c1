/* The modes that turn one image into a coded file, and back. Each ends with a `result` message. */
#include "tasks/compress/trainer/coding.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "ipc/stage/channel.h"
#include "tasks/compress/trainer/codec/codec.h"
#include "trainer/stage/feed.h"
#include "trainer/stage/restore.h"

static Status start(Rank *rank, Codec *codec)
{
    TRY(restore_for_inference(rank, NULL));
    return codec_open(rank->learner, rank->settings, codec);
}

static json_t *describe(const Latents *latents, size_t bytes)
{
    char hash[17];
    snprintf(hash, sizeof hash, "%016" PRIx64, latents_hash(latents));
    return json_pack("{si si sI sf ss}", "width", latents->width, "height", latents->height, "bytes",
                     (json_int_t)bytes, "bpp", CHAR_BIT * (double)bytes / latents->width / latents->height,
                     "latents", hash);
}

static Status encode(Rank *rank, Codec *codec, Feed *feed)
{
    Input input;
    TRY(start(rank, codec));
    TRY(feed_open(feed, rank, SPLIT_VAL, 0));
    TRY(feed_next(feed, &input));
    Photo photo = codec_input(input.batch, input.payload);
    if (!photo.pixels)
        return FAIL(STATUS_BAD_INPUT, "%s cannot be encoded, for the reason above", rank->brief->inputs[0]);
    TRY(codec_encode(codec, photo));
    TRY(file_write(rank->brief->output, codec->file.data, codec->file.length));
    json_t *coded = describe(&codec->latents, codec->file.length);
    json_object_set_new(coded, "estimated_bytes", json_real((codec->y_bits + codec->z_bits) / CHAR_BIT));
    stage_send(control_message("result", "{so}", "coded", coded));
    return STATUS_OK;
}

Status coding_encode(Rank *rank)
{
    Codec codec = {0};
    Feed feed = {0};
    Status status = encode(rank, &codec, &feed);
    feed_close(&feed);
    codec_close(&codec);
    return status;
}

static Status decode(Rank *rank, Codec *codec)
{
    const char *path = rank->brief->inputs[0];
    Text *file = &codec->file;
    TRY(start(rank, codec));
    TRY(file_read(path, BITSTREAM_MAX_BYTES, &file->data, &file->length));
    Status status = bitstream_read(codec->coder, (const uint8_t *)file->data, file->length, &codec->latents);
    if (status != STATUS_OK)
        return FAIL(status == STATUS_DAMAGED ? STATUS_BAD_INPUT : status, "cannot decode %s: %s", path,
                    error_message());
    TRY(codec_reconstruct(codec));
    TRY(codec_save_decoded(codec, rank->brief->output));
    stage_send(control_message("result", "{so}", "coded", describe(&codec->latents, file->length)));
    return STATUS_OK;
}

Status coding_decode(Rank *rank)
{
    Codec codec = {0};
    Status status = decode(rank, &codec);
    codec_close(&codec);
    return status;
}
