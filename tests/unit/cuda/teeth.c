/* The emulation catches the mistakes that it is there to catch, and lets the same work done right pass. */
#include "tests/unit/cuda/emulated.h"

#include <math.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COUNT = 64 };

static Backend *backend;
static Tensor x;
static Tensor y;
static Event *event;

static int set_up(void **state)
{
    (void)state;
    backend = emulated_open((BackendOptions){.deterministic = true});
    x = device_floats(backend, COUNT);
    y = device_floats(backend, COUNT);
    MUST(backend, event_create, &event);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    backend->table->event_destroy(backend, event);
    backend->table->release(backend, x.data);
    backend->table->release(backend, y.data);
    backend->table->close(backend);
    return 0;
}

static void queue_copy(Tensor from, Tensor to)
{
    queue_call(backend, (Call){.kind = CALL_COPY, .operands = {[COPY_X] = from, [COPY_Y] = to}});
}

/* Whether a child process that does this gets to its end. */
static bool survives(void (*action)(bool), bool mistaken)
{
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        signal(SIGSEGV, SIG_DFL); /* cmocka would carry on with the next test */
        close(STDERR_FILENO);
        action(mistaken);
        _exit(0);
    }
    int outcome = 0;
    assert_int_equal(waitpid(child, &outcome, 0), child);
    return outcome == 0;
}

static float upload_and_copy(const float *host, bool wait)
{
    MUST(backend, transfer, &(Transfer){STREAM_UPLOAD, COPY_TO_DEVICE, x.data, host, tensor_bytes(&x)});
    MUST(backend, event_record, event, STREAM_UPLOAD);
    if (wait)
        MUST(backend, stream_wait, event, STREAM_COMPUTE);
    queue_copy(x, y);
    return last_float(backend, y);
}

static void a_missing_stream_wait_reads_stale_data(void **state)
{
    (void)state;
    static const float first[COUNT] = {[COUNT - 1] = 1};
    static const float second[COUNT] = {[COUNT - 1] = 2};
    assert_true(upload_and_copy(first, true) == 1);
    assert_true(upload_and_copy(second, false) == 1);
}

static void host_memory_changed_before_its_event_shows(void **state)
{
    (void)state;
    float host[COUNT] = {[COUNT - 1] = 1};
    MUST(backend, transfer, &(Transfer){STREAM_COMPUTE, COPY_TO_DEVICE, x.data, host, sizeof host});
    host[COUNT - 1] = 2;
    assert_true(last_float(backend, x) == 2);
}

static void fresh_memory_is_not_a_number(void **state)
{
    (void)state;
    assert_true(isnan(last_float(backend, x)));
}

static void read_result(bool directly)
{
    queue_fill(backend, x, 3);
    float value = last_float(backend, x);
    if (directly)
        value = *(volatile float *)x.data;
    _exit(value == 3 ? 0 : 1);
}

static void reading_device_memory_from_the_host_is_fatal(void **state)
{
    (void)state;
    assert_true(survives(read_result, false));
    assert_false(survives(read_result, true));
}

static void fill_part(bool misaligned)
{
    queue_fill(backend, (Tensor){(float *)x.data + (misaligned ? 1 : 4), DTYPE_F32, SHAPE(8)}, 0);
    last_float(backend, x);
}

static void a_misaligned_vector_access_is_fatal(void **state)
{
    (void)state;
    assert_true(survives(fill_part, false));
    assert_false(survives(fill_part, true));
}

static void fill_page(bool beyond)
{
    Tensor page = device_floats(backend, 1024);
    page.shape.dims[0] += beyond;
    queue_fill(backend, page, 0);
    last_float(backend, x);
}

static void writing_past_an_allocation_is_fatal(void **state)
{
    (void)state;
    assert_true(survives(fill_page, false));
    assert_false(survives(fill_page, true));
}

static void a_recording_runs_only_when_replayed(void **state)
{
    (void)state;
    Recording *recording = NULL;
    queue_fill(backend, y, 1);
    EXPECT_OK(backend->table->record_begin(backend));
    queue_copy(x, y);
    MUST(backend, record_end, &recording);
    assert_true(last_float(backend, y) == 1);
    queue_fill(backend, x, 2);
    MUST(backend, replay, recording);
    assert_true(last_float(backend, y) == 2);
    backend->table->recording_destroy(backend, recording);
}

static void allocating_spoils_a_recording(void **state)
{
    (void)state;
    Recording *recording = NULL;
    void *memory = NULL;
    EXPECT_OK(backend->table->record_begin(backend));
    assert_int_equal(backend->table->allocate(backend, 1, &memory), STATUS_FAILED);
    assert_int_equal(backend->table->record_end(backend, &recording), STATUS_FAILED);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_missing_stream_wait_reads_stale_data), TEST(host_memory_changed_before_its_event_shows),
        TEST(fresh_memory_is_not_a_number),           TEST(reading_device_memory_from_the_host_is_fatal),
        TEST(a_misaligned_vector_access_is_fatal),    TEST(writing_past_an_allocation_is_fatal),
        TEST(a_recording_runs_only_when_replayed),    TEST(allocating_spoils_a_recording),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
