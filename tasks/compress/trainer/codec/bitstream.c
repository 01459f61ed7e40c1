/* The coded file: a header, one rANS stream of z and then y, and a checksum. */
#include "tasks/compress/trainer/codec/bitstream.h"

#include <assert.h>
#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/memory.h"
#include "tasks/compress/trainer/codec/distributions.h"
#include "tasks/compress/trainer/codec/scales.h"
#include "trainer/calls/calls.h"

#define MODEL CHECKPOINT_MODEL_PREFIX

enum { VERSION = 1, CHECKSUM_BYTES = sizeof(uint32_t) };

static const uint8_t MAGIC[4] = {0x89, 'M', 'R', 'Z'};

/* Little-endian in the file. */
typedef struct {
    uint8_t magic[sizeof MAGIC];
    uint32_t version;
    uint32_t width;
    uint32_t height;
    uint64_t fingerprint;
} Header;

struct Coder {
    uint64_t fingerprint;
    size_t z_channels;
    size_t y_channels;
    Scales *scales;
    Distribution gaussians[SCALE_LEVELS];
    Distribution priors[]; /* by channel of z */
};

/* ---- The model ---- */

static const StateTensor *find_tensor(StateView weights, const char *name)
{
    const StateTensor *tensor = weights.tensors;
    for (; strcmp(tensor->name, name) != 0; tensor++)
        assert(tensor + 1 < weights.tensors + weights.tensor_count);
    return tensor;
}

static const float *find_values(StateView weights, const char *name)
{
    return (const float *)((const char *)weights.block + find_tensor(weights, name)->offset);
}

/* A sum, so that the order of the tensors does not count. */
static uint64_t fingerprint_of(StateView weights)
{
    uint64_t sum = 0;
    for (const StateTensor *tensor = weights.tensors; tensor < weights.tensors + weights.tensor_count;
         tensor++)
        if (text_after(tensor->name, MODEL))
            sum += XXH3_64bits_withSeed((const char *)weights.block + tensor->offset,
                                        (size_t)shape_count(tensor->shape) * sizeof(float),
                                        XXH3_64bits(tensor->name, strlen(tensor->name)));
    return sum;
}

static ScaleLayer scale_layer(StateView weights, const char *filters, const char *biases, int stride)
{
    const int64_t *dims = find_tensor(weights, filters)->shape.dims;
    return (ScaleLayer){(int)dims[0],
                        (int)dims[1],
                        (int)dims[2],
                        stride,
                        find_values(weights, filters),
                        find_values(weights, biases)};
}

Coder *coder_create(StateView weights)
{
    const ScaleLayer layers[SCALES_LAYERS] = {
        scale_layer(weights, MODEL "h_s.0.weight", MODEL "h_s.0.bias", 2),
        scale_layer(weights, MODEL "h_s.2.weight", MODEL "h_s.2.bias", 2),
        scale_layer(weights, MODEL "h_s.4.weight", MODEL "h_s.4.bias", 1)};
    Coder *coder = memory_new(1, sizeof *coder + (size_t)layers[0].in * sizeof(Distribution));
    coder->fingerprint = fingerprint_of(weights);
    coder->z_channels = (size_t)layers[0].in;
    coder->y_channels = (size_t)layers[SCALES_LAYERS - 1].out;
    coder->scales = scales_create(layers);
    for (int level = 0; level < SCALE_LEVELS; level++)
        coder->gaussians[level] = distribution_gaussian(scale_of_level(level));
    const float *matrices = find_values(weights, MODEL "prior.matrices");
    const float *biases = find_values(weights, MODEL "prior.biases");
    const float *factors = find_values(weights, MODEL "prior.factors");
    for (size_t c = 0; c < coder->z_channels; c++)
        coder->priors[c] = distribution_learned(matrices + c * DENSITY_MATRICES, biases + c * DENSITY_BIASES,
                                                factors + c * DENSITY_FACTORS);
    return coder;
}

void coder_destroy(Coder *coder)
{
    if (!coder)
        return;
    for (int level = 0; level < SCALE_LEVELS; level++)
        free(coder->gaussians[level].starts);
    for (size_t c = 0; c < coder->z_channels; c++)
        free(coder->priors[c].starts);
    scales_destroy(coder->scales);
    free(coder);
}

/* ---- Latents ---- */

static Status lack_memory(const Latents *latents)
{
    return FAIL(STATUS_FAILED, "there is no memory for an image of %d x %d pixels", latents->width,
                latents->height);
}

Status latents_allocate(const Coder *coder, int height, int width, Latents *latents)
{
    *latents = (Latents){.height = height,
                         .width = width,
                         .rows = (height + CODEC_BLOCK - 1) / CODEC_BLOCK,
                         .columns = (width + CODEC_BLOCK - 1) / CODEC_BLOCK};
    size_t cells = (size_t)latents->rows * (size_t)latents->columns;
    latents->z_count = cells * coder->z_channels;
    latents->y_count = cells * SCALES_ZOOM * SCALES_ZOOM * coder->y_channels;
    latents->z = calloc(latents->z_count + latents->y_count, sizeof(int32_t));
    if (!latents->z)
        return lack_memory(latents);
    latents->y = latents->z + latents->z_count;
    return STATUS_OK;
}

void latents_free(Latents *latents)
{
    free(latents->z);
    *latents = (Latents){0};
}

uint64_t latents_hash(const Latents *latents)
{
    return XXH3_64bits(latents->z, (latents->z_count + latents->y_count) * sizeof(int32_t));
}

/* The Gaussian of each element of y, given z. The caller frees them, even if this fails. */
static Status choose_levels(const Coder *coder, const Latents *latents, uint8_t **levels)
{
    *levels = malloc(latents->y_count);
    if (!*levels)
        return lack_memory(latents);
    return scales_predict(coder->scales, latents->z, latents->rows, latents->columns, *levels);
}

/* ---- Writing ---- */

static void write_file(const Coder *coder, const Latents *latents, const uint8_t *levels, Text *file)
{
    Header header = {.version = htole32(VERSION),
                     .width = htole32((uint32_t)latents->width),
                     .height = htole32((uint32_t)latents->height),
                     .fingerprint = htole64(coder->fingerprint)};
    memcpy(header.magic, MAGIC, sizeof MAGIC);
    text_add_bytes(file, &header, sizeof header);

    RansEncoder encoder = {0};
    for (size_t i = latents->y_count; i-- > 0;)
        rans_put(&encoder, &coder->gaussians[levels[i]], latents->y[i]);
    for (size_t i = latents->z_count; i-- > 0;)
        rans_put(&encoder, &coder->priors[i % coder->z_channels], latents->z[i]);
    rans_finish(&encoder, file);

    uint32_t checksum = htole32(XXH32(file->data, file->length, 0));
    text_add_bytes(file, &checksum, sizeof checksum);
}

Status bitstream_write(const Coder *coder, const Latents *latents, Text *file)
{
    uint8_t *levels = NULL;
    Status status = choose_levels(coder, latents, &levels);
    if (status == STATUS_OK)
        write_file(coder, latents, levels, file);
    free(levels);
    if (status == STATUS_OK && file->length > BITSTREAM_MAX_BYTES)
        return FAIL(STATUS_BAD_INPUT, "a coded image would be over the limit of %s; cut it into parts",
                    text_size(BITSTREAM_MAX_BYTES).text);
    return status;
}

/* ---- Reading ---- */

static Status read_header(const Coder *coder, const uint8_t *file, size_t bytes, Header *header)
{
    if (bytes < sizeof MAGIC || memcmp(file, MAGIC, sizeof MAGIC) != 0)
        return FAIL(STATUS_BAD_INPUT, "it is not a file that `launch encode` wrote");
    if (bytes < sizeof *header + CHECKSUM_BYTES)
        return FAIL(STATUS_DAMAGED, "it is damaged: it ends within its header; get it again");
    memcpy(header, file, sizeof *header);
    header->width = le32toh(header->width);
    header->height = le32toh(header->height);

    uint32_t checksum;
    memcpy(&checksum, file + bytes - CHECKSUM_BYTES, CHECKSUM_BYTES);
    if (le32toh(checksum) != XXH32(file, bytes - CHECKSUM_BYTES, 0))
        return FAIL(STATUS_DAMAGED, "it is damaged or cut short: its checksum does not match; get it again");
    if (le32toh(header->version) != VERSION)
        return FAIL(STATUS_BAD_INPUT,
                    "it has format version %u, and this release reads version %d; use a newer one",
                    le32toh(header->version), VERSION);
    if (le64toh(header->fingerprint) != coder->fingerprint)
        return FAIL(STATUS_BAD_INPUT,
                    "it was encoded by another model (fingerprint %016" PRIx64 ", not %016" PRIx64
                    "); name the checkpoint that encoded it with --checkpoint",
                    le64toh(header->fingerprint), coder->fingerprint);
    if (!codec_takes(header->height, header->width))
        return FAIL(STATUS_DAMAGED, "it is damaged: no coded image has %u x %u pixels", header->width,
                    header->height);
    return STATUS_OK;
}

static Status read_latents(const Coder *coder, RansDecoder *decoder, const Latents *latents)
{
    for (size_t i = 0; i < latents->z_count && !decoder->starved; i++)
        latents->z[i] = rans_get(decoder, &coder->priors[i % coder->z_channels]);
    uint8_t *levels = NULL;
    Status status = decoder->starved ? STATUS_OK : choose_levels(coder, latents, &levels);
    for (size_t i = 0; status == STATUS_OK && i < latents->y_count && !decoder->starved; i++)
        latents->y[i] = rans_get(decoder, &coder->gaussians[levels[i]]);
    free(levels);
    return status;
}

Status bitstream_read(const Coder *coder, const uint8_t *file, size_t bytes, Latents *latents)
{
    *latents = (Latents){0};
    Header header;
    TRY(read_header(coder, file, bytes, &header));
    TRY(latents_allocate(coder, (int)header.height, (int)header.width, latents));
    RansDecoder decoder = rans_open(file + sizeof header, bytes - sizeof header - CHECKSUM_BYTES);
    TRY(read_latents(coder, &decoder, latents));
    if (!rans_is_complete(&decoder))
        return FAIL(STATUS_DAMAGED, "it is damaged: its data does not fit an image of %d x %d pixels",
                    latents->width, latents->height);
    return STATUS_OK;
}
