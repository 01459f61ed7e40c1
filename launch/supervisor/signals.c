/* The supervisor's signals, from what it inherits to what it leaves. */
#include "launch/supervisor/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/memory.h"

sigset_t signals_handled(void)
{
    static const int NUMBERS[] = {SIGCHLD, SIGINT, SIGTERM, SIGQUIT, SIGUSR1};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(NUMBERS); i++)
        sigaddset(&set, NUMBERS[i]);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as under nohup */
        sigaddset(&set, SIGHUP);
    return set;
}

void signals_hold(void)
{
    sigset_t set = signals_handled();
    sigprocmask(SIG_BLOCK, &set, NULL);
}

int signals_pending_stop(void)
{
    static const int STOPS[] = {SIGINT, SIGTERM, SIGQUIT, SIGHUP};
    sigset_t pending;
    sigpending(&pending);
    for (size_t i = 0; i < COUNT_OF(STOPS); i++)
        if (sigismember(&pending, STOPS[i]))
            return STOPS[i];
    return 0;
}

Status signals_catch(int *descriptor)
{
    signals_hold();
    sigset_t set = signals_handled();
    *descriptor = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    return *descriptor >= 0 ? STATUS_OK : FAIL_ERRNO(errno, "cannot receive signals");
}

void signals_release(void)
{
    sigset_t set = signals_handled();
    sigdelset(&set, SIGUSR1);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}

int signals_next(int descriptor)
{
    struct signalfd_siginfo signal;
    return read(descriptor, &signal, sizeof signal) == sizeof signal ? (int)signal.ssi_signo : 0;
}

/* What the caller left ignored or closed must not reach the stages that way. */
static void settle_inheritance(void)
{
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    int spare = STDIN_FILENO;
    while (spare >= 0 && spare <= STDERR_FILENO)
        spare = open("/dev/null", O_RDWR);
    if (spare >= 0)
        close(spare);
}

void signals_prepare(void)
{
    sigset_t kept;
    sigemptyset(&kept);
    sigaddset(&kept, SIGUSR1);
    sigprocmask(SIG_BLOCK, &kept, NULL);
    settle_inheritance();
}
