/* Files, paths, and the limits of the machine. */
#include "tests/support/scratch.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/machine.h"
#include "base/path.h"

static void expect_text(char *actual, const char *expected)
{
    assert_string_equal(actual, expected);
    free(actual);
}

static void expect_contents(const char *path, const char *expected)
{
    char *contents = NULL;
    EXPECT_OK(file_read(path, 100, &contents, NULL));
    expect_text(contents, expected);
}

static void reading_has_a_limit_even_without_a_size(void **state)
{
    (void)state;
    char *contents = NULL;
    scratch_write("five", "12345");
    EXPECT_OK(file_read("five", 5, &contents, NULL));
    expect_text(contents, "12345");
    EXPECT_FAILURE(file_read("five", 4, &contents, NULL), STATUS_BAD_INPUT, "five is larger than 4 B");
    EXPECT_FAILURE(file_read("/dev/zero", 100000, &contents, NULL), STATUS_BAD_INPUT, "larger");
    EXPECT_FAILURE(file_read("absent", 4, &contents, NULL), STATUS_BAD_INPUT, "absent: No such file");
    EXPECT_FAILURE(file_read(".", 4, &contents, NULL), STATUS_BAD_INPUT, "Is a directory");
}

static void a_failed_write_leaves_the_old_file_alone(void **state)
{
    (void)state;
    EXPECT_OK(file_write("file", "old", 3));
    scratch_limit_files(4);
    EXPECT_FAILURE(file_write("file", "much longer", 11), STATUS_FAILED, "cannot write file");
    scratch_limit_files(SIZE_MAX);
    EXPECT_FAILURE(file_create("file", "new", 3), STATUS_FAILED, "exists");
    expect_contents("file", "old");
    assert_string_equal(scratch_names("."), "file");
}

static void only_ordinary_files_are_replaced(void **state)
{
    (void)state;
    assert_int_equal(mkfifo("pipe", 0600), 0);
    EXPECT_FAILURE(file_write("pipe", "x", 1), STATUS_BAD_INPUT, "pipe or socket");
    EXPECT_FAILURE(file_write(".", "x", 1), STATUS_BAD_INPUT, "a folder");
    EXPECT_FAILURE(folder_make("pipe/below"), STATUS_FAILED, "cannot create the folder pipe");
}

static void sweeping_removes_unfinished_files_only(void **state)
{
    (void)state;
    scratch_write(".mine.tmp", "");
    FileWriter writer;
    EXPECT_OK(file_begin("file", &writer));
    assert_string_not_equal(scratch_names("."), ".mine.tmp");
    folder_sweep(".");
    assert_string_equal(scratch_names("."), ".mine.tmp");
    assert_int_equal(file_finish(&writer, STATUS_INTERRUPTED), STATUS_INTERRUPTED);
}

static void a_link_outlives_its_original(void **state)
{
    (void)state;
    scratch_write("a", "first");
    EXPECT_OK(file_link("a", "b"));
    EXPECT_OK(file_link("a", "b"));
    assert_string_equal(scratch_names("."), "a b");
    EXPECT_OK(file_write("a", "second", 6));
    expect_contents("b", "first");
    /* No hard link leads out of /proc. */
    EXPECT_OK(file_link("/proc/sys/kernel/ostype", "b"));
    expect_contents("b", "Linux\n");
}

static void paths_come_apart(void **state)
{
    (void)state;
    expect_text(path_folder("a//b/"), "a");
    expect_text(path_folder("/a"), "/");
    expect_text(path_folder("a"), ".");
    expect_text(path_stem("a.b/c.tar.gz"), "c.tar");
    expect_text(path_stem(".hidden"), ".hidden");
    expect_text(path_join("a/", "b"), "a/b");
    expect_text(path_join("a", "/b"), "/b");
    assert_string_equal(path_within("/ab/c", "/a"), "/ab/c");
    assert_string_equal(path_within("/a/c", "/a"), "c");
}

static void absolute_paths_respect_links(void **state)
{
    (void)state;
    setenv("HOME", "/no/home", 1);
    expect_text(path_absolute("~/x/./y//", "/base"), "/no/home/x/y");
    expect_text(path_absolute("~nobody-at-all/x", "/base"), "/base/~nobody-at-all/x");
    expect_text(path_absolute("../../../x", "/no/where"), "/x");
    scratch_write("deep/inner/file", "");
    scratch_write("deep/beside", "found");
    assert_int_equal(symlink("deep/inner", "link"), 0);
    char *path = path_absolute("../beside", "link");
    expect_contents(path, "found");
    free(path);
}

static void limits_of_parent_groups_hold(void **state)
{
    (void)state;
    scratch_write("proc/self/cgroup", "0::/job/step\n");
    scratch_write("sys/fs/cgroup/job/cpu.max", "150000 100000\n");
    scratch_write("sys/fs/cgroup/job/memory.max", "1000000\n");
    scratch_write("sys/fs/cgroup/job/memory.current", "700000\n");
    scratch_write("sys/fs/cgroup/job/memory.stat", "anon 1\ninactive_file 200000\nactive_file 100000\n");
    scratch_write("sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
    scratch_write("sys/fs/cgroup/job/step/memory.max", "max\n");
    Machine machine = machine_describe_at(".");
    assert_int_equal(machine.cores, 1);
    assert_int_equal(machine.memory, 1000000);
    assert_int_equal(machine.memory_available, 600000);
}

static void a_version_1_container_sees_its_group_at_the_top(void **state)
{
    (void)state;
    scratch_write("proc/self/cgroup", "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n");
    scratch_write("sys/fs/cgroup/memory/memory.limit_in_bytes", "2000000\n");
    scratch_write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
    scratch_write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    Machine machine = machine_describe_at(".");
    assert_int_equal(machine.cores, 1);
    assert_int_equal(machine.memory, 2000000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(reading_has_a_limit_even_without_a_size),
        SCRATCH_TEST(a_failed_write_leaves_the_old_file_alone),
        SCRATCH_TEST(only_ordinary_files_are_replaced),
        SCRATCH_TEST(sweeping_removes_unfinished_files_only),
        SCRATCH_TEST(a_link_outlives_its_original),
        cmocka_unit_test(paths_come_apart),
        SCRATCH_TEST(absolute_paths_respect_links),
        SCRATCH_TEST(limits_of_parent_groups_hold),
        SCRATCH_TEST(a_version_1_container_sees_its_group_at_the_top),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
