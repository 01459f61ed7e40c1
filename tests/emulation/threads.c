/* Runs a kernel's threads one after another. A thread that meets a barrier keeps a stack of its own (a fiber)
 * until the others have come. Blocks run last to first, and every other launch runs its threads so too, which
 * shows up code that counts on an order. */
#include "tests/emulation/threads.h"

#include <stdalign.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "tests/emulation/emulation.h"

enum { MAX_BLOCK_DEPTH = 64, MAX_GRID_SIDE = 65535, STACK_BYTES = 256 << 10 };
enum { CACHE_LINE_BYTES = 64, STAGGERS = 64 };

/* And one more for each block. It is more than any of cuDNN's engines costs. */
enum { LAUNCH_COST = 10 };

typedef struct {
    uint3 grid_size;
    uint3 block_size;
    size_t shared_bytes;
    void (*body)(const void *);
    alignas(max_align_t) char closure[MAX_ARGUMENT_BYTES];
} Launch;

typedef struct {
    void *resume[5]; /* for __builtin_setjmp */
    bool created;
} Fiber;

typedef struct {
    unsigned arrived;
    unsigned openings;
} Barrier;

EmulatedThread emulated_thread;

static Fiber scheduler;
static Fiber fibers[MAX_THREADS];
static Fiber *running;
static const Launch *launch;
static uint3 order[MAX_THREADS];
static unsigned thread_count;
static unsigned started;
static unsigned finished;
static uint64_t arrivals; /* at any barrier */

#define UNINSTRUMENTED __attribute__((noinline, no_sanitize("address", "thread")))

static void fiber_main(void);

/* swapcontext would make a system call at every switch, so a context serves only to start a fiber. */
UNINSTRUMENTED static void jump(Fiber *to)
{
    static ucontext_t context;
    running = to;
    if (to->created)
        __builtin_longjmp(to->resume, 1);
    to->created = true;
    getcontext(&context);
    context.uc_stack.ss_size = STACK_BYTES;
    context.uc_stack.ss_sp =
        mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(context.uc_stack.ss_sp != MAP_FAILED, "cannot map a stack");
    /* Stacks that began at the same place in a page would evict each other from the cache. */
    context.uc_stack.ss_size -= (size_t)(to - fibers) % STAGGERS * CACHE_LINE_BYTES;
    makecontext(&context, fiber_main, 0);
    setcontext(&context);
}

UNINSTRUMENTED static void switch_fiber(Fiber *from, Fiber *to)
{
    from->created = true;
    if (__builtin_setjmp(from->resume) == 0)
        jump(to);
}

static void fiber_main(void)
{
    for (;;) {
        while (started < thread_count) {
            emulated_thread.thread = order[started++];
            launch->body(launch->closure);
            finished++;
        }
        switch_fiber(running, &scheduler);
    }
}

static void wait_at(Barrier *barrier, unsigned threads)
{
    uint3 own = emulated_thread.thread;
    unsigned openings = barrier->openings;
    arrivals++;
    if (++barrier->arrived == threads)
        *barrier = (Barrier){0, openings + 1};
    do
        switch_fiber(running, &scheduler);
    while (barrier->openings == openings);
    emulated_thread.thread = own;
}

unsigned emulated_thread_number(void)
{
    uint3 thread = emulated_thread.thread;
    return (thread.z * launch->block_size.y + thread.y) * launch->block_size.x + thread.x;
}

void emulated_barrier(void)
{
    static Barrier block;
    wait_at(&block, thread_count);
}

void emulated_warp_barrier(void)
{
    static Barrier warps[MAX_THREADS / WARP_THREADS];
    wait_at(&warps[emulated_thread_number() / WARP_THREADS], WARP_THREADS);
}

/* A lane that hurries on to the next exchange must not spoil this one, so they use two tables by turns. */
float emulated_exchange(unsigned lanes, float own, int distance)
{
    static float given[2][MAX_THREADS];
    static bool turns[MAX_THREADS];
    require(lanes == ~0U && distance < WARP_THREADS, "only exchanges within a whole warp are emulated");
    unsigned thread = emulated_thread_number();
    float *table = given[turns[thread] = !turns[thread]];
    table[thread] = own;
    emulated_warp_barrier();
    return table[thread ^ (unsigned)distance];
}

static void run_block(void)
{
    unsigned used = 0;
    started = 0;
    finished = 0;
    while (started < thread_count)
        switch_fiber(&scheduler, &fibers[used++]);
    while (finished < thread_count) {
        uint64_t progress = arrivals + finished;
        for (unsigned i = 0; i < used; i++)
            switch_fiber(&scheduler, &fibers[i]);
        require(arrivals + finished > progress, "some threads wait at a barrier that others never reach");
    }
}

static uint3 position(uint64_t index, uint3 size)
{
    return (uint3){(unsigned)(index % size.x), (unsigned)(index / size.x % size.y),
                   (unsigned)(index / size.x / size.y)};
}

static uint64_t volume(uint3 size)
{
    return (uint64_t)size.x * size.y * size.z;
}

static bool run_grid(void *arguments)
{
    static bool backwards;
    backwards = !backwards;
    launch = arguments;
    thread_count = (unsigned)volume(launch->block_size);
    for (unsigned i = 0; i < thread_count; i++)
        order[i] = position(backwards ? thread_count - 1 - i : i, launch->block_size);
    emulated_thread.block_size = launch->block_size;
    emulated_thread.grid_size = launch->grid_size;
    uint64_t skipped = current_device() == 1 && fault("card");
    for (uint64_t block = volume(launch->grid_size); block-- > skipped;) {
        emulated_thread.block = position(block, launch->grid_size);
        shared_begin_block(launch->shared_bytes, thread_count);
        run_block();
    }
    return true;
}

/* A real card remembers this for each kernel. Here it holds for the next launch alone. */
static size_t allowed_shared_bytes = GIVEN_SHARED_BYTES;

cudaError_t cudaFuncSetAttribute(const void *func, enum cudaFuncAttribute attr, int value)
{
    if (!func || attr != cudaFuncAttributeMaxDynamicSharedMemorySize || value > MOST_SHARED_BYTES ||
        !has_bf16())
        return cudaErrorInvalidValue;
    allowed_shared_bytes = (size_t)value;
    return cudaSuccess;
}

cudaError_t emulated_launch(const cudaLaunchConfig_t *config, void (*body)(const void *), const void *closure,
                            size_t closure_bytes)
{
    uint3 grid = {config->gridDim.x, config->gridDim.y, config->gridDim.z};
    uint3 block = {config->blockDim.x, config->blockDim.y, config->blockDim.z};
    if (volume(grid) == 0 || grid.x > INT32_MAX || grid.y > MAX_GRID_SIDE || grid.z > MAX_GRID_SIDE ||
        volume(block) == 0 || volume(block) > MAX_THREADS || block.z > MAX_BLOCK_DEPTH ||
        closure_bytes > MAX_ARGUMENT_BYTES || config->dynamicSmemBytes > allowed_shared_bytes)
        return cudaErrorInvalidConfiguration;
    allowed_shared_bytes = GIVEN_SHARED_BYTES;
    Launch queued = {grid, block, config->dynamicSmemBytes, body, {0}};
    memcpy(queued.closure, closure, closure_bytes);
    return stream_queue(config->stream, run_grid, &queued, offsetof(Launch, closure) + closure_bytes,
                        LAUNCH_COST + (int)volume(grid));
}
