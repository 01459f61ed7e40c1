/* libcurl says which sockets to watch, and is called only for those that are ready, so the cost of a request
 * does not grow with the number in flight. */
#include "storage/remote/client.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/random.h"
#include "base/ulimit.h"
#include "storage/policy.h"

#define FIRST_REST_SECONDS 0.05
#define LONGEST_REST_SECONDS 4.0
#define LOOK_UP_SECONDS 0.05 /* between looks at whether to go on at all */
#define NOTICE_SECONDS 3.0   /* of failing, after which the user is told */
#define RENOTICE_SECONDS 60.0

enum { EVENTS_AT_ONCE = 64, OWN_WIDTH = 64, OWN_SHARE_OF_DESCRIPTORS = 8, MOST_DOUBLINGS = 16 };

typedef struct {
    CURL *curl;          /* made when it is first needed */
    WebRequest *request; /* NULL while it is free */
    double started_at;
} Lane;

typedef struct {
    WebRequest *first;
    WebRequest *last;
} Line;

struct WebClient {
    CURLM *multi;
    int poller;
    double timer_at; /* when libcurl wants to be called in any case */
    double looked_up_at;
    WebAccess access;
    Random random;
    Line waiting;
    Line resting; /* between two attempts */
    Line ended;
    int busy_lanes;
    int width;
    Lane lanes[];
};

static void line_add(Line *line, WebRequest *request)
{
    request->next = NULL;
    *(line->first ? &line->last->next : &line->first) = request;
    line->last = request;
}

static WebRequest *line_take(Line *line)
{
    WebRequest *request = line->first;
    if (request)
        line->first = request->next;
    return request;
}

/* ---- Attempts ---- */

static void end(WebClient *client, WebRequest *request, Status status)
{
    request->status = status;
    request->complaint = status == STATUS_OK ? NULL : string_copy(error_message());
    line_add(&client->ended, request);
}

static Status begin_attempt(WebClient *client, Lane *lane, WebRequest *request)
{
    lane->curl = lane->curl ? lane->curl : curl_easy_init();
    if (!lane->curl || !client->multi || client->poller < 0)
        return FAIL(STATUS_FAILED, "libcurl cannot start; see `ulimit -n`");
    TRY(request_prepare(request, &client->access, lane->curl));
    curl_easy_setopt(lane->curl, CURLOPT_PRIVATE, lane);
    curl_multi_add_handle(client->multi, lane->curl);
    lane->request = request;
    lane->started_at = clock_now();
    client->busy_lanes++;
    return STATUS_OK;
}

static WebRequest *clear_lane(WebClient *client, Lane *lane)
{
    WebRequest *request = lane->request;
    curl_multi_remove_handle(client->multi, lane->curl);
    curl_slist_free_all(request->headers);
    request->headers = NULL;
    lane->request = NULL;
    client->busy_lanes--;
    return request;
}

static void tell_of_outage(const WebRequest *request)
{
    static _Atomic double told_at = -RENOTICE_SECONDS;
    double before = told_at;
    if (clock_now() - before >= RENOTICE_SECONDS &&
        atomic_compare_exchange_strong(&told_at, &before, clock_now()))
        storage_notice("%.*s: %s; this is tried again for %g s (run.outage_seconds)",
                       (int)path_origin(request->path), request->path, error_message(),
                       storage_policy()->outage_seconds);
}

/* A rest is drawn at random, so that requests which failed together do not come back together. */
static void rest_or_give_up(WebClient *client, WebRequest *request, double started_at)
{
    double now = clock_now();
    double patience = storage_policy()->outage_seconds;
    if (request->failures++ == 0)
        request->failing_since = fmax(started_at, now - patience / 2);
    double left = request->failing_since + patience - now;
    if (left <= 0) {
        end(client, request,
            FAIL(STATUS_FAILED, "%s; this was tried for %g s (run.outage_seconds)", error_message(),
                 patience));
        return;
    }
    if (now - request->failing_since > NOTICE_SECONDS)
        tell_of_outage(request);
    double longest =
        fmin(ldexp(FIRST_REST_SECONDS, MIN(request->failures - 1, MOST_DOUBLINGS)), LONGEST_REST_SECONDS);
    double rest =
        fmax(longest * random_uniform(&client->random, 0.5, 1), (double)request->answer.retry_seconds);
    request->resting_until = now + fmin(rest, left);
    line_add(&client->resting, request);
}

static void finish_attempts(WebClient *client)
{
    for (const CURLMsg *news = NULL; (news = curl_multi_info_read(client->multi, &(int){0}));) {
        char *lane = NULL;
        CURLcode result = news->data.result;
        curl_easy_getinfo(news->easy_handle, CURLINFO_PRIVATE, &lane);
        WebRequest *request = clear_lane(client, (Lane *)lane);
        bool may_pass = false;
        Status status = request_judge(request, &client->access, result, &may_pass);
        if (status != STATUS_OK && may_pass)
            rest_or_give_up(client, request, ((Lane *)lane)->started_at);
        else
            end(client, request, status);
    }
}

/* Those that have rested go first: someone has been waiting for them the longest. */
static void begin_attempts(WebClient *client)
{
    Line resting = client->resting;
    client->resting = (Line){0};
    for (WebRequest *request = NULL; (request = line_take(&resting));) {
        if (request->resting_until > clock_now() || !client->waiting.first) {
            line_add(request->resting_until > clock_now() ? &client->resting : &client->waiting, request);
        } else {
            request->next = client->waiting.first;
            client->waiting.first = request;
        }
    }
    for (Lane *lane = client->lanes; client->waiting.first && client->busy_lanes < client->width;) {
        while (lane->request)
            lane++;
        WebRequest *request = line_take(&client->waiting);
        Status status = begin_attempt(client, lane, request);
        if (status != STATUS_OK)
            end(client, request, status);
    }
}

static void end_all(WebClient *client, Status status)
{
    for (Lane *lane = client->lanes; lane < client->lanes + client->width; lane++)
        if (lane->request)
            end(client, clear_lane(client, lane), status);
    for (WebRequest *request = NULL;
         (request = line_take(&client->waiting)) || (request = line_take(&client->resting));)
        end(client, request, status);
}

static void look_up(WebClient *client)
{
    Status status = storage_fault();
    if (status == STATUS_OK && clock_now() - client->looked_up_at >= LOOK_UP_SECONDS) {
        client->looked_up_at = clock_now();
        if (storage_is_interrupted())
            status = FAIL(STATUS_INTERRUPTED, "the request was interrupted");
    }
    if (status != STATUS_OK)
        end_all(client, status);
}

/* ---- The event loop ---- */

static int on_watch(CURL *curl, curl_socket_t socket, int what, void *context, void *socket_context)
{
    (void)curl, (void)socket_context;
    const WebClient *client = context;
    struct epoll_event event = {(what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0),
                                {.fd = socket}};
    if (what == CURL_POLL_REMOVE)
        epoll_ctl(client->poller, EPOLL_CTL_DEL, socket, NULL);
    else if (epoll_ctl(client->poller, EPOLL_CTL_ADD, socket, &event) != 0 && errno == EEXIST)
        epoll_ctl(client->poller, EPOLL_CTL_MOD, socket, &event);
    return 0;
}

static int on_timer(CURLM *multi, long milliseconds, void *context)
{
    (void)multi;
    ((WebClient *)context)->timer_at =
        milliseconds < 0 ? INFINITY : clock_now() + (double)milliseconds / 1000;
    return 0;
}

static void take_turn(WebClient *client, double until)
{
    double now = clock_now();
    until = fmin(fmin(until, client->timer_at), now + LOOK_UP_SECONDS);
    for (const WebRequest *request = client->resting.first; request; request = request->next)
        until = fmin(until, request->resting_until);
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = epoll_wait(client->poller, events, EVENTS_AT_ONCE, (int)ceil(fmax(until - now, 0) * 1000));
    for (int i = 0; i < count; i++) {
        int ready = (events[i].events & EPOLLOUT ? CURL_CSELECT_OUT : 0) |
                    (events[i].events & ~EPOLLOUT ? CURL_CSELECT_IN : 0);
        curl_multi_socket_action(client->multi, events[i].data.fd, ready, &(int){0});
    }
    if (clock_now() >= client->timer_at) {
        client->timer_at = clock_now() + LOOK_UP_SECONDS; /* unless libcurl names another time */
        curl_multi_socket_action(client->multi, CURL_SOCKET_TIMEOUT, 0, &(int){0});
    }
    finish_attempts(client);
}

void client_start(WebClient *client, WebRequest *request)
{
    line_add(&client->waiting, request);
}

WebRequest *client_collect(WebClient *client, double seconds)
{
    double until = clock_now() + seconds;
    for (bool is_first = true; !client->ended.first && (is_first || clock_now() < until); is_first = false) {
        look_up(client);
        begin_attempts(client);
        if (client->ended.first || (client->busy_lanes == 0 && !client->resting.first))
            break;
        take_turn(client, until);
    }
    return line_take(&client->ended);
}

/* ---- Clients ---- */

static pthread_once_t started = PTHREAD_ONCE_INIT;
static pthread_key_t own_client;

static void destroy_own(void *client)
{
    client_destroy(client);
}

static void start_library(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    pthread_key_create(&own_client, destroy_own);
}

WebClient *client_create(int width)
{
    pthread_once(&started, start_library);
    WebClient *client = memory_new(1, sizeof *client + (size_t)width * sizeof(Lane));
    client->multi = curl_multi_init();
    client->poller = epoll_create1(EPOLL_CLOEXEC);
    client->timer_at = INFINITY;
    client->random.key = (uint64_t)gettid() ^ (uint64_t)(clock_wall() * 1e6);
    client->width = width;
    curl_multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, (long)width + 1);
    curl_multi_setopt(client->multi, CURLMOPT_SOCKETFUNCTION, on_watch);
    curl_multi_setopt(client->multi, CURLMOPT_SOCKETDATA, client);
    curl_multi_setopt(client->multi, CURLMOPT_TIMERFUNCTION, on_timer);
    curl_multi_setopt(client->multi, CURLMOPT_TIMERDATA, client);
    return client;
}

void client_destroy(WebClient *client)
{
    for (int i = 0; i < client->width; i++)
        curl_easy_cleanup(client->lanes[i].curl);
    curl_multi_cleanup(client->multi);
    if (client->poller >= 0)
        close(client->poller);
    access_free(&client->access);
    free(client);
}

Status client_ask_all(WebRequest *requests, size_t count)
{
    pthread_once(&started, start_library);
    WebClient *client = pthread_getspecific(own_client);
    if (!client) {
        client = client_create(
            (int)MAX(1, MIN(OWN_WIDTH, ulimit_of(ULIMIT_OPEN_FILES) / OWN_SHARE_OF_DESCRIPTORS)));
        pthread_setspecific(own_client, client);
    }
    for (size_t i = 0; i < count; i++)
        client_start(client, &requests[i]);
    for (size_t left = count; left > 0; left--) {
        const WebRequest *ended = client_collect(client, INFINITY);
        /* The others would each sit out the same outage. */
        if (ended->status == STATUS_FAILED)
            end_all(client, FAIL(STATUS_FAILED, "%s", ended->complaint));
    }
    for (size_t i = 0; i < count; i++)
        TRY(request_status(&requests[i]));
    return STATUS_OK;
}

Status client_ask(WebRequest *request)
{
    return client_ask_all(request, 1);
}
