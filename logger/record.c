/* Encoding TensorBoard's events. The few messages that we need do not justify a protobuf library. */
#include "logger/record.h"

#include <stdlib.h>
#include <string.h>

#include "base/canvas.h"
#include "base/memory.h"
#include "base/png.h"
#include "base/setting_json.h"
#include "ipc/stage/notice.h"

/* Field numbers and constants of TensorBoard's event.proto, summary.proto and tensor.proto. */
enum { EVENT_TIME = 1, EVENT_STEP = 2, EVENT_VERSION = 3, EVENT_SUMMARY = 5, EVENT_SESSION = 7 };
enum { SESSION_STATUS = 1, SESSION_START = 1, SUMMARY_VALUE = 1 };
enum {
    VALUE_TAG = 1,
    VALUE_FLOAT = 2,
    VALUE_IMAGE = 4,
    VALUE_HISTOGRAM = 5,
    VALUE_TENSOR = 8,
    VALUE_METADATA = 9
};
enum { IMAGE_HEIGHT = 1, IMAGE_WIDTH, IMAGE_CHANNELS, IMAGE_ENCODED };
enum { HISTO_MIN = 1, HISTO_MAX, HISTO_COUNT, HISTO_SUM, HISTO_SQUARES, HISTO_EDGES, HISTO_BUCKETS };
enum { METADATA_PLUGIN = 1, PLUGIN_NAME = 1, PLUGIN_CONTENT = 2 };
enum { TENSOR_TYPE = 1, TENSOR_SHAPE = 2, TENSOR_FLOATS = 5, TENSOR_STRINGS = 8 };
enum { TYPE_FLOAT = 1, TYPE_STRING = 7 };

/* Those of the HParams tab's plugin_data.proto, and of protobuf's own maps and struct.proto. */
enum { HPARAMS_SESSION_START = 3, SESSION_HPARAMS = 1, ENTRY_KEY = 1, ENTRY_VALUE = 2 };
enum { HPARAM_NUMBER = 2, HPARAM_STRING = 3, HPARAM_BOOL = 4 };

typedef enum { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_BYTES = 2, WIRE_32_BITS = 5 } Wire;

/* A frame is the length (8 bytes), its checksum (4), the event, and the event's checksum (4). */
enum { LENGTH_BYTES = 8, CHECKSUM_BYTES = 4, FRONT_BYTES = LENGTH_BYTES + CHECKSUM_BYTES };

#define SETTINGS_TAG "settings"
#define HPARAMS_TAG "_hparams_/session_start_info"

/* ---- Protocol buffers ---- */

static void put_varint(Text *message, uint64_t value)
{
    do {
        unsigned char byte = (value & 0x7f) | (value > 0x7f ? 0x80 : 0);
        text_add_bytes(message, &byte, 1);
        value >>= 7;
    } while (value);
}

static uint64_t take_varint(const unsigned char **at)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        unsigned char byte = *(*at)++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return value;
}

static uint64_t key(unsigned field, Wire wire)
{
    return field << 3 | wire;
}

static void put_integer(Text *message, unsigned field, int64_t value)
{
    put_varint(message, key(field, WIRE_VARINT));
    put_varint(message, (uint64_t)value);
}

static void put_float(Text *message, unsigned field, float value)
{
    put_varint(message, key(field, WIRE_32_BITS));
    text_add_bytes(message, &value, sizeof value);
}

static void put_double(Text *message, unsigned field, double value)
{
    put_varint(message, key(field, WIRE_64_BITS));
    text_add_bytes(message, &value, sizeof value);
}

static void put_bytes(Text *message, unsigned field, const void *data, size_t bytes)
{
    put_varint(message, key(field, WIRE_BYTES));
    put_varint(message, bytes);
    text_add_bytes(message, data, bytes);
}

static void put_string(Text *message, unsigned field, const char *string)
{
    put_bytes(message, field, string, strlen(string));
}

/* Frees `inner`. */
static void put_message(Text *message, unsigned field, Text *inner)
{
    put_bytes(message, field, inner->data, inner->length);
    text_free(inner);
}

/* ---- Frames ---- */

#define CASTAGNOLI_POLYNOMIAL 0x82f63b78U /* with its bits reversed */
#define TENSORFLOW_MASK 0xa282ead8U

static void fill_crc_table(uint32_t table[UINT8_MAX + 1])
{
    for (uint32_t byte = 0; byte <= UINT8_MAX; byte++) {
        table[byte] = byte;
        for (int bit = 0; bit < 8; bit++)
            table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? CASTAGNOLI_POLYNOMIAL : 0);
    }
}

/* CRC-32C, masked as TensorFlow's record files have it. */
static uint32_t checksum(const void *data, size_t bytes)
{
    static uint32_t table[UINT8_MAX + 1];
    if (table[1] == 0)
        fill_crc_table(table);
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < bytes; i++)
        crc = crc >> 8 ^ table[(crc ^ ((const unsigned char *)data)[i]) & 0xff];
    crc = ~crc;
    return (crc >> 15 | crc << 17) + TENSORFLOW_MASK;
}

static void put_checked(Text *file, const void *data, size_t bytes)
{
    uint32_t sum = checksum(data, bytes);
    text_add_bytes(file, data, bytes);
    text_add_bytes(file, &sum, sizeof sum);
}

/* Frees `content`. record_peek relies on the order of the three fields. */
static void put_event(Text *file, double time, int64_t step, unsigned field, Text *content)
{
    Text event = {0};
    put_double(&event, EVENT_TIME, time);
    put_integer(&event, EVENT_STEP, step);
    put_message(&event, field, content);
    uint64_t length = event.length;
    put_checked(file, &length, sizeof length);
    put_checked(file, event.data, event.length);
    text_free(&event);
}

/* ---- Events ---- */

void record_version(Text *file, double time)
{
    Text version = {0};
    text_add(&version, "brain.Event:2");
    put_event(file, time, 0, EVENT_VERSION, &version);
}

void record_start(Text *file, double time, int64_t step)
{
    Text session = {0};
    put_integer(&session, SESSION_STATUS, SESSION_START);
    put_event(file, time, step, EVENT_SESSION, &session);
}

static Status put_picture(Text *value, const MetricPicture *picture)
{
    Text encoded = {0};
    TRY(png_encode((PngPicture){picture->pixels, picture->height, picture->width, RGB}, &encoded));
    Text image = {0};
    put_integer(&image, IMAGE_HEIGHT, picture->height);
    put_integer(&image, IMAGE_WIDTH, picture->width);
    put_integer(&image, IMAGE_CHANNELS, RGB);
    put_message(&image, IMAGE_ENCODED, &encoded);
    put_message(value, VALUE_IMAGE, &image);
    return STATUS_OK;
}

static void put_histogram(Text *value, const MetricHistogram *histogram)
{
    double right_edges[HISTOGRAM_BUCKETS];
    double count = 0;
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++) {
        right_edges[i] =
            histogram->least + (histogram->most - histogram->least) * (i + 1) / HISTOGRAM_BUCKETS;
        count += histogram->counts[i];
    }
    Text message = {0};
    put_double(&message, HISTO_MIN, histogram->least);
    put_double(&message, HISTO_MAX, histogram->most);
    put_double(&message, HISTO_COUNT, count);
    put_double(&message, HISTO_SUM, histogram->sum);
    put_double(&message, HISTO_SQUARES, histogram->sum_squares);
    put_bytes(&message, HISTO_EDGES, right_edges, sizeof right_edges);
    put_bytes(&message, HISTO_BUCKETS, histogram->counts, sizeof histogram->counts);
    put_message(value, VALUE_HISTOGRAM, &message);
}

static Status put_metric(Text *value, const Metric *metric)
{
    put_string(value, VALUE_TAG, metric->tag);
    if (metric->kind == METRIC_PICTURE)
        return put_picture(value, metric->data);
    if (metric->kind == METRIC_HISTOGRAM)
        put_histogram(value, metric->data);
    else
        put_float(value, VALUE_FLOAT, (float)*(const double *)metric->data);
    return STATUS_OK;
}

/* One event holds the whole row, so that a reader sees all of it or none. */
void record_row(Text *file, const MetricRow *row)
{
    Text summary = {0};
    Metric metric;
    for (size_t cursor = 0; metric_row_next(row, &cursor, &metric);) {
        Text value = {0};
        if (put_metric(&value, &metric) == STATUS_OK)
            put_message(&summary, SUMMARY_VALUE, &value);
        else
            stage_log("%s is left out: %s", metric.tag, error_message());
        text_free(&value);
    }
    put_event(file, row->time, row->step, EVENT_SUMMARY, &summary);
}

/* A value for one of TensorBoard's plug-ins. Frees `content` and `tensor`. */
static void put_plugin_value(Text *summary, const char *tag, const char *name, Text *content, Text *tensor)
{
    Text plugin = {0};
    put_string(&plugin, PLUGIN_NAME, name);
    if (content)
        put_message(&plugin, PLUGIN_CONTENT, content);
    Text metadata = {0};
    put_message(&metadata, METADATA_PLUGIN, &plugin);
    Text value = {0};
    put_string(&value, VALUE_TAG, tag);
    put_message(&value, VALUE_METADATA, &metadata);
    put_message(&value, VALUE_TENSOR, tensor);
    put_message(summary, SUMMARY_VALUE, &value);
}

static void put_settings_text(Text *summary, const char *toml)
{
    Text markdown = {0};
    text_add(&markdown, "```toml\n%s```", toml);
    Text tensor = {0};
    put_integer(&tensor, TENSOR_TYPE, TYPE_STRING);
    put_string(&tensor, TENSOR_SHAPE, "");
    put_message(&tensor, TENSOR_STRINGS, &markdown);
    put_plugin_value(summary, SETTINGS_TAG, "text", NULL, &tensor);
}

/* The tab knows no lists, so those go as text. */
static void put_hparam(Text *session, const char *name, const json_t *setting)
{
    Text value = {0};
    if (json_is_number(setting)) {
        put_double(&value, HPARAM_NUMBER, json_number_value(setting));
    } else if (json_is_boolean(setting)) {
        put_integer(&value, HPARAM_BOOL, json_is_true(setting));
    } else {
        char *text = setting_json_text(setting);
        put_string(&value, HPARAM_STRING, text);
        free(text);
    }
    Text entry = {0};
    put_string(&entry, ENTRY_KEY, name);
    put_message(&entry, ENTRY_VALUE, &value);
    put_message(session, SESSION_HPARAMS, &entry);
}

/* They are metadata, of which TensorBoard keeps a tag's first. The tensor only has to be there. */
static void put_hparams(Text *summary, const char *toml)
{
    json_t *settings = settings_to_json(toml);
    Text session = {0};
    const char *name = NULL;
    json_t *setting = NULL;
    json_object_foreach (settings, name, setting)
        put_hparam(&session, name, setting);
    json_decref(settings);
    Text content = {0};
    put_message(&content, HPARAMS_SESSION_START, &session);
    Text tensor = {0};
    put_integer(&tensor, TENSOR_TYPE, TYPE_FLOAT);
    put_string(&tensor, TENSOR_SHAPE, "");
    put_float(&tensor, TENSOR_FLOATS, 0);
    put_plugin_value(summary, HPARAMS_TAG, "hparams", &content, &tensor);
}

/* kind_of knows it by its first value. */
static Text settings_summary(const char *toml)
{
    Text summary = {0};
    put_settings_text(&summary, toml);
    put_hparams(&summary, toml);
    return summary;
}

void record_settings(Text *file, double time, int64_t step, const char *toml)
{
    Text summary = settings_summary(toml);
    put_event(file, time, step, EVENT_SUMMARY, &summary);
}

/* ---- Reading back ---- */

static bool read_at(FILE *file, uint64_t offset, void *data, size_t bytes)
{
    return fseeko(file, (off_t)offset, SEEK_SET) == 0 && fread(data, 1, bytes, file) == bytes;
}

static RecordKind kind_of(const unsigned char *content)
{
    enum { VARINTS_BEFORE_TAG = 4 }; /* the summary's length, a value's key and length, and its tag's key */
    if (take_varint(&content) != key(EVENT_SUMMARY, WIRE_BYTES))
        return RECORD_OTHER;
    for (int i = 0; i < VARINTS_BEFORE_TAG; i++)
        take_varint(&content);
    bool settings = take_varint(&content) == strlen(SETTINGS_TAG) &&
                    memcmp(content, SETTINGS_TAG, strlen(SETTINGS_TAG)) == 0;
    return settings ? RECORD_SETTINGS : RECORD_ROW;
}

bool record_peek(FILE *file, uint64_t offset, uint64_t file_bytes, RecordHead *head)
{
    enum {
        PEEK_BYTES = 128,                     /* room for the longest varints */
        STEP_OFFSET = 1 + sizeof(double) + 1, /* the time's key, the time, and the step's key */
    };
    unsigned char start[PEEK_BYTES] = {0};
    uint64_t left = file_bytes - offset;
    if (left < FRONT_BYTES + CHECKSUM_BYTES ||
        !read_at(file, offset, start, left < PEEK_BYTES ? left : PEEK_BYTES))
        return false;
    uint64_t length = 0;
    uint32_t sum = checksum(start, LENGTH_BYTES);
    memcpy(&length, start, sizeof length);
    if (memcmp(start + LENGTH_BYTES, &sum, sizeof sum) != 0 || length > left - FRONT_BYTES - CHECKSUM_BYTES)
        return false;
    const unsigned char *at = start + FRONT_BYTES + STEP_OFFSET;
    head->step = (int64_t)take_varint(&at);
    head->kind = kind_of(at);
    head->bytes = FRONT_BYTES + length + CHECKSUM_BYTES;
    return true;
}

bool record_shows_settings(FILE *file, uint64_t offset, const RecordHead *head, const char *toml)
{
    Text summary = settings_summary(toml);
    char *stored = memory_new(summary.length, 1);
    bool same =
        head->bytes > summary.length + CHECKSUM_BYTES &&
        read_at(file, offset + head->bytes - CHECKSUM_BYTES - summary.length, stored, summary.length) &&
        memcmp(stored, summary.data, summary.length) == 0;
    free(stored);
    text_free(&summary);
    return same;
}
