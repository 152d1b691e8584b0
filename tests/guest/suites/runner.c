// Runs each line of a file as a shell command, in a session of its own, and passes on all that it prints.
//
//     runner JOBS_FILE WATCHDOG_SECONDS
//
// A line that starts with MARK says "ready" before the first job, and how each job ended after it. A job hangs if it is
// silent for the watchdog's time, or never stops printing. That ends the run, since it may have left anything behind.
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MARK "\n\036\036"
// Sent for each second of silence, so that the host can tell a slow job from a kernel that has stopped.
#define HEARTBEAT "\026"
#define MOST_OUTPUT (4L << 20)
#define SECOND 1000000000L

static sigset_t no_signals;

static long must(long result, const char *action) {
    if (result < 0) err(1, "cannot %s", action);
    return result;
}

static long now(clockid_t clock) {
    struct timespec time;
    must(clock_gettime(clock, &time), "read the clock");
    return time.tv_sec * SECOND + time.tv_nsec;
}

static void interrupt(int signal) {
    (void)signal;
}

// Passes on what the pipe holds now, and returns how much that was.
static long relay(int pipe) {
    static char bytes[1 << 16];
    long count = read(pipe, bytes, sizeof bytes);
    if (count <= 0) return 0;
    fwrite(bytes, 1, count, stdout);
    return count;
}

static pid_t start(const char *command, int output) {
    pid_t job = must(fork(), "fork");
    if (job > 0) return job;
    must(setsid(), "start a session");
    must(sigprocmask(SIG_SETMASK, &no_signals, NULL), "unblock signals");
    must(dup2(output, STDOUT_FILENO), "redirect the output");
    must(dup2(output, STDERR_FILENO), "redirect the errors");
    execl("/bin/sh", "sh", "-c", command, NULL);
    err(1, "cannot start the shell");
}

// Relays a job's output until it ends, or returns false if it hangs. Its children may keep the pipe open for longer.
static bool await(pid_t job, int pipe, long watchdog, int *status) {
    long heard = now(CLOCK_MONOTONIC), printed = 0;
    while (must(waitpid(job, status, WNOHANG), "wait") == 0) {
        if (now(CLOCK_MONOTONIC) - heard > watchdog || printed > MOST_OUTPUT) return false;
        int ready = ppoll(&(struct pollfd){pipe, POLLIN, 0}, 1, &(struct timespec){1, 0}, &no_signals);
        if (ready > 0) {
            printed += relay(pipe);
            heard = now(CLOCK_MONOTONIC);
        } else if (ready == 0) {
            fputs(HEARTBEAT, stdout);
        } else if (errno != EINTR) {
            err(1, "cannot poll");
        }
    }
    return true;
}

// Undoes a job's change of the date, so that no case depends on which ran before it.
static void restore_date(long at_boot) {
    long date = at_boot + now(CLOCK_MONOTONIC);
    if (labs(now(CLOCK_REALTIME) - date) > SECOND)
        must(clock_settime(CLOCK_REALTIME, &(struct timespec){date / SECOND, date % SECOND}), "restore the date");
}

// If a job stopped the kernel with its forerunner's output still on the way, that one would get the blame.
static void let_output_drain(void) {
    int unread = 0;
    do usleep(20000);
    while (!isatty(STDOUT_FILENO) && ioctl(STDOUT_FILENO, FIONREAD, &unread) == 0 && unread > 0);
}

static bool run(const char *command, long watchdog) {
    let_output_drain();
    long started = now(CLOCK_MONOTONIC), date_at_boot = now(CLOCK_REALTIME) - started;
    int ends[2], status;
    must(pipe2(ends, O_CLOEXEC), "create a pipe");
    must(fcntl(ends[0], F_SETFL, O_NONBLOCK), "set up the pipe");
    bool ended = await(start(command, ends[1]), ends[0], watchdog, &status);
    kill(-1, SIGKILL);
    while (relay(ends[0]) > 0) continue;
    close(ends[0]);
    close(ends[1]);
    restore_date(date_at_boot);

    long milliseconds = (now(CLOCK_MONOTONIC) - started) / 1000000;
    if (!ended)
        printf(MARK "hung after %ld ms\n", milliseconds);
    else if (WIFSIGNALED(status))
        printf(MARK "signal %d after %ld ms\n", WTERMSIG(status), milliseconds);
    else
        printf(MARK "exit %d after %ld ms\n", WEXITSTATUS(status), milliseconds);
    return ended;
}

int main(int argc, char **argv) {
    // It kills every other process after each job.
    if (argc != 3 || getppid() != 1 || access("/init", X_OK) != 0) errx(1, "only the guest tests may run this");
    FILE *jobs = fopen(argv[1], "re");
    if (!jobs) err(1, "cannot open %s", argv[1]);
    setbuf(stdout, NULL);

    // SIGCHLD comes only during a poll, so none is lost just before one.
    sigset_t child_ended;
    sigemptyset(&no_signals);
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    must(sigprocmask(SIG_BLOCK, &child_ended, NULL), "block SIGCHLD");
    must(sigaction(SIGCHLD, &(struct sigaction){.sa_handler = interrupt}, NULL), "handle SIGCHLD");

    fputs(MARK "ready\n", stdout);
    char *command = NULL;
    size_t capacity = 0;
    while (getline(&command, &capacity, jobs) > 0)
        if (!run(command, atol(argv[2]) * SECOND)) return 1;
    return 0;
}
