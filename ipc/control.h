/* Control messages over ZeroMQ: JSON objects with a "type". The supervisor binds a ROUTER socket, and stages
 * and commands connect DEALER sockets to it. Nothing here blocks on an absent peer.
 *
 * Start-up, for every process of a stage:
 *   stage -> hello {name, generation}
 *         <- brief {...}                         brief.h
 *   stage -> describe {...}                      loader: {dataset}; trainer: see below; the others: {}
 *         <- start {cache_bytes}                 the segments have been sized
 *   stage -> ready {step}                        it is working, and goes on from that step
 *
 * A trainer describes {state_bytes, tensor_count, metadata_bytes (SnapshotSizes), device (its name),
 * precision, threads, parameters, plan_bytes (host memory that it will take), transport ("cuda-ipc" or
 * "shm"), total_steps, epoch_steps, out_of_patience}.
 *
 * From any stage:
 *   notice {text}                                for the user; the supervisor shows equal texts once
 *   failed {status, text, final}                 before exit; `final` says that a restart cannot help
 *   result {...}                                 in every mode but training, before exit
 *   leave {}              <- left {}             the last before exit, so that all the others are heard
 *   choose {key, value}   <- chosen {key, value} the first proposal for a key holds for the whole run
 *   post {key, value}; fetch {key}  <- fetched {key, value}    rendezvous of one generation of ranks
 *
 * To rank 0, which acts at the next step boundary:
 *   save {ticket}                                checkpoint and go on
 *   halt {checkpoint, settings?}                 snapshot, as a checkpoint if asked, and have all ranks exit;
 *                                                `settings` (TOML) are the ones that the snapshot will hold
 * From the trainer:
 *   progress {step, epoch, scalars: {tag: number}}     rank 0, at each logged step
 *   saved {ticket, step, sequence}               rank 0; durable when snapshots_durable reaches `sequence`
 *   done {reason, step}                          every rank, before exit 0: "finished", "stop_at" or "halted"
 *
 * To the loader, logger and checkpointer:
 *   finish {}                                    write what is pending, then exit 0
 * From the checkpointer:
 *   written {step, path, best}                   a file has become durable
 *   mirrored {sequence, step}                    the mirror has all up to that value of snapshots_durable
 *   evicted {text}                               another launch has taken the mirror over */
#ifndef IPC_CONTROL_H
#define IPC_CONTROL_H

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"

enum { CONTROL_MAX_MESSAGE_BYTES = 64 << 20 };

/* Whom a ROUTER socket heard from. */
typedef struct {
    unsigned char id[255];
    size_t bytes;
} ControlPeer;

bool control_same_peer(const ControlPeer *a, const ControlPeer *b);

/* A socket of the ZeroMQ type with our options (bounded linger and message size), not yet bound or
 * connected. NULL on failure, with the error message set. */
void *control_socket(void *context, int type);

/* Closes the last socket of a context, and ends the context. Either may be NULL. */
void control_close(void *context, void *socket);

/* A message of this type, with fields as for json_pack: control_message("save", "{sI}", "ticket", n). */
json_t *control_message(const char *type, const char *format, ...);

/* Takes over `message`. `peer` is for ROUTER sockets and otherwise NULL. False if it was not queued. */
bool control_send(void *socket, const ControlPeer *peer, json_t *message);

/* The next well-formed message, or NULL if none comes in time; anything else is dropped. */
json_t *control_receive(void *socket, ControlPeer *peer, double seconds);

bool control_is(const json_t *message, const char *type);

/* Fields; "", 0 or false if absent or of another type. */
const char *control_text(const json_t *message, const char *key);
int64_t control_integer(const json_t *message, const char *key);
bool control_flag(const json_t *message, const char *key);

/* Copies an array of strings. The caller frees each, and the list. */
char **control_strings(const json_t *array, int *count);

/* A JSON string of any bytes, such as a file name: what is not UTF-8 becomes U+FFFD. */
json_t *control_string(const char *text);

/* Bytes that must arrive exactly, as a string of hexadecimal digits. What is read back is NUL-terminated and
 * the caller's to free; `bytes` may be NULL. */
json_t *control_bytes(const void *data, size_t bytes);
char *control_read_bytes(const json_t *string, size_t *bytes);

#endif
