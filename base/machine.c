/* Cores and memory, from /proc and /sys. */
#include "base/machine.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

enum { MOST_PROCESSORS = 8192, PSEUDO_FILE_BYTES = 1 << 20, UNKNOWN = -1 };

/* The files of one version of control groups. */
typedef struct {
    const char *limit;
    const char *usage;
    const char *cache_keys[2]; /* in memory.stat */
} MemoryFiles;

static const MemoryFiles MEMORY_FILES[] = {
    {"memory.max", "memory.current", {"\ninactive_file ", "\nactive_file "}},
    {"memory.high", "memory.current", {"\ninactive_file ", "\nactive_file "}},
    {"memory.limit_in_bytes", "memory.usage_in_bytes", {"\ntotal_inactive_file ", "\ntotal_active_file "}},
};

/* NULL if it cannot be read. */
static char *read_pseudo_file(const char *folder, const char *name)
{
    char *path = string_format("%s/%s", folder, name);
    char *contents = NULL;
    Status status = file_read(path, PSEUDO_FILE_BYTES, &contents, NULL);
    free(path);
    return status == STATUS_OK ? contents : NULL;
}

/* The number that follows `key` in the file; UNKNOWN for "max" too. */
static int64_t read_number(const char *folder, const char *name, const char *key)
{
    char *contents = read_pseudo_file(folder, name);
    const char *found = contents ? strstr(contents, key) : NULL;
    int64_t number = UNKNOWN;
    if (found) {
        char *end = NULL;
        int64_t value = strtoll(found + strlen(key), &end, 10);
        if (end > found + strlen(key))
            number = value;
    }
    free(contents);
    return number;
}

static void lower_to(int64_t *value, int64_t limit)
{
    if (limit >= 0 && limit < *value)
        *value = limit;
}

static void apply_quota(Machine *machine, int64_t quota, int64_t period)
{
    if (quota <= 0 || period <= 0)
        return;
    /* Rounded down: threads that wait for each other suffer badly when one is throttled. */
    int64_t cores = quota > period ? quota / period : 1;
    if (cores < machine->cores)
        machine->cores = (int)cores;
    if (cores < machine->physical_cores)
        machine->physical_cores = (int)cores;
}

static void apply_group(Machine *machine, const char *group)
{
    apply_quota(machine, read_number(group, "cpu.max", ""), read_number(group, "cpu.max", " "));
    apply_quota(machine, read_number(group, "cpu.cfs_quota_us", ""),
                read_number(group, "cpu.cfs_period_us", ""));
    for (const MemoryFiles *files = MEMORY_FILES; files < MEMORY_FILES + COUNT_OF(MEMORY_FILES); files++) {
        int64_t limit = read_number(group, files->limit, "");
        if (limit < 0)
            continue;
        int64_t used = read_number(group, files->usage, "");
        for (size_t i = 0; i < COUNT_OF(files->cache_keys); i++) {
            int64_t cached = read_number(group, "memory.stat", files->cache_keys[i]);
            used -= cached > 0 ? cached : 0;
        }
        used = used > 0 ? used : 0;
        lower_to(&machine->memory, limit);
        lower_to(&machine->memory_available, used < limit ? limit - used : 0);
    }
}

/* A limit on any ancestor holds too. In a container the deeper folders may be missing, and the mount point is
 * the container's own group. */
static void apply_ancestry(Machine *machine, const char *root, const char *controllers, const char *path)
{
    char *group = string_format("%s/sys/fs/cgroup/%s%s", root, controllers, path);
    const char *mount_end = group + strlen(group) - strlen(path);
    for (char *end = group + strlen(group); end && end >= mount_end; end = strrchr(group, '/')) {
        *end = '\0';
        apply_group(machine, group);
    }
    free(group);
}

/* Each line of /proc/self/cgroup is NUMBER:CONTROLLERS:PATH. */
static void apply_groups(Machine *machine, const char *root)
{
    char *lines = read_pseudo_file(root, "proc/self/cgroup");
    for (char *rest = lines; rest;) {
        char *line = strsep(&rest, "\n");
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (controllers && line)
            apply_ancestry(machine, root, controllers, line);
    }
    free(lines);
}

static void count_cores(Machine *machine, const char *root)
{
    cpu_set_t allowed[MOST_PROCESSORS / CPU_SETSIZE];
    cpu_set_t cores[MOST_PROCESSORS / CPU_SETSIZE];
    memset(cores, 0, sizeof cores);
    if (sched_getaffinity(0, sizeof allowed, allowed) != 0)
        return;
    for (size_t processor = 0; processor < MOST_PROCESSORS; processor++) {
        if (!CPU_ISSET_S(processor, sizeof allowed, allowed))
            continue;
        char name[96];
        snprintf(name, sizeof name, "sys/devices/system/cpu/cpu%zu/topology/thread_siblings_list", processor);
        int64_t first_sibling = read_number(root, name, "");
        CPU_SET_S(first_sibling < 0 ? processor : (size_t)first_sibling, sizeof cores, cores);
    }
    machine->cores = CPU_COUNT_S(sizeof allowed, allowed);
    machine->physical_cores = CPU_COUNT_S(sizeof cores, cores);
}

Machine machine_describe_at(const char *root)
{
    Machine machine = {.cores = 1, .physical_cores = 1};
    count_cores(&machine, root);
    machine.memory = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    machine.memory_available = machine.memory;
    lower_to(&machine.memory_available, read_number(root, "proc/meminfo", "MemAvailable:") * 1024);
    apply_groups(&machine, root);
    return machine;
}

Machine machine_describe(void)
{
    return machine_describe_at("");
}
