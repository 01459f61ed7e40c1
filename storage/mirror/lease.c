/* The record is a small JSON object. */
#include "storage/mirror/lease.h"

#include <jansson.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/path.h"
#include "storage/mirror/depot.h"

#define LONGEST_TERM_SECONDS 3600.0
#define RIVAL_SECONDS 0.05 /* that another writer is given to finish */

enum { MOST_RIVALS = 20 };

void lease_draw_id(char id[LEASE_ID_BYTES])
{
    unsigned long long bits[2] = {(unsigned long long)getpid(), (unsigned long long)(clock_wall() * 1e6)};
    (void)!getentropy(bits, sizeof bits);
    snprintf(id, LEASE_ID_BYTES, "%016llx%016llx", bits[0], bits[1]);
}

Status lease_parse(const char *text, Lease *lease)
{
    json_t *record = json_loads(text, 0, NULL);
    json_int_t format = json_integer_value(json_object_get(record, "format_version"));
    const char *run = NULL;
    const char *holder = NULL;
    const char *place = NULL;
    json_int_t renewals = 0;
    bool is_sound = format == LEASE_FORMAT_VERSION &&
                    json_unpack(record, "{ss ss ss sF sI}", "run", &run, "holder", &holder, "place", &place,
                                "seconds", &lease->seconds, "renewals", &renewals) == 0 &&
                    run[0] && lease->seconds > 0 && lease->seconds <= LONGEST_TERM_SECONDS &&
                    renewals < INT64_MAX;
    if (is_sound) {
        snprintf(lease->run, sizeof lease->run, "%s", run);
        snprintf(lease->holder, sizeof lease->holder, "%s", holder);
        snprintf(lease->place, sizeof lease->place, "%s", place);
        lease->renewals = renewals;
    }
    json_decref(record);
    if (format > LEASE_FORMAT_VERSION)
        return FAIL(STATUS_BAD_INPUT, "is from a later release of Millrace; use that");
    return is_sound ? STATUS_OK : FAIL(STATUS_BAD_INPUT, "is not the record of a mirror; name another place");
}

Status lease_read(const char *mirror, Lease *lease)
{
    *lease = (Lease){0};
    char *path = path_join(mirror, LEASE_FILE);
    char *text = NULL;
    Status status = depot_of(mirror)->read(path, &text, lease->version);
    if (status == STATUS_OK && text && lease_parse(text, lease) != STATUS_OK)
        status = FAIL(STATUS_BAD_INPUT, "%s %s", path, error_message());
    free(text);
    free(path);
    return status;
}

/* The count makes every record differ from the last, and so its version. */
char *lease_format(const Lease *lease)
{
    char *run = text_valid(lease->run);
    char *place = text_valid(lease->place);
    json_t *record = json_pack("{si ss ss ss sf sI}", "format_version", LEASE_FORMAT_VERSION, "run", run,
                               "holder", lease->holder, "place", place, "seconds", lease->seconds, "renewals",
                               (json_int_t)lease->renewals + 1);
    char *json = json_dumps(record, JSON_INDENT(2));
    char *text = string_format("%s\n", json ? json : "");
    free(json);
    json_decref(record);
    free(place);
    free(run);
    return text;
}

Status lease_write(const char *mirror, const Lease *lease, bool *is_written)
{
    char *path = path_join(mirror, LEASE_FILE);
    char *text = lease_format(lease);
    Status status = depot_of(mirror)->swap(path, text, lease->version, is_written);
    *is_written = status == STATUS_OK && *is_written;
    free(text);
    free(path);
    return status;
}

/* A write may be refused although the lease is ours, if the answer to an attempt that succeeded was lost. A
 * record that has been deleted is made again. */
static Status rewrite(const char *mirror, const Lease *own, bool lets_go, bool *is_lost)
{
    for (int rivals = 0; rivals < MOST_RIVALS; rivals++) {
        Lease current;
        TRY(lease_read(mirror, &current));
        *is_lost = current.run[0] && strcmp(current.holder, own->holder) != 0;
        if (*is_lost)
            return FAIL(STATUS_BAD_INPUT, "the mirror %s has been taken over by the launch in %s", mirror,
                        current.place);
        Lease next = *own;
        next.renewals = current.renewals;
        memcpy(next.version, current.version, sizeof next.version);
        if (lets_go)
            next.holder[0] = '\0';
        bool is_written = false;
        TRY(lease_write(mirror, &next, &is_written));
        if (is_written)
            return STATUS_OK;
        clock_sleep(RIVAL_SECONDS);
    }
    return FAIL(STATUS_FAILED, "%s/" LEASE_FILE " cannot be replaced", mirror);
}

Status lease_renew(const char *mirror, const Lease *own, bool *is_lost)
{
    static pthread_mutex_t own_threads = PTHREAD_MUTEX_INITIALIZER;
    *is_lost = false;
    pthread_mutex_lock(&own_threads);
    Status status = rewrite(mirror, own, false, is_lost);
    pthread_mutex_unlock(&own_threads);
    return status;
}

Status lease_release(const char *mirror, const Lease *own)
{
    return rewrite(mirror, own, true, &(bool){false});
}
