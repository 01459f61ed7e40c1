/* Our defaults for NCCL. It reads its files only for variables that are unset, so setting one would hide
 * theirs. */
#include "trainer/cuda/nccl_settings.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"

#define INTERFACE "NCCL_SOCKET_IFNAME"

enum { FILE_LIMIT_BYTES = 1 << 20 };

/* As NCCL sees it: a line starts with the name and an equals sign. */
static bool file_sets(const char *path, const char *name)
{
    char *contents = NULL;
    if (file_read(path, FILE_LIMIT_BYTES, &contents, NULL) != STATUS_OK)
        return false;
    char *line = string_format("\n%s=", name);
    bool sets = text_after(contents, line + 1) || strstr(contents, line);
    free(line);
    free(contents);
    return sets;
}

static bool is_set(const char *name)
{
    const char *named = getenv("NCCL_CONF_FILE");
    const struct passwd *user = getpwuid(getuid());
    char *own = named && *named ? string_copy(named) : path_join(user ? user->pw_dir : "/", ".nccl.conf");
    bool set = getenv(name) || file_sets(own, name) || file_sets("/etc/nccl.conf", name);
    free(own);
    return set;
}

static void set_default(const char *name, const char *value)
{
    if (!is_set(name))
        setenv(name, value, true);
}

static bool has_address(const struct ifaddrs *interface, const char *address)
{
    const struct sockaddr *own = interface->ifa_addr;
    if (!own || (own->sa_family != AF_INET && own->sa_family != AF_INET6))
        return false;
    const void *bytes = own->sa_family == AF_INET
                            ? (const void *)&((const struct sockaddr_in *)own)->sin_addr
                            : (const void *)&((const struct sockaddr_in6 *)own)->sin6_addr;
    char text[INET6_ADDRSTRLEN];
    return inet_ntop(own->sa_family, bytes, text, sizeof text) && strcmp(text, address) == 0;
}

/* NCCL takes an interface, not an address. It admits anyone, so ranks on one machine keep to loopback
 * whatever is set; between nodes, the site's choice stands. */
static Status choose_interface(const char *address)
{
    if (text_after(address, "127."))
        setenv(INTERFACE, "=lo", true);
    if (is_set(INTERFACE))
        return STATUS_OK;
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces) != 0)
        return FAIL_ERRNO(errno, "cannot list the network interfaces");
    char name[IF_NAMESIZE + 1] = "";
    for (const struct ifaddrs *next = interfaces; next; next = next->ifa_next)
        if (has_address(next, address))
            snprintf(name, sizeof name, "=%s", next->ifa_name);
    freeifaddrs(interfaces);
    if (!*name)
        return FAIL(STATUS_FAILED, "no network interface has the address %s; set " INTERFACE, address);
    setenv(INTERFACE, name, true);
    return STATUS_OK;
}

Status nccl_configure(const Membership *membership, bool deterministic)
{
    unsetenv("NCCL_COMM_ID");                 /* another launcher's, which would move the rendezvous */
    set_default("NCCL_RAS_ENABLE", "0");      /* its monitor would listen on a port of its own */
    set_default("NCCL_RUNTIME_CONNECT", "0"); /* or the first collective would block while it connects */
    if (deterministic)
        set_default("NCCL_ALGO", "Ring"); /* the algorithm decides the order of each sum */
    if (getenv(CUDA_SHARE_VARIABLE)) {
        /* NCCL refuses two ranks on one card unless it takes them for two machines. */
        char host[32];
        snprintf(host, sizeof host, "millrace-%d", membership->rank);
        setenv("NCCL_HOSTID", host, true);
    }
    return choose_interface(membership->address);
}
