/* The terminal, or the pipe that stands in for it. */
#include "launch/console.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "launch/outlet.h"

#define ERASE_LINE "\r\033[K"
#define WHOLE_OUTPUT "logs/launch.log in the run folder has every line"
#define CYAN "\033[36m"
#define YELLOW "\033[33m"
#define PLAIN "\033[0m"

enum { NOWHERE = -1 }; /* in place of a stream */
enum { DEFAULT_COLUMNS = 80, BAR_LEAST_COLUMNS = 10, BAR_MOST_COLUMNS = 30, VERDICT_BYTES = 8192 };
enum { MAX_REMEMBERED_NOTICES = 4096 };
static const double REDRAW_SECONDS = 0.1;
static const double PLAIN_LINE_SECONDS = 5;
static const double BARE_LINE_SECONDS = 30; /* for one without a loss, while no step is logged */

static struct {
    bool bar_drawn;
    double progress_shown;  /* when */
    double transfer_shown;  /* 0 before any transfer */
    int64_t lines_left_out; /* since that was last said */
    FILE *log;
    Text unlogged;
    json_t *noticed; /* the texts of console_notice_once, as a set */
    int parent;      /* the pipe to it, if detached */
} console = {.progress_shown = -INFINITY, .parent = -1};

static bool is_terminal(int stream)
{
    const char *term = getenv("TERM");
    return isatty(stream) && !(term && strcmp(term, "dumb") == 0);
}

static bool has_colour(int stream)
{
    const char *refusal = getenv("NO_COLOR");
    return is_terminal(stream) && !(refusal && *refusal);
}

static void erase_bar(void)
{
    if (console.bar_drawn) {
        outlet_write(outlet_of(STDOUT_FILENO), ERASE_LINE);
        console.progress_shown = -INFINITY;
    }
    console.bar_drawn = false;
}

static void flush_log(void)
{
    if (!console.log || !console.unlogged.length)
        return;
    fputs(console.unlogged.data, console.log);
    fflush(console.log);
    text_free(&console.unlogged);
}

static void add_to_log(const char *line)
{
    time_t now = time(NULL);
    struct tm local;
    char stamp[32];
    strftime(stamp, sizeof stamp, "%F %T", localtime_r(&now, &local));
    text_add(&console.unlogged, "%s %s\n", stamp, line);
    flush_log();
}

static void show(int stream, const char *line)
{
    erase_bar();
    const char *label = has_colour(stream) ? YELLOW "note:" PLAIN " " : "note: ";
    Text text = {0};
    if (console.lines_left_out > 0)
        text_add(&text, "%s%s lines found no reader; " WHOLE_OUTPUT "\n", label,
                 text_count(console.lines_left_out).text);
    text_add(&text, "%s%s\n", stream == STDERR_FILENO ? label : "", line);
    console.lines_left_out = outlet_write(outlet_of(stream), text.data) ? 0 : console.lines_left_out + 1;
    text_free(&text);
}

VPRINTF_LIKE(2) static void say(int stream, const char *format, va_list arguments)
{
    char *line = text_printable_format(format, arguments);
    add_to_log(line);
    if (stream != NOWHERE)
        show(stream, line);
    free(line);
}

void console_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(STDOUT_FILENO, format, arguments);
    va_end(arguments);
}

void console_notice(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(STDERR_FILENO, format, arguments);
    va_end(arguments);
}

void console_notice_text(const char *text)
{
    console_notice("%s", text);
}

void console_notice_once(const char *text)
{
    if (json_object_get(console.noticed, text))
        return;
    if (!console.noticed)
        console.noticed = json_object();
    if (json_object_size(console.noticed) >= MAX_REMEMBERED_NOTICES)
        json_object_clear(console.noticed);
    json_object_set_new(console.noticed, text, json_true());
    console_notice_text(text);
}

void console_log(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(NOWHERE, format, arguments);
    va_end(arguments);
}

/* Leaves out the fields that would not fit. */
static char *progress_words(const Progress *progress, size_t columns)
{
    int64_t epoch_steps = progress->epoch_steps > 0 ? progress->epoch_steps : 1;
    char *fields[] = {
        string_format("step %" PRId64 "/%" PRId64, progress->step, progress->total_steps),
        isnan(progress->loss) ? NULL : string_format("  loss %.4f", progress->loss),
        isnan(progress->samples_per_s)
            ? NULL
            : string_format("  %s samples/s", text_rate(progress->samples_per_s).text),
        isnan(progress->seconds_left)
            ? NULL
            : string_format("  %s left", text_duration(progress->seconds_left).text),
        string_format("  epoch %" PRId64, (progress->step + epoch_steps - 1) / epoch_steps),
    };
    Text words = {0};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (fields[i] && words.length + strlen(fields[i]) <= columns)
            text_add(&words, "%s", fields[i]);
        free(fields[i]);
    }
    return text_take(&words);
}

static int usable_columns(void)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return (size.ws_col ? size.ws_col : DEFAULT_COLUMNS) - 1; /* the last one would wrap */
}

static void draw_bar(double done, double total, const char *words)
{
    int columns = usable_columns();
    int width = columns - (int)strlen(words) - (int)strlen("[] ");
    if (width > BAR_MOST_COLUMNS)
        width = BAR_MOST_COLUMNS;

    Text bar = {0};
    text_add(&bar, ERASE_LINE);
    if (width >= BAR_LEAST_COLUMNS && total > 0) {
        double filled = (double)width * done / total;
        bool colour = has_colour(STDOUT_FILENO);
        text_add(&bar, "[%s", colour ? CYAN : "");
        for (int column = 1; column <= width; column++)
            text_add(&bar, "%c", column <= filled ? '=' : ' ');
        text_add(&bar, "%s] ", colour ? PLAIN : "");
    }
    text_add(&bar, "%.*s", columns, words);
    outlet_write(outlet_of(STDOUT_FILENO), bar.data);
    text_free(&bar);
    console.bar_drawn = true;
}

static void draw_progress(const Progress *progress)
{
    char *words = progress_words(progress, (size_t)usable_columns());
    draw_bar((double)progress->step, (double)progress->total_steps, words);
    free(words);
}

static void print_progress(Progress progress)
{
    if (!progress.fresh)
        progress.loss = progress.samples_per_s = NAN;
    char *words = progress_words(&progress, SIZE_MAX);
    console_line("%s", words);
    free(words);
}

/* A background job leaves the prompt alone, and bars that the terminal is not taking must not pile up. */
static bool may_draw(void)
{
    return tcgetpgrp(STDOUT_FILENO) == getpgrp() && outlet_is_idle(outlet_of(STDOUT_FILENO));
}

void console_progress(const Progress *progress)
{
    bool terminal = is_terminal(STDOUT_FILENO);
    double line_seconds = progress->fresh ? PLAIN_LINE_SECONDS : BARE_LINE_SECONDS;
    if (clock_now() - console.progress_shown < (terminal ? REDRAW_SECONDS : line_seconds))
        return;
    if (!terminal)
        print_progress(*progress);
    else if (may_draw())
        draw_progress(progress);
    console.progress_shown = clock_now();
}

/* Its lines are notices, because standard output may be meant for a program. */
void console_transfer(uint64_t done, uint64_t total, double bytes_per_s)
{
    bool terminal = is_terminal(STDOUT_FILENO);
    if (console.transfer_shown == 0)
        console.transfer_shown = clock_now();
    if (clock_now() - console.transfer_shown < (terminal ? REDRAW_SECONDS : PLAIN_LINE_SECONDS))
        return;
    Text words = {0};
    text_add(&words, "%s of %s", text_size(done).text, text_size(total).text);
    if (bytes_per_s >= 1)
        text_add(&words, "  %s/s  %s left", text_size((uint64_t)bytes_per_s).text,
                 text_duration((double)(total - done) / bytes_per_s).text);
    if (!terminal)
        console_notice_text(words.data);
    else if (may_draw())
        draw_bar((double)done, (double)total, words.data);
    text_free(&words);
    console.transfer_shown = clock_now();
}

void console_open_log(const char *path)
{
    if (console.log)
        fclose(console.log);
    console.log = fopen(path, "ae");
    flush_log();
}

static void drain(void)
{
    if (!outlet_drain(outlet_of(STDOUT_FILENO)))
        show(STDERR_FILENO, "nobody reads the output, and so its end is left out; " WHOLE_OUTPUT);
    outlet_drain(outlet_of(STDERR_FILENO));
}

void console_close(void)
{
    erase_bar();
    drain();
    if (console.log)
        fclose(console.log);
    console.log = NULL;
    text_free(&console.unlogged);
}

/* The child writes a status byte, then the message. */
static Status await_child(int pipe)
{
    char verdict[VERDICT_BYTES] = {0};
    size_t length = 0;
    for (ssize_t bytes; (bytes = read(pipe, verdict + length, sizeof verdict - 1 - length)) > 0;)
        length += (size_t)bytes;
    close(pipe);
    if (length == 0)
        return FAIL(STATUS_FAILED, "the launcher died before training began");
    return FAIL((Status)verdict[0], "%s", verdict + 1);
}

Status console_detach(bool *in_child)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return FAIL_ERRNO(errno, "cannot detach");
    fflush(NULL);
    pid_t child = fork();
    if (child < 0)
        return FAIL_ERRNO(errno, "cannot detach");
    *in_child = child == 0;
    close(ends[*in_child ? 0 : 1]);
    if (!*in_child)
        return await_child(ends[0]);
    setsid();
    console.parent = ends[1];
    return STATUS_OK;
}

void console_release(Status status)
{
    if (console.parent < 0)
        return;
    if (status == STATUS_OK)
        console_line("Detached as process %d; see `launch status`, `launch tail` and `launch stop`.",
                     getpid());
    drain();
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int standard = STDIN_FILENO; standard <= STDERR_FILENO; standard++)
        dup2(nothing, standard);
    close(nothing);
    dprintf(console.parent, "%c%s", (char)status, error_message());
    close(console.parent);
    console.parent = -1;
}
