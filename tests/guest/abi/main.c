// Runs the cases whose names start with an argument, or all of them: each in its own process, under a watchdog.
//
// Standard output gets one line per case and then a total. A name is written before its case starts, so an unfinished
// last line names the case that stopped the kernel.
#include "abi.h"

#define WATCHDOG_SECONDS atoi(getenv("WATCHDOG") ?: "60")
#define HELPER_FLAG "--helper="

char self_path[PATH_MAX];

static struct entry *entries;
static struct entry **last_link = &entries;
static volatile pid_t running;
static volatile sig_atomic_t timed_out;

void register_entry(struct entry *entry) {
    *last_link = entry;
    last_link = &entry->next;
}

static void end_running_case(int signal) {
    (void)signal;
    timed_out = true;
    kill(running, SIGKILL);
}

// Whatever started this program may have ignored or blocked signals, and cases rely on the defaults.
static void reset_signals(void) {
    sigset_t none;
    sigemptyset(&none);
    OK(sigprocmask(SIG_SETMASK, &none, NULL));
    for (int number = 1; number <= SIGSYS; number++)
        if (number != SIGKILL && number != SIGSTOP) handle(number, SIG_DFL, 0);
}

static void enter_case(const struct entry *entry, const char *name) {
    program_invocation_name = (char *)name;
    handle(SIGALRM, SIG_DFL, 0);
    OK(setsid());
    OK(mkdir(entry->name, 0777));
    OK(chdir(entry->name));
    umask(022);
    entry->run_case();
}

static bool passes(const struct entry *entry, const char *name) {
    dprintf(STDOUT_FILENO, "%s ", name);
    timed_out = false;
    running = FORK(enter_case(entry, name));
    alarm(WATCHDOG_SECONDS);
    int status;
    OK(waitpid(running, &status, 0));
    alarm(0);
    kill(-running, SIGKILL);

    if (timed_out)
        dprintf(STDOUT_FILENO, "FAILED: still running after %d s\n", WATCHDOG_SECONDS);
    else if (WIFSIGNALED(status))
        dprintf(STDOUT_FILENO, "FAILED: killed by SIG%s\n", sigabbrev_np(WTERMSIG(status)));
    else if (status != 0)
        dprintf(STDOUT_FILENO, "FAILED: exit status %d\n", WEXITSTATUS(status));
    else
        dprintf(STDOUT_FILENO, "ok\n");
    return status == 0 && !timed_out;
}

static bool is_selected(const char *name, char **prefixes) {
    for (char **prefix = prefixes; *prefix; prefix++)
        if (strncmp(name, *prefix, strlen(*prefix)) == 0) return true;
    return *prefixes == NULL;
}

static int run_helper(const char *name, char **arguments) {
    for (const struct entry *entry = entries; entry; entry = entry->next)
        if (entry->run_helper && strcmp(entry->name, name) == 0) return entry->run_helper(arguments);
    fail(HERE, "no helper is named %s", name);
}

int main(int argc, char **argv) {
    if (argc > 1 && strncmp(argv[1], HELPER_FLAG, strlen(HELPER_FLAG)) == 0)
        return run_helper(argv[1] + strlen(HELPER_FLAG), argv + 2);

    CHECK(realpath(argv[0], self_path));
    reset_signals();
    handle(SIGALRM, end_running_case, SA_RESTART);
    OK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
    umask(0);
    const char *scratch = formatted("abi-%d", getpid());
    OK(chdir(getenv("TMPDIR") ?: "/tmp"));
    OK(mkdir(scratch, 0755));
    OK(chdir(scratch));

    int passed = 0, failed = 0;
    for (const struct entry *entry = entries; entry; entry = entry->next) {
        char name[200];
        snprintf(name, sizeof name, "%.*s/%s", (int)strcspn(entry->file, "."), entry->file, entry->name);
        if (!entry->run_case || !is_selected(name, argv + 1)) continue;
        if (passes(entry, name))
            passed++;
        else
            failed++;
    }
    dprintf(STDOUT_FILENO, "%d passed, %d failed\n", passed, failed);
    return failed > 0 || passed == 0;
}
