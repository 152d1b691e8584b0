// What /proc says of threads, memory and the machine, and what writing there does.
#include "abi.h"
#include <sys/klog.h>

// A numeric field of a `stat` file, numbered as in proc(5).
static long field(const char *path, int number) {
    const char *next = strrchr(contents(path), ')');
    for (int at = 2; at < number; at++) next = strchr(next, ' ') + 1;
    return strtoul(next, NULL, 10);
}

static int set(const char *path, const char *text) {
    int file = OK(open(path, O_WRONLY | O_TRUNC)), written = write(file, text, strlen(text)), error = errno;
    OK(close(file));
    errno = error;
    return written;
}

static void *describe_thread(void *created) {
    char path[64];
    await(*(struct pipe *)created);
    sprintf(path, "%d/task/%d", getpid(), gettid());
    SAME_TEXT(link_target("/proc/thread-self"), path);
    mask_signal(SIG_BLOCK, SIGUSR1);
    OK(raise(SIGUSR1));
    pin_to_cpu(0);
    OK(setpriority(PRIO_PROCESS, 0, 3));
    sprintf(path, "/proc/%d/status", gettid());
    EQUAL(labelled_number(path, "Tgid:"), getpid());
    EQUAL(labelled_number(path, "\nPid:"), gettid());
    EQUAL(labelled_number(path, "Threads:"), 2);
    CONTAINS(contents(path), "SigPnd:\t0000000000000200\nShdPnd:\t0000000000000000\nSigBlk:\t0000000000000200\n");
    CONTAINS(contents(path), "Cpus_allowed_list:\t0\n");
    CONTAINS(contents(path), "Umask:\t0022\n");
    CONTAINS(contents("/proc/self/status"), "SigBlk:\t0000000000000000\n");
    const char *own = "/proc/thread-self/stat";
    CHECK(field(own, 18) == 23 && field(own, 19) == 3 && field(own, 20) == 2 && field(own, 39) == 0);
    CHECK(field(own, 38) == -1 && field("/proc/self/stat", 38) == SIGCHLD && field("/proc/self/stat", 19) == 0);
    mask_signal(SIG_BLOCK, SIGRTMIN);
    OK(raise(SIGRTMIN));
    BETWEEN(labelled_number(path, "SigQ:"), 1, LONG_MAX);
    struct dirent **names;
    EQUAL(scandir("/proc/self/task", &names, NULL, NULL), 4);
    return NULL;
}

CASE(each_thread_has_files_of_its_own) {
    // The creator blocks every signal until `pthread_create` returns.
    struct pipe created = make_pipe(0);
    pthread_t thread = start_thread(describe_thread, &created);
    notify(created);
    join_thread(thread);
}

CASE(the_sizes_and_places_of_memory_are_given) {
    enum { PAGES = 4096 };
    const char *status = "/proc/self/status", *stat = "/proc/self/stat";
    long size = labelled_number(status, "VmSize:"), data = labelled_number(status, "VmData:");
    char *memory = memset(PRIVATE_MEMORY(PAGES * PAGE), 1, PAGES * PAGE);
    EQUAL(labelled_number(status, "VmSize:") - size, PAGES * 4);
    EQUAL(labelled_number(status, "VmData:") - data, PAGES * 4);
    BETWEEN(labelled_number(status, "RssAnon:"), PAGES * 3, size + PAGES * 4);
    BETWEEN(labelled_number("/proc/self/smaps_rollup", "Rss:"), PAGES * 4, size + PAGES * 4);
    CONTAINS(contents("/proc/self/smaps"), "\nPrivate_Dirty:");
    EQUAL(atol(contents("/proc/self/statm")) * PAGE, field(stat, 23));
    OK(munmap(memory, PAGES * PAGE));
    BETWEEN(labelled_number(status, "VmHWM:"), PAGES * 3, size + PAGES * 4);
    BETWEEN(field, field(stat, 26), field(stat, 27));
    BETWEEN(&size, field(stat, 28) - MIB, field(stat, 28));
    const char *first_argument = (char *)field(stat, 48);
    SAME_TEXT(first_argument, contents("/proc/self/cmdline"));
    pid_t parent = getpid();
    IN_CHILD(become_user(); EQUAL(field(formatted("/proc/%d/stat", parent), 28), 0));
}

HELPER(retitle) {
    char text[100] = "";
    EQUAL(read(OK(open("/proc/self/environ", O_RDONLY)), text, sizeof text), 18);
    EQUAL(memcmp(text, "A=1\0B=long enough", 18), 0);
    const char title[] = "a title that runs on into A and B";
    strcpy(program_invocation_name, title);
    EQUAL(read(OK(open("/proc/self/cmdline", O_RDONLY)), text, sizeof text), sizeof title);
    SAME_TEXT(text, title);
    return 0;
}

CASE(a_title_may_run_over_into_the_environment) {
    IN_CHILD(OK(execle(self_path, "name", "--helper=retitle", NULL, (char *[]){"A=1", "B=long enough", NULL})));
}

CASE(fdinfo_gives_the_position_flags_and_mount) {
    make_file("file", "data");
    OK(dup3(OK(open("file", O_WRONLY | O_APPEND)), 50, O_CLOEXEC));
    WRITES(50, "more");
    const char *path = "/proc/self/fdinfo/50";
    CONTAINS(contents(path), formatted("pos:\t8\nflags:\t0%o\n", fcntl(50, F_GETFL) | O_CLOEXEC));
    EQUAL(labelled_number(path, "ino:"), status_of("file").st_ino);
    FAILS(access("/proc/self/fdinfo/51", F_OK), ENOENT);
    OK(dup2(OK(open("/proc", O_PATH)), 50));
    long mount = labelled_number(path, "mnt_id:");
    const char *table = contents("/proc/self/mountinfo"), *line = strstr(table, " / /proc ");
    CHECK(line);
    while (line > table && line[-1] != '\n') line--;
    EQUAL(atol(line), mount);
}

CASE(only_the_privileged_make_themselves_safer_from_lack_of_memory) {
    const char *path = "/proc/self/oom_score_adj";
    FAILS(set(path, "1001"), EINVAL);
    OK(set(path, "-5\n"));
    become_user();
    OK(prctl(PR_SET_DUMPABLE, 1));
    OK(set(path, "100"));
    FAILS(set(path, "-6"), EACCES);
    IN_CHILD(SAME_TEXT(contents(path), "100\n"); OK(set(path, "-5")));
}

CASE(the_hosts_names_are_set_by_call_or_by_file) {
    struct utsname old, name;
    OK(uname(&old));
    OK(sethostname("host", 4));
    OK(setdomainname("domain", 6));
    SAME_TEXT(contents("/proc/sys/kernel/hostname"), "host\n");
    SAME_TEXT(contents("/proc/sys/kernel/domainname"), "domain\n");
    OK(set("/proc/sys/kernel/hostname", "other\n"));
    OK(uname(&name));
    SAME_TEXT(name.nodename, "other");
    SAME_TEXT(contents("/proc/sys/kernel/osrelease"), formatted("%s\n", name.release));
    FAILS(open("/proc/sys/kernel/osrelease", O_WRONLY), EACCES);
    IN_CHILD(become_user(); FAILS(open("/proc/sys/kernel/hostname", O_WRONLY), EACCES));
    OK(sethostname(old.nodename, strlen(old.nodename)));
    OK(setdomainname(old.domainname, strlen(old.domainname)));
}

// Runs the statements with a tunable set, and puts it back even if they fail.
#define WITH_TUNABLE(path, value, ...)                                                                                 \
    do {                                                                                                               \
        char *old = strdup(contents(path));                                                                            \
        int status;                                                                                                    \
        OK(waitpid(FORK(OK(set(path, value)); SAME_TEXT(contents(path), value); __VA_ARGS__), &status, 0));            \
        OK(set(path, old));                                                                                            \
        EQUAL(status, 0);                                                                                              \
    } while (0)

CASE(the_limits_on_numbers_tasks_and_descriptors_take_effect) {
    FAILS(set("/proc/sys/kernel/pid_max", "300"), EINVAL);
    FAILS(set("/proc/sys/kernel/pid_max", "many"), EINVAL);
    WITH_TUNABLE("/proc/sys/kernel/pid_max", "1000\n", IN_CHILD(BETWEEN(getpid(), 2, 999)));
    WITH_TUNABLE("/proc/sys/kernel/threads-max", "2\n", FAILS(fork(), EAGAIN));
    WITH_TUNABLE("/proc/sys/fs/nr_open", "128\n", OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){128, 128}));
                 FAILS(setrlimit(RLIMIT_NOFILE, &(struct rlimit){129, 129}), EPERM));
}

static long busy_ticks_of_first_cpu(void) {
    long user, nice, system;
    EQUAL(sscanf(strstr(contents("/proc/stat"), "\ncpu0 "), " cpu0 %ld %ld %ld", &user, &nice, &system), 3);
    return user + nice + system;
}

CASE(every_cpu_is_described_and_its_time_is_counted) {
    int last = get_nprocs() - 1;
    CONTAINS(contents("/proc/cpuinfo"), formatted("processor\t: %d\n", last));
    CHECK(strstr(contents("/proc/cpuinfo"), " sse2 ") || strstr(contents("/proc/cpuinfo"), ": fp asimd "));
    CONTAINS(contents("/proc/stat"), formatted("\ncpu%d ", last));
    pin_to_cpu(0);
    for (long before = busy_ticks_of_first_cpu(); busy_ticks_of_first_cpu() == before;) continue;
    long forks = labelled_number("/proc/stat", "processes"), faults = labelled_number("/proc/vmstat", "pgfault");
    IN_CHILD(memset(PRIVATE_MEMORY(MIB), 1, MIB));
    BETWEEN(labelled_number("/proc/stat", "processes"), forks + 1, LONG_MAX);
    BETWEEN(labelled_number("/proc/vmstat", "pgfault"), faults + 1, LONG_MAX);
}

CASE(other_services_add_their_files) {
    SAME_TEXT(link_target("/proc/net"), "self/net");
    CONTAINS(contents("/proc/net/unix"), "RefCount");
    CONTAINS(contents("/proc/sysvipc/sem"), "semid");
    CONTAINS(contents("/proc/filesystems"), "nodev\tproc\n");
    BETWEEN(atoi(contents("/proc/sys/vm/max_map_count")), 1000, INT_MAX);
    WITH_TUNABLE("/proc/sys/net/core/somaxconn", "77\n", FAILS(set("/proc/sys/net/core/somaxconn", "-1"), EINVAL));
    struct dirent **names;
    BETWEEN(scandir("/proc/sys", &names, NULL, NULL), 6, INT_MAX);
}

CASE(the_log_can_be_read_by_the_privileged) {
    enum { READ_ALL = 3, SIZE = 10 };
    int size = OK(klogctl(SIZE, NULL, 0)), level, seconds, microseconds;
    char *text = PRIVATE_MEMORY(size + 1);
    int length = OK(klogctl(READ_ALL, text, size));
    EQUAL(sscanf(text, "<%d>[%d.%d] ", &level, &seconds, &microseconds), 3);
    EQUAL(text[length - 1], '\n');
    FAILS(klogctl(READ_ALL, NULL, 1), EINVAL);
    FAILS(klogctl(99, NULL, 0), EINVAL);
    become_user();
    FAILS(klogctl(READ_ALL, text, size), EPERM);
}
