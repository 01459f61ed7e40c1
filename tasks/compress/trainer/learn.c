/* Learned image compression: the rate-distortion loss on crops, and whole images coded for real. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "tasks/compress/task.h"
#include "tasks/compress/trainer/codec/codec.h"
#include "tasks/compress/trainer/coding.h"
#include "tasks/compress/trainer/detail.h"
#include "tasks/compress/trainer/hyperprior.h"
#include "trainer/outputs/assessment.h"
#include "trainer/outputs/outputs.h"
#include "trainer/outputs/pictures.h"
#include "trainer/outputs/table.h"

enum { PICTURED_IMAGES = 4, PICTURE_SIDE = 256, LISTED_IMAGES = 100, NAME_BYTES = 128, GREY = 128 };

/* loss.lambda is published for errors in levels of 8 bits. */
static double distortion_weight(const TaskContext *context)
{
    return context->settings->tasks.compress.loss.lambda * UINT8_MAX * UINT8_MAX;
}

/* ---- The networks ---- */

static Value input_pixels(Network *network, const char *name)
{
    layer_begin(scope(scope_root(network), "input"), "scale");
    return layer_end(input_unit_range(network, name, false));
}

static void output_map(const char *name, Value x)
{
    output(name, channels_last(x));
}

static void output_code(Code code)
{
    output_map("y", code.y);
    output_map("y_bits", code.y_bits);
    output_map("z", code.z);
    output_map("z_bits", code.z_bits);
}

static void build_training(Network *network, const TaskContext *context)
{
    Value image = input_pixels(network, "image");
    Code code = hyperprior_entropy(hyperprior_analysis(image));
    Value decoded = hyperprior_synthesis(code.y);
    output_map("decoded", decoded);
    output_code(code);

    layer_begin(scope(scope_root(network), "loss"), "rate and distortion");
    double pixels = (double)(image->shape.dims[2] * image->shape.dims[3]);
    Value y_rate = sum_from(code.y_bits, 1, 1 / pixels);
    Value z_rate = sum_from(code.z_bits, 1, 1 / pixels);
    Value error = mean_from(unary(ELEMENT_SQUARE, sub(decoded, image)), 1);
    Value rate = add(y_rate, z_rate);
    minimize(layer_end(add(rate, scaled(error, distortion_weight(context)))));
    meter("bpp", rate);
    meter("bpp_y", y_rate);
    meter("bpp_z", z_rate);
    meter("mse", error);
}

static Status build(Network *network, const TaskContext *context)
{
    switch (network->entry) {
    case ENTRY_TRAIN:
        build_training(network, context);
        break;
    case ENTRY_ANALYSIS:
        output_map("y", hyperprior_analysis(input_pixels(network, "tile")));
        break;
    case ENTRY_ENTROPY:
        output_code(hyperprior_entropy(channels_first(input(network, "tile"))));
        break;
    case ENTRY_SYNTHESIS:
        output_map("decoded", hyperprior_synthesis(channels_first(input(network, "tile"))));
        break;
    default: { /* never run, as the codec steers; it declares the parameters */
        Value block = filled(network, SHAPE(1, PHOTO_CHANNELS, CODEC_BLOCK, CODEC_BLOCK), 0);
        hyperprior_synthesis(hyperprior_entropy(hyperprior_analysis(block)).y);
    }
    }
    return STATUS_OK;
}

/* ---- Coding an image ---- */

typedef enum { BPP, PSNR, MS_SSIM, LOSS, MSE, BPP_Y, BPP_Z, JPEG_BPP, JPEG_PSNR, FIGURES } Figure;

/* The first few are also given for each image. */
enum { MAIN_FIGURES = LOSS };

static const char *const figure_names[FIGURES] = {"bpp",   "psnr",  "ms_ssim",  "loss",     "mse",
                                                  "bpp_y", "bpp_z", "jpeg_bpp", "jpeg_psnr"};

typedef struct {
    const TaskContext *context;
    Codec codec;
    double figures[FIGURES]; /* of the latest image */
} Examiner;

static Status examiner_open(const TaskContext *context, Learner *learner, void **state)
{
    Examiner *examiner = *state = memory_new(1, sizeof *examiner);
    examiner->context = context;
    return codec_open(learner, context->settings, &examiner->codec);
}

static void examiner_close(void *state)
{
    codec_close(&((Examiner *)state)->codec);
    free(state);
}

static Status examine(void *state, Inference *inference)
{
    Examiner *examiner = state;
    Codec *codec = &examiner->codec;
    double *figures = examiner->figures;
    Photo photo = codec_input(inference->batch, inference->payload);
    if (!photo.pixels)
        return STATUS_OK;
    TRY(codec_encode(codec, photo));
    TRY(codec_reconstruct(codec));
    TRY(photo_ms_ssim(photo, codec->decoded, &figures[MS_SSIM]));
    JpegMatch jpeg;
    TRY(photo_match_jpeg(photo, codec->file.length, &jpeg));

    double pixels = (double)photo_pixels(photo);
    figures[BPP] = CHAR_BIT * (double)codec->file.length / pixels;
    figures[BPP_Y] = codec->y_bits / pixels;
    figures[BPP_Z] = codec->z_bits / pixels;
    figures[MSE] = photo_squared_error(photo, codec->decoded);
    figures[PSNR] = psnr_of(figures[MSE]);
    figures[LOSS] = figures[BPP] + distortion_weight(examiner->context) * figures[MSE];
    figures[JPEG_BPP] = CHAR_BIT * jpeg.bytes / pixels;
    figures[JPEG_PSNR] = jpeg.psnr;
    inference->findings = examiner;
    return STATUS_OK;
}

/* ---- Validation ---- */

/* A MetricPicture of `picture_bytes` follows it. */
typedef struct {
    double figures[FIGURES];
    double grey_error;
    size_t picture_bytes;
    char name[NAME_BYTES]; /* the end of a longer one */
} Record;

static const Record *record_after(const Records *records, const Record *record)
{
    size_t at =
        record ? (size_t)((const unsigned char *)(record + 1) - records->data) + record->picture_bytes : 0;
    return at < records->bytes ? (const Record *)(records->data + at) : NULL;
}

static double grey_error(Photo photo)
{
    size_t count = photo_pixels(photo) * PHOTO_CHANNELS;
    int64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (photo.pixels[i] - GREY) * (photo.pixels[i] - GREY);
    return (double)sum / (double)count / (UINT8_MAX * UINT8_MAX);
}

/* Appends the middles of both, side by side and pixel for pixel. Returns the bytes that they take. */
static size_t append_picture(Records *records, Photo original, Photo decoded)
{
    size_t height = MIN((size_t)original.height, PICTURE_SIDE);
    size_t width = MIN((size_t)original.width, PICTURE_SIDE);
    size_t line = width * PHOTO_CHANNELS;
    size_t bytes = round_up(sizeof(MetricPicture) + 2 * height * line, _Alignof(Record));
    MetricPicture *picture = records_append(records, bytes);
    *picture = (MetricPicture){(int32_t)height, 2 * (int32_t)width};
    size_t stride = (size_t)original.width * PHOTO_CHANNELS;
    size_t corner = ((size_t)original.height - height) / 2 * stride +
                    ((size_t)original.width - width) / 2 * PHOTO_CHANNELS;
    for (size_t half = 0; half < 2 * height; half++)
        memcpy(picture->pixels + half * line,
               (half % 2 ? decoded : original).pixels + corner + half / 2 * stride, line);
    return bytes;
}

static void record(const TaskContext *context, const Inference *inference, Records *records)
{
    const Examiner *examiner = inference->findings;
    if (!examiner)
        return;
    Photo photo = codec_input(inference->batch, inference->payload);
    Record made = {.grey_error = grey_error(photo)};
    memcpy(made.figures, examiner->figures, sizeof made.figures);
    const char *name = batch_data(inference->batch, inference->payload, "name");
    char *shown = text_printable(name);
    size_t excess = strlen(shown) - MIN(strlen(shown), sizeof made.name - 1);
    while (!text_is_utf8(shown + excess, strlen(shown + excess)))
        excess++;
    snprintf(made.name, sizeof made.name, "%s", shown + excess);
    free(shown);

    size_t at = records->bytes;
    records_append(records, sizeof made);
    int64_t sample = *(const int64_t *)batch_data(inference->batch, inference->payload, "sample");
    if (context->settings->log.images && sample < PICTURED_IMAGES)
        made.picture_bytes = append_picture(records, photo, examiner->codec.decoded);
    memcpy(records->data + at, &made, sizeof made);
}

static void add_mean(MetricRow *row, Figure figure, double sum, int64_t images)
{
    char tag[METRIC_TAG_BYTES];
    snprintf(tag, sizeof tag, "val/%s", figure_names[figure]);
    metric_row_scalar(row, tag, sum / (double)images);
}

static void add_image(MetricRow *row, const Record *record, int64_t number)
{
    for (Figure figure = 0; figure < (Figure)MAIN_FIGURES; figure++)
        task_add_class_score(row, figure_names[figure], record->name, record->figures[figure]);
    if (record->picture_bytes == 0)
        return;
    char tag[METRIC_TAG_BYTES];
    snprintf(tag, sizeof tag, "val/original_and_decoded/%d", (int)number);
    metric_row_add(row, &(Metric){METRIC_PICTURE, tag, record + 1, record->picture_bytes});
}

static void score(const TaskContext *context, const Records *records, MetricRow *row)
{
    (void)context;
    double sums[FIGURES] = {0};
    int64_t images = 0;
    for (const Record *next = record_after(records, NULL); next; next = record_after(records, next)) {
        for (Figure figure = 0; figure < FIGURES; figure++)
            sums[figure] += next->figures[figure];
        if (++images <= LISTED_IMAGES)
            add_image(row, next, images);
    }
    for (Figure figure = 0; figure < FIGURES; figure++)
        add_mean(row, figure, sums[figure], images);
    metric_row_scalar(row, "val/samples", (double)images);
}

/* Sending nothing, and showing grey. */
static void score_trivial(const TaskContext *context, const Records *records, MetricRow *row)
{
    double errors = 0;
    double ratios = 0;
    int64_t images = 0;
    for (const Record *next = record_after(records, NULL); next;
         next = record_after(records, next), images++) {
        errors += next->grey_error;
        ratios += psnr_of(next->grey_error);
    }
    add_mean(row, BPP, 0, images);
    add_mean(row, PSNR, ratios, images);
    add_mean(row, LOSS, distortion_weight(context) * errors, images);
    add_mean(row, MSE, errors, images);
}

static void assess(const TaskContext *context, const Inference *inference, Assessment *assessment)
{
    (void)context;
    const Examiner *examiner = inference->findings;
    if (!examiner)
        return;
    Reconstruction pair = {codec_input(inference->batch, inference->payload), examiner->codec.decoded};
    Verdict verdict = {task_path(inference, 0), examiner->figures[LOSS], .draw = detail_draw,
                       .subject = &pair};
    for (int figure = 0; figure < MAIN_FIGURES; figure++)
        verdict.facts[figure] = (Fact){figure_names[figure], .number = examiner->figures[figure]};
    assessment_add(assessment, &verdict);
}

/* ---- Prediction: NAME.mrz, NAME.decoded.png and a row of the table for each image ---- */

typedef struct {
    Predictor *table;
    const char *folder;
    json_t *stems; /* those taken, as keys */
} Files;

static void columns(Spreadsheet *sheet, const Dataset *dataset, const float *figures)
{
    (void)dataset;
    for (int figure = 0; figure < MAIN_FIGURES; figure++) {
        if (figures)
            spreadsheet_number(sheet, figures[figure]);
        else
            spreadsheet_text(sheet, figure_names[figure]);
    }
}

static Status predictor_open(const TaskContext *context, const char *folder, Predictor **predictor)
{
    Predictor *table = NULL;
    TRY(table_open(context, folder, columns, &table));
    Files *files = memory_new(1, sizeof *files);
    *files = (Files){table, folder, json_object()};
    *predictor = (Predictor *)files;
    return STATUS_OK;
}

/* A second image of one name gets a number. The caller frees the path. */
static char *claim_stem(Files *files, const char *name)
{
    int length = (int)(strlen(name) - strlen(path_extension(name)));
    char *stem = string_format("%s/%.*s", files->folder, length, name);
    for (int number = 2; json_object_get(files->stems, stem); number++) {
        free(stem);
        stem = string_format("%s/%.*s-%d", files->folder, length, name, number);
    }
    json_object_set_new_nocheck(files->stems, stem, json_true());
    return stem;
}

static Status write_files(const Codec *codec, const char *stem)
{
    char *folder = path_folder(stem);
    char *coded = string_format("%s.mrz", stem);
    char *decoded = string_format("%s.decoded.png", stem);
    Status status = folder_make(folder);
    if (status == STATUS_OK)
        status = file_write(coded, codec->file.data, codec->file.length);
    if (status == STATUS_OK)
        status = codec_save_decoded(codec, decoded);
    free(decoded);
    free(coded);
    free(folder);
    return status;
}

static Status predict(Predictor *predictor, const Inference *inference)
{
    Files *files = (Files *)predictor;
    const Examiner *examiner = inference->findings;
    if (!examiner)
        return STATUS_OK;
    char *stem = claim_stem(files, batch_data(inference->batch, inference->payload, "name"));
    Status status = write_files(&examiner->codec, stem);
    free(stem);
    TRY(status);
    float figures[MAIN_FIGURES];
    for (int figure = 0; figure < MAIN_FIGURES; figure++)
        figures[figure] = (float)examiner->figures[figure];
    return table_predict(files->table,
                         &(Inference){inference->batch, inference->payload, .outputs[0].data = figures});
}

static Status predictor_close(Predictor *predictor, bool abandon)
{
    Files *files = (Files *)predictor;
    Status status = table_close(files->table, abandon);
    json_decref(files->stems);
    free(files);
    return status;
}

const Task compress_task = {
    .best_tag = "val/loss",
    .meters = {"loss", "bpp", "bpp_y", "bpp_z", "mse"},
    .build = build,
    .custom_inference = {examiner_open, examine, examiner_close},
    .record = record,
    .score = score,
    .score_trivial = score_trivial,
    .assessor = {.assess = assess},
    .predictor_open = predictor_open,
    .predict = predict,
    .predictor_close = predictor_close,
    .show = pictures_show_images,
    .encode = coding_encode,
    .decode = coding_decode,
};
