/* What leader and follower have in common. */
#include "launch/supervisor/peer.h"

#include <math.h>

#include "base/clock.h"
#include "launch/console.h"

static const double LONGEST_SILENCE_SECONDS = 10;
static const double SHORTEST_SILENCE_SECONDS = 2;
static const double FAREWELL_LOOK_SECONDS = 0.1;

double peer_silence(const Settings *settings)
{
    return fmax(fmin(settings->run.stall_seconds, LONGEST_SILENCE_SECONDS), SHORTEST_SILENCE_SECONDS);
}

void peer_announce_loss(const Settings *settings, int node)
{
    console_notice("node %d was lost; waiting up to %g s (run.rejoin_seconds) for it", node,
                   settings->run.rejoin_seconds);
}

json_t *peer_relay_message(int64_t round, int row, json_t *message)
{
    return control_message("relay", "{sI si so}", "round", (json_int_t)round, "row", row, "message", message);
}

json_t *peer_end_message(const Lifecycle *run)
{
    return control_message("end", "{si so sb sI}", "status", run->status, "text",
                           control_string(run->failure ? run->failure : ""), "complete", run->complete,
                           "step", (json_int_t)run->durable_step);
}

void peer_take_failure(Lifecycle *run, int node, const json_t *end)
{
    int64_t status = control_integer(end, "status");
    bool known = status == STATUS_BAD_INPUT || status == STATUS_INTERRUPTED;
    error_set("node %d: %s", node, control_text(end, "text"));
    lifecycle_fail(run, known ? (Status)status : STATUS_FAILED);
}

bool peer_await_farewell(void *socket, ControlPeer *peer, double deadline)
{
    bool leaves = false;
    while (!leaves && clock_now() < deadline) {
        json_t *message = control_receive(socket, peer, FAREWELL_LOOK_SECONDS);
        leaves = message && (control_is(message, "bye") || control_is(message, "end"));
        json_decref(message);
    }
    return leaves;
}
