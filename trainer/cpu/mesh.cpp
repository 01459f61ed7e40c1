/* The C face of Gloo. */
#include "trainer/cpu/mesh.h"

#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/broadcast.h>
#include <gloo/common/error.h>
#include <gloo/transport/context.h>
#include <gloo/transport/tcp/device.h>

#include <deque>

namespace
{

using gloo::transport::UnboundBuffer;
using Pair = std::unique_ptr<gloo::transport::Pair>;
using Timeout = std::chrono::milliseconds;

/* Gloo's waits cannot be endless. It is for the supervisor to say when a rank has hung. */
constexpr Timeout FOREVER = std::chrono::hours(24 * 365);

/* When a connection fails, Gloo wakes those who wait for a message that has not begun, but not those whose
 * message is under way. This layer over its transport keeps a receive that never begins open to each peer,
 * and looks at that whenever a wait is nudged. */
class WatchedTransport : public gloo::transport::Context
{
  public:
    using Wait = bool (UnboundBuffer::*)(int *, Timeout);

    explicit WatchedTransport(const std::shared_ptr<Context> &plain)
        : Context(plain->rank, plain->size), tcp(plain), sentinels(plain->size)
    {
        tcp->setTimeout(FOREVER);
    }

    Pair &getPair(int peer) override
    {
        return tcp->getPair(peer);
    }

    Pair &createPair(int peer) override
    {
        return tcp->createPair(peer);
    }

    std::unique_ptr<UnboundBuffer> createUnboundBuffer(void *data, size_t bytes) override;

    void connect(int peer, const std::vector<char> &address)
    {
        constexpr uint64_t unused_slot = UINT64_MAX;
        getPair(peer)->connect(address);
        sentinels[peer] = tcp->createUnboundBuffer(nullptr, 0);
        sentinels[peer]->recv(peer, unused_slot, 0, 0);
    }

    void await(UnboundBuffer &message, Wait wait, int peer)
    {
        Outcome outcome = PENDING;
        while (outcome == PENDING) {
            /* A peer may have left because it was done, so the message gets a last look. */
            Timeout timeout = outcome_of_probe(peer) == FAILED ? Timeout(0) : FOREVER;
            set_awaited(&message);
            outcome = outcome_of(message, wait, timeout);
            set_awaited(nullptr);
        }
        if (outcome == FAILED) {
            disconnect(); /* before the collective unwinds and frees what other messages are using */
            throw std::runtime_error("rank " + std::to_string(peer) + " has gone");
        }
    }

    void nudge()
    {
        std::lock_guard<std::mutex> lock(mutex_);
        if (awaited) {
            awaited->abortWaitRecv();
            awaited->abortWaitSend();
        }
    }

    /* Gloo answers a timeout by failing every connection. */
    void disconnect()
    {
        outcome_of(*tcp->createUnboundBuffer(nullptr, 0), &UnboundBuffer::waitRecv, Timeout(0));
        nudge();
    }

    const std::shared_ptr<Context> tcp;

  private:
    enum Outcome { PENDING, DONE, FAILED };

    static Outcome outcome_of(UnboundBuffer &message, Wait wait, Timeout timeout)
    {
        try {
            return (message.*wait)(nullptr, timeout) ? DONE : PENDING;
        } catch (const gloo::Exception &) {
            return FAILED;
        }
    }

    Outcome outcome_of_probe(int peer)
    {
        sentinels[peer]->abortWaitRecv();
        return outcome_of(*sentinels[peer], &UnboundBuffer::waitRecv, FOREVER);
    }

    void set_awaited(UnboundBuffer *message)
    {
        std::lock_guard<std::mutex> lock(mutex_);
        awaited = message;
    }

    std::vector<std::unique_ptr<UnboundBuffer>> sentinels;
    UnboundBuffer *awaited = nullptr;
};

/* Gives each message a plain buffer of its own, so that each wait is for a known peer. */
class WatchedBuffer : public UnboundBuffer
{
  public:
    WatchedBuffer(WatchedTransport &owner, void *data, size_t bytes)
        : UnboundBuffer(data, bytes), transport(owner)
    {
    }

    void send(int peer, uint64_t slot, size_t offset, size_t bytes) override
    {
        begin(sends, peer).send(peer, slot, offset, bytes);
    }

    void recv(int peer, uint64_t slot, size_t offset, size_t bytes) override
    {
        begin(receives, peer).recv(peer, slot, offset, bytes);
    }

    bool waitSend(int *peer, Timeout /*timeout*/) override
    {
        return end(sends, &UnboundBuffer::waitSend, peer);
    }

    bool waitRecv(int *peer, Timeout /*timeout*/) override
    {
        return end(receives, &UnboundBuffer::waitRecv, peer);
    }

    /* Our three collectives use none of these. */
    void recv(std::vector<int> /*peers*/, uint64_t /*slot*/, size_t /*offset*/, size_t /*bytes*/) override
    {
        std::abort();
    }

    void abortWaitRecv() override
    {
        std::abort();
    }

    void abortWaitSend() override
    {
        std::abort();
    }

  private:
    using Messages = std::deque<std::pair<int, std::unique_ptr<UnboundBuffer>>>;

    UnboundBuffer &begin(Messages &messages, int peer)
    {
        return *messages.emplace_back(peer, transport.tcp->createUnboundBuffer(ptr, size)).second;
    }

    bool end(Messages &messages, WatchedTransport::Wait wait, int *peer)
    {
        transport.await(*messages.front().second, wait, messages.front().first);
        if (peer)
            *peer = messages.front().first;
        messages.pop_front();
        return true;
    }

    WatchedTransport &transport;
    Messages sends;
    Messages receives;
};

std::unique_ptr<UnboundBuffer> WatchedTransport::createUnboundBuffer(void *data, size_t bytes)
{
    return std::make_unique<WatchedBuffer>(*this, data, bytes);
}

} // namespace

/* Gloo's own rendezvous would fetch addresses and connect in one call, which nothing could interrupt. */
struct Mesh : gloo::Context {
    Mesh(int own_rank, int ranks, const char *address) : gloo::Context(own_rank, ranks), invitations(ranks)
    {
        setTimeout(FOREVER);
        device_ = gloo::transport::tcp::CreateDevice(address);
        transportContext_ = transport =
            std::make_shared<WatchedTransport>(device_->createContext(rank, size));
        for (int peer = 0; peer < size; peer++)
            if (peer != rank)
                invitations[peer] = transport->createPair(peer)->address().bytes();
    }

    /* The form in which the collectives take a context. It does not own. */
    std::shared_ptr<gloo::Context> borrow()
    {
        return {std::shared_ptr<void>(), this};
    }

    std::shared_ptr<WatchedTransport> transport;
    std::vector<std::vector<char>> invitations;
};

namespace
{

template <typename Action> Status guarded(const char *failure, Action action)
{
    try {
        action();
        return STATUS_OK;
    } catch (const std::exception &error) {
        return FAIL(STATUS_FAILED, "%s: %s", failure, error.what());
    }
}

void add_floats(void *sums, const void *a, const void *b, size_t count)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        static_cast<float *>(sums)[i] = static_cast<const float *>(a)[i] + static_cast<const float *>(b)[i];
}

const char *const LOST = "lost the connection to another rank";

} // namespace

Status mesh_create(int rank, int ranks, const char *address, Mesh **mesh)
{
    std::string failure = std::string("cannot listen for the other ranks on ") + address;
    return guarded(failure.c_str(), [&] { *mesh = new Mesh(rank, ranks, address); });
}

void mesh_destroy(Mesh *mesh)
{
    delete mesh;
}

const void *mesh_invitation(Mesh *mesh, int peer, size_t *bytes)
{
    *bytes = mesh->invitations[peer].size();
    return mesh->invitations[peer].data();
}

Status mesh_connect(Mesh *mesh, int peer, const void *invitation, size_t bytes)
{
    const char *first = static_cast<const char *>(invitation);
    std::string failure = "cannot connect to rank " + std::to_string(peer);
    return guarded(failure.c_str(), [&] { mesh->transport->connect(peer, {first, first + bytes}); });
}

Status mesh_all_reduce(Mesh *mesh, float *values, size_t count)
{
    return guarded(LOST, [&] {
        /* A ring sums each element on one path, in a fixed order, and then hands the result round. */
        gloo::AllreduceOptions options(mesh->borrow());
        options.setAlgorithm(gloo::AllreduceOptions::Algorithm::RING);
        options.setOutput(values, count);
        options.setReduceFunction(add_floats);
        gloo::allreduce(options);
    });
}

Status mesh_all_gather(Mesh *mesh, void *own, void *all, size_t own_bytes)
{
    return guarded(LOST, [&] {
        gloo::AllgatherOptions options(mesh->borrow());
        options.setInput(static_cast<char *>(own), own_bytes);
        options.setOutput(static_cast<char *>(all), own_bytes * mesh->size);
        gloo::allgather(options);
    });
}

Status mesh_broadcast(Mesh *mesh, void *data, size_t bytes)
{
    return guarded(LOST, [&] {
        gloo::BroadcastOptions options(mesh->borrow());
        options.setOutput(static_cast<char *>(data), bytes);
        options.setRoot(0);
        gloo::broadcast(options);
    });
}

void mesh_watch(Mesh *mesh)
{
    mesh->transport->nudge();
}

void mesh_break(Mesh *mesh)
{
    mesh->transport->disconnect();
}
