/* A mirror in a bucket. S3 shows an object only once all of it, or the last of its parts, has arrived. */
#include "storage/mirror/depot.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/path.h"
#include "storage/remote/bucket.h"
#include "storage/remote/client.h"

/* S3 wants parts of 5 MiB at least, and 10,000 of them at most. */
enum { PART_BYTES = 8 << 20, MOST_PARTS = 10000, PARTS_AT_ONCE = 4 };

static Status ask(WebRequest request)
{
    Status status = client_ask(&request);
    request_free(&request);
    return status;
}

static Status list(const char *folder, Contents *files)
{
    return bucket_list(folder, BUCKET_SHALLOW, files, &(bool){false});
}

/* ---- Sending ---- */

typedef struct {
    const Shipment *shipment;
    const char *path;
    uint64_t part_bytes;
    char *buffer;  /* for the parts that are in flight */
    char *query;   /* that names the upload */
    Text manifest; /* of the parts that have arrived */
} Upload;

/* The caller frees it. */
static char *upload_query(const char *id)
{
    char *escaped = web_escape(id, "");
    char *query = string_format("uploadId=%s", escaped);
    free(escaped);
    return query;
}

static void take_upload_id(void *context, const char *path, const char *text)
{
    Upload *upload = context;
    if (!upload->query && strcmp(path, "InitiateMultipartUploadResult/UploadId") == 0)
        upload->query = upload_query(text);
}

static Status begin_upload(Upload *upload)
{
    WebRequest request = {upload->path, "POST", "uploads=", .body = ""};
    Status status = client_ask(&request);
    if (status == STATUS_OK && !(answer_scan(&request.answer, take_upload_id, upload) && upload->query))
        status = FAIL(STATUS_FAILED, "%s: the server does not take files in parts", upload->path);
    request_free(&request);
    return status;
}

/* The next few, from the one with that index on. */
static Status send_parts(Upload *upload, uint64_t first)
{
    const Shipment *shipment = upload->shipment;
    uint64_t offset = first * upload->part_bytes;
    uint64_t bytes = MIN(PARTS_AT_ONCE * upload->part_bytes, shipment->bytes - offset);
    TRY(file_read_at(shipment->descriptor, upload->buffer, bytes, offset, shipment->name));
    WebRequest requests[PARTS_AT_ONCE];
    size_t count = 0;
    for (uint64_t done = 0; done < bytes; done += upload->part_bytes, count++)
        requests[count] = (WebRequest){
            upload->path, "PUT", string_format("partNumber=%d&%s", (int)(first + count + 1), upload->query),
            .body = upload->buffer + done, .body_bytes = MIN(upload->part_bytes, bytes - done)};
    Status status = client_ask_all(requests, count);
    for (size_t i = 0; i < count; i++) {
        text_add(&upload->manifest, "<Part><PartNumber>%d</PartNumber><ETag>\"%s\"</ETag></Part>",
                 (int)(first + i + 1), requests[i].answer.version);
        free((char *)requests[i].query);
        request_free(&requests[i]);
    }
    return status;
}

static Status send_in_parts(Upload *upload)
{
    const Shipment *shipment = upload->shipment;
    TRY(begin_upload(upload));
    text_add(&upload->manifest,
             "<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">");
    for (uint64_t part = 0; part * upload->part_bytes < shipment->bytes; part += PARTS_AT_ONCE)
        TRY(send_parts(upload, part));
    text_add(&upload->manifest, "</CompleteMultipartUpload>");
    TRY(shipment->allow(shipment->context));
    return ask((WebRequest){upload->path, "POST", upload->query, .body = upload->manifest.data,
                            .body_bytes = upload->manifest.length});
}

static Status send_whole(const Upload *upload)
{
    const Shipment *shipment = upload->shipment;
    TRY(file_read_at(shipment->descriptor, upload->buffer, shipment->bytes, 0, shipment->name));
    TRY(shipment->allow(shipment->context));
    return ask((WebRequest){upload->path, "PUT", .body = upload->buffer, .body_bytes = shipment->bytes});
}

/* The parts of one that fails are left to the next sweep. */
static Status send_file(const Shipment *shipment, const char *path)
{
    Upload upload = {shipment, path, .part_bytes = MAX(PART_BYTES, shipment->bytes / MOST_PARTS + 1)};
    upload.buffer = malloc(MIN(shipment->bytes, PARTS_AT_ONCE * upload.part_bytes) + 1);
    if (!upload.buffer)
        return FAIL(STATUS_FAILED, "there is no memory to send %s", shipment->name);
    Status status = shipment->bytes > upload.part_bytes ? send_in_parts(&upload) : send_whole(&upload);
    text_free(&upload.manifest);
    free(upload.query);
    free(upload.buffer);
    return status;
}

typedef struct {
    const char *folder;
    const char *bucket;
    char *path; /* of the upload whose element is being read */
    char *query;
} Sweep;

static void abort_upload(void *context, const char *path, const char *text)
{
    Sweep *sweep = context;
    if (!sweep->path && strcmp(path, "ListMultipartUploadsResult/Upload/Key") == 0) {
        sweep->path = string_format("%s/%s", sweep->bucket, text);
    } else if (!sweep->query && strcmp(path, "ListMultipartUploadsResult/Upload/UploadId") == 0) {
        sweep->query = upload_query(text);
    } else if (strcmp(path, "ListMultipartUploadsResult/Upload") == 0) {
        /* A folder further down may be another run's mirror. */
        if (sweep->path && sweep->query && path_within(sweep->path, sweep->folder) == path_name(sweep->path))
            ask((WebRequest){sweep->path, "DELETE", sweep->query, .body = NULL});
        free(sweep->path);
        free(sweep->query);
        sweep->path = sweep->query = NULL;
    }
}

/* Parts are paid for until their upload is completed or aborted. */
static void sweep_folder(const char *folder)
{
    size_t origin = path_origin(folder);
    char *bucket = string_format("%.*s", (int)origin, folder);
    char *prefix = web_escape(folder + origin + (folder[origin] == '/'), "");
    char *query = string_format("prefix=%s%s&uploads=", prefix, prefix[0] ? "%2F" : "");
    WebRequest request = {bucket, .query = query};
    Sweep sweep = {folder, bucket, NULL, NULL};
    if (client_ask(&request) == STATUS_OK)
        answer_scan(&request.answer, abort_upload, &sweep);
    free(sweep.path);
    free(sweep.query);
    request_free(&request);
    free(query);
    free(prefix);
    free(bucket);
}

/* ---- Fetching ---- */

/* The next few, as far as the object that `whole` has described goes. */
static Status fetch_parts(const WebRequest *whole, FileWriter *writer)
{
    uint64_t total = (uint64_t)whole->answer.total;
    WebRequest requests[PARTS_AT_ONCE];
    size_t count = 0;
    for (uint64_t at = writer->bytes; at < total && count < PARTS_AT_ONCE; at += PART_BYTES)
        requests[count++] = (WebRequest){whole->path, .offset = at, .bytes = MIN(PART_BYTES, total - at)};
    Status status = client_ask_all(requests, count);
    for (size_t i = 0; i < count; i++) {
        const Answer *answer = &requests[i].answer;
        if (status == STATUS_OK && strcmp(answer->version, whole->answer.version) != 0)
            status = FAIL(STATUS_FAILED, "%s has changed while it was being fetched; try again", whole->path);
        if (status == STATUS_OK)
            status = file_append(writer, answer->body, answer->bytes);
        request_free(&requests[i]);
    }
    return status;
}

static Status fetch(const char *path, FileWriter *writer)
{
    WebRequest whole = {path, .bytes = 1, .is_peek = true};
    Status status = client_ask(&whole);
    request_free(&whole);
    if (whole.answer.code == HTTP_BAD_RANGE)
        return STATUS_OK; /* it is empty */
    while (status == STATUS_OK && (int64_t)writer->bytes < whole.answer.total)
        status = fetch_parts(&whole, writer);
    return status;
}

static Status remove_file(const char *path)
{
    return ask((WebRequest){path, "DELETE", .body = NULL});
}

/* ---- Small texts ---- */

static Status read_text(const char *path, char **text, char version[VERSION_BYTES])
{
    WebRequest request = {.path = path};
    const Answer *answer = &request.answer;
    Status status = client_ask(&request);
    *text = status == STATUS_OK
                ? string_format("%.*s", (int)answer->bytes, answer->bytes ? (char *)answer->body : "")
                : NULL;
    snprintf(version, VERSION_BYTES, "%s", *text ? answer->version : "");
    request_free(&request);
    return strcmp(answer->refusal, "NoSuchKey") == 0 ? STATUS_OK : status;
}

static Status swap(const char *path, const char *text, const char *version, bool *is_swapped)
{
    char *condition =
        version[0] ? string_format("If-Match: \"%s\"", version) : string_copy("If-None-Match: *");
    WebRequest request = {path, "PUT", .condition = condition, .body = text, .body_bytes = strlen(text)};
    Status status = client_ask(&request);
    request_free(&request);
    free(condition);
    *is_swapped = status == STATUS_OK;
    long code = request.answer.code;
    bool is_overtaken =
        code == HTTP_CONDITION_FAILED || code == HTTP_CONFLICT || (code == HTTP_NOT_FOUND && version[0]);
    return is_overtaken ? STATUS_OK : status;
}

const Depot bucket_depot = {list, send_file, fetch, remove_file, sweep_folder, read_text, swap};
