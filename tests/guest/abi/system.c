// What the system says about itself: /dev, /proc, /sys and the calls that describe the machine.
#include "abi.h"
#include <sys/random.h>

CASE(null_zero_and_full_behave_as_named) {
    int null = OK(open("/dev/null", O_RDWR | O_TRUNC)), zero = OK(open("/dev/zero", O_RDWR)),
        full = OK(open("/dev/full", O_RDWR));
    WRITES(null, "gone");
    READS(null, "");
    static char bytes[3 * PAGE];
    EQUAL(read(zero, memset(bytes, 1, sizeof bytes), sizeof bytes), sizeof bytes);
    FILLED(bytes, 0, sizeof bytes);
    EQUAL(read(full, memset(bytes, 1, sizeof bytes), 10), 10);
    FILLED(bytes, 0, 10);
    FAILS(write(full, "x", 1), ENOSPC);
    FILLED(MAP(PAGE, READ_WRITE, MAP_PRIVATE, zero, 0), 0, PAGE);
    EQUAL(status_of("/dev/null").st_mode, S_IFCHR | 0666);
    EQUAL(status_of("/dev/null").st_rdev, makedev(1, 3));
    EQUAL(status_of("/dev/zero").st_rdev, makedev(1, 5));
}

CASE(random_sources_never_repeat) {
    char (*samples)[32] = SHARED_MEMORY(PAGE);
    EQUAL(read(OK(open("/dev/random", O_RDONLY)), samples[0], 32), 32);
    EQUAL(read(OK(open("/dev/urandom", O_RDONLY)), samples[1], 32), 32);
    IN_CHILD(EQUAL(getrandom(samples[2], 32, 0), 32));
    EQUAL(getrandom(samples[3], 32, GRND_NONBLOCK), 32);
    // The fifth sample stays zero.
    for (int first = 0; first < 5; first++)
        for (int second = 0; second < first; second++) CHECK(memcmp(samples[first], samples[second], 32) != 0);
    FAILS(getrandom(samples[0], 32, 0x100), EINVAL);
}

CASE(uname_names_linux_and_the_machine) {
    struct utsname name;
    OK(uname(&name));
    SAME_TEXT(name.sysname, "Linux");
    SAME_TEXT(name.machine, (char *)getauxval(AT_PLATFORM));
    BETWEEN(atoi(name.release), 4, 99);
}

CASE(sysinfo_and_meminfo_agree) {
    struct sysinfo info;
    OK(sysinfo(&info));
    long total = labelled_number("/proc/meminfo", "MemTotal:");
    EQUAL(info.totalram * info.mem_unit / 1024, total);
    BETWEEN(info.freeram, 1, info.totalram);
    BETWEEN(info.procs, 2, USHRT_MAX);
    BETWEEN(labelled_number("/proc/meminfo", "MemFree:"), 1, total);
    BETWEEN(labelled_number("/proc/meminfo", "MemAvailable:"), 1, total);
}

static long load_in_sysinfo(void) {
    struct sysinfo info;
    OK(sysinfo(&info));
    return info.loads[0] * 100 >> SI_LOAD_SHIFT;
}

CASE(sysinfo_and_loadavg_agree) {
    // The averages move only every few seconds, and this loop is the load that moves them.
    for (long before, listed;;) {
        before = load_in_sysinfo();
        listed = atof(contents("/proc/loadavg")) * 100;
        if (listed < 2 || before != load_in_sysinfo()) continue;
        BETWEEN(before, listed - 1, listed + 1);
        return;
    }
}

CASE(mounts_and_online_cpus_are_listed) {
    CONTAINS(contents("/proc/mounts"), " /proc proc ");
    cpu_set_t allowed;
    OK(sched_getaffinity(0, sizeof allowed, &allowed));
    int last = CPU_COUNT(&allowed) - 1;
    SAME_TEXT(contents("/sys/devices/system/cpu/online"), last ? formatted("0-%d\n", last) : "0\n");
}

CASE(proc_self_names_the_caller_and_its_program) {
    IN_CHILD(SAME_TEXT(link_target("/proc/self"), formatted("%d", getpid())));
    SAME_TEXT(link_target("/proc/self/exe"), self_path);
    EQUAL(status_of_open(OK(open("/proc/self/exe", O_RDONLY))).st_ino, status_of(self_path).st_ino);
}

CASE(proc_self_fd_leads_to_open_files) {
    char path[PATH_MAX];
    OK(dup2(make_file("file", "data"), 50));
    CHECK(realpath("file", path));
    SAME_TEXT(link_target("/proc/self/fd/50"), path);
    OK(unlink("file"));
    SAME_TEXT(link_target("/proc/self/fd/50"), formatted("%s (deleted)", path));
    SAME_TEXT(contents("/proc/self/fd/50"), "data");
    OK(dup2(make_pipe(0).reader, 50));
    SAME_TEXT(link_target("/proc/self/fd/50"), formatted("pipe:[%lu]", status_of_open(50).st_ino));
    OK(close(50));
    FAILS(access("/proc/self/fd/50", F_OK), ENOENT);
}

CASE(proc_stat_gives_the_name_state_and_relatives) {
    char name[16];
    OK(prctl(PR_SET_NAME, "a name that is too long"));
    OK(prctl(PR_GET_NAME, name));
    SAME_TEXT(name, "a name that is ");
    const char *line = contents("/proc/self/stat");
    CONTAINS(line, formatted("%d (%s) R %d %d %d 0 ", getpid(), name, getppid(), getpgrp(), getsid(0)));
    int fields = 2;
    for (const char *next = strrchr(line, ')'); *next; next++) fields += *next == ' ';
    EQUAL(fields, 52);
}

static void await_state(pid_t process, char state) {
    const char expected[] = {')', ' ', state, '\0'};
    while (!strstr(contents(formatted("/proc/%d/stat", process)), expected)) let_others_block();
}

static bool is_listed(pid_t process) {
    DIR *listing = opendir("/proc");
    CHECK(listing);
    bool found = false;
    for (struct dirent *entry; (entry = readdir(listing));) found |= atoi(entry->d_name) == process;
    OK(closedir(listing));
    return found;
}

HELPER(sleep) {
    WRITES(STDOUT_FILENO, "!");
    sleep_forever();
}

CASE(proc_follows_a_process_through_its_life) {
    struct pipe started = make_pipe(0);
    pid_t child =
        FORK(OK(dup2(started.writer, STDOUT_FILENO)); OK(execl(self_path, "name", "--helper=sleep", "", "a b", NULL)));
    await(started);
    CHECK(is_listed(child));
    const char expected[] = "name\0--helper=sleep\0\0a b";
    char line[100];
    EQUAL(read(OK(open(formatted("/proc/%d/cmdline", child), O_RDONLY)), line, sizeof line), sizeof expected);
    EQUAL(memcmp(line, expected, sizeof expected), 0);
    await_state(child, 'S');
    OK(kill(child, SIGSTOP));
    await_state(child, 'T');
    OK(kill(child, SIGKILL));
    await_state(child, 'Z');
    KILLED(child, SIGKILL);
    CHECK(!is_listed(child));
    FAILS(open(formatted("/proc/%d/stat", child), O_RDONLY), ENOENT);
}

CASE(stopping_a_group_stops_the_child_of_a_fork_under_way) {
    volatile pid_t *newest = SHARED_MEMORY(PAGE);
    pid_t leader = FORK(
        // Much to copy, so that most of the time goes in forking.
        memset(PRIVATE_MEMORY(16 * MIB), 1, 16 * MIB); for (;;) {
            pid_t child = OK(syscall(SYS_clone, CLONE_PARENT_SETTID | SIGCHLD, 0, newest, 0, 0));
            if (child == 0) sleep_forever();
            *newest = 0;
            OK(kill(child, SIGKILL));
            KILLED(child, SIGKILL);
        });
    OK(setpgid(leader, leader));
    for (int round = 0; round < 20; round++) {
        let_others_block();
        OK(killpg(leader, SIGSTOP));
        STOPS(leader, SIGSTOP);
        if (*newest && getpgid(*newest) == leader) await_state(*newest, 'T');
        OK(killpg(leader, SIGCONT));
    }
    OK(killpg(leader, SIGKILL));
    KILLED(leader, SIGKILL);
}
