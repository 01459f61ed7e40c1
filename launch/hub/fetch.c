/* The hub's addresses, and waiting. */
#include "launch/hub/fetch.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "launch/console.h"

static const double LOOK_SECONDS = 0.05;
static const double SHORTEST_BACK_OFF_SECONDS = 0.125;
static const double LONGEST_BACK_OFF_SECONDS = 300;

char *fetch_file_url(const Fetch *fetch, const char *revision)
{
    char *at = web_escape(revision, "");
    char *file = web_escape(fetch->name.file, "/");
    char *url =
        string_format("%s/%s/resolve/%s/%s", fetch->environment.endpoint, fetch->name.repository, at, file);
    free(file);
    free(at);
    return url;
}

char *fetch_listing_url(const Fetch *fetch)
{
    char *at = web_escape(fetch->name.revision, "");
    char *url = string_format("%s/api/models/%s/revision/%s", fetch->environment.endpoint,
                              fetch->name.repository, at);
    free(at);
    return url;
}

HttpRequest fetch_request(const Fetch *fetch, const char *url)
{
    return (HttpRequest){.url = url,
                         .token = fetch->environment.token,
                         .patience = fetch->environment.answer_seconds,
                         .interrupted = fetch->interrupted};
}

Status fetch_sleep(const Fetch *fetch, double seconds)
{
    double end = clock_now() + seconds;
    while (!fetch->interrupted()) {
        if (clock_now() >= end)
            return STATUS_OK;
        clock_sleep(LOOK_SECONDS);
    }
    return FAIL(STATUS_INTERRUPTED, "interrupted");
}

Status fetch_back_off(const Fetch *fetch, const Reply *reply, int failures)
{
    double seconds = reply->retry_seconds != REPLY_UNKNOWN
                         ? fmin((double)reply->retry_seconds, LONGEST_BACK_OFF_SECONDS)
                         : ldexp(SHORTEST_BACK_OFF_SECONDS, failures);
    console_notice("%s; trying again in %s", error_message(), text_duration(seconds).text);
    return fetch_sleep(fetch, seconds);
}
