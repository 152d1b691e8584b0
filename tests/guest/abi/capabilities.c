// Capabilities, and how changes of ids and new programs move them.
#include "abi.h"
#include <linux/capability.h>
#include <linux/securebits.h>
#include <mqueue.h>
#include <sys/fsuid.h>
#include <sys/personality.h>
#include <sys/reboot.h>
#include <sys/xattr.h>

#define BIT(capability) (1L << (capability))
#define ALL (BIT(CAP_CHECKPOINT_RESTORE + 1) - 1)

struct sets {
    long effective, permitted, inheritable;
};

static struct sets sets_of(pid_t thread) {
    struct __user_cap_data_struct data[2];
    OK(syscall(SYS_capget, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, thread}, data));
    return (struct sets){(long)data[1].effective << 32 | data[0].effective,
                         (long)data[1].permitted << 32 | data[0].permitted,
                         (long)data[1].inheritable << 32 | data[0].inheritable};
}

static int set_sets(long effective, long permitted, long inheritable) {
    struct __user_cap_data_struct data[] = {{effective, permitted, inheritable},
                                            {effective >> 32, permitted >> 32, inheritable >> 32}};
    return syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}, data);
}

#define HOLDS(effective_set, permitted_set)                                                                            \
    (EQUAL(sets_of(0).effective, effective_set), EQUAL(sets_of(0).permitted, permitted_set))

static void become_user_with(long capabilities) {
    OK(prctl(PR_SET_KEEPCAPS, 1));
    become_user();
    OK(set_sets(capabilities, capabilities, capabilities));
}

static int ambient(int operation, int capability) {
    return prctl(PR_CAP_AMBIENT, operation, capability, 0, 0);
}

CASE(the_header_names_a_version_and_a_thread) {
    struct __user_cap_header_struct header = {0};
    struct __user_cap_data_struct data[2] = {[1].effective = 7};
    OK(syscall(SYS_capget, &header, NULL));
    EQUAL(header.version, _LINUX_CAPABILITY_VERSION_3);
    FAILS(syscall(SYS_capget, &(struct __user_cap_header_struct){0}, data), EINVAL);
    OK(syscall(SYS_capget, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_1, 0}, data));
    CHECK(data[0].effective == UINT32_MAX && data[1].effective == 7);
    header.pid = -1;
    FAILS(syscall(SYS_capget, &header, data), EINVAL);
    header.pid = getppid();
    FAILS(syscall(SYS_capset, &header, data), EPERM);
    FAILS(syscall(SYS_capget, NULL, data), EFAULT);
    EQUAL(atoi(contents("/proc/sys/kernel/cap_last_cap")), CAP_CHECKPOINT_RESTORE);
}

CASE(sets_only_shrink) {
    const long kept = BIT(CAP_KILL) | BIT(CAP_SYSLOG);
    HOLDS(ALL, ALL);
    OK(set_sets(BIT(CAP_KILL), kept, BIT(CAP_CHOWN)));
    HOLDS(BIT(CAP_KILL), kept);
    FAILS(set_sets(BIT(CAP_CHOWN), kept, 0), EPERM);
    FAILS(set_sets(0, kept | BIT(CAP_CHOWN), 0), EPERM);
    FAILS(set_sets(0, kept, BIT(CAP_MKNOD)), EPERM);
    OK(set_sets(kept, kept, kept | BIT(CAP_CHOWN)));
    IN_CHILD(HOLDS(kept, kept); OK(set_sets(0, 0, 0)); EQUAL(sets_of(getppid()).inheritable, kept | BIT(CAP_CHOWN)));
    CONTAINS(contents("/proc/self/status"), "CapInh:\t0000000400000021\nCapPrm:\t0000000400000020\n");
}

CASE(a_capability_and_not_the_user_gives_the_right) {
    IN_CHILD({
        OK(set_sets(0, 0, 0));
        FAILS(setuid(USER), EPERM);
        FAILS(setgid(USER), EPERM);
        FAILS(setgroups(0, NULL), EPERM);
        FAILS(sethostname("x", 1), EPERM);
        FAILS(reboot(RB_DISABLE_CAD), EPERM);
        FAILS(setrlimit(RLIMIT_NICE, &(struct rlimit){1, 1}), EPERM);
    });
    become_user_with(BIT(CAP_KILL) | BIT(CAP_SYS_RESOURCE) | BIT(CAP_SETGID) | BIT(CAP_SYS_BOOT));
    OK(setrlimit(RLIMIT_NICE, &(struct rlimit){1, 1}));
    OK(setgid(5));
    OK(reboot(RB_DISABLE_CAD));
    FAILS(reboot(0x123), EINVAL);
    FAILS(setuid(0), EPERM);
    OK(kill(1, 0));
    OK(set_sets(0, 0, 0));
    FAILS(kill(1, 0), EPERM);
}

CASE(capabilities_follow_roots_ids) {
    const long over_files = BIT(CAP_CHOWN) | BIT(CAP_DAC_OVERRIDE) | BIT(CAP_DAC_READ_SEARCH) | BIT(CAP_FOWNER) |
                            BIT(CAP_FSETID) | BIT(CAP_LINUX_IMMUTABLE) | BIT(CAP_MKNOD) | BIT(CAP_MAC_OVERRIDE);
    EQUAL(setfsuid(USER), 0);
    HOLDS(ALL & ~over_files, ALL);
    EQUAL(setfsuid(0), USER);
    EQUAL(setfsgid(5), 0);
    EQUAL(setfsgid(-1), 5);
    HOLDS(ALL, ALL);
    OK(setresuid(USER, USER, 0));
    HOLDS(0, ALL);
    OK(setreuid(-1, 0));
    HOLDS(ALL, ALL);
    OK(setregid(6, 7));
    OK(setresgid(-1, -1, 8));
    gid_t real, effective, saved;
    OK(getresgid(&real, &effective, &saved));
    CHECK(real == 6 && effective == 7 && saved == 8);
    IN_CHILD(OK(setuid(USER)); HOLDS(0, 0));
    OK(prctl(PR_SET_KEEPCAPS, 1));
    EQUAL(prctl(PR_GET_KEEPCAPS), 1);
    OK(setuid(USER));
    HOLDS(0, ALL);
}

static void *drop_alone(void *unused) {
    OK(syscall(SYS_setresuid, USER, USER, USER));
    HOLDS(0, 0);
    EQUAL(sets_of(getpid()).effective, ALL);
    EQUAL(labelled_number("/proc/thread-self/status", "Uid:"), USER);
    EQUAL(labelled_number("/proc/self/status", "Uid:"), 0);
    return unused;
}

CASE(credentials_belong_to_a_thread) {
    join_thread(start_thread(drop_alone, NULL));
    EQUAL(getuid(), 0);
    HOLDS(ALL, ALL);
}

HELPER(describe_privilege) {
    struct sets sets = sets_of(0);
    printf("user %d group %d effective %lx permitted %lx secure %lu dumpable %d", geteuid(), getegid(), sets.effective,
           sets.permitted, getauxval(AT_SECURE), prctl(PR_GET_DUMPABLE));
    return 0;
}

// Runs ./program after the statements, and yields what it says of itself.
#define AFTER(...)                                                                                                     \
    ({                                                                                                                 \
        IN_CHILD(OK(dup2(make_file("out", ""), STDOUT_FILENO)); __VA_ARGS__;                                           \
                 OK(execl("./program", "name", "--helper=describe_privilege", NULL)));                                 \
        contents("out");                                                                                               \
    })

static void install_program(gid_t group, mode_t mode) {
    int copy = make_file("program", ""), original = OK(open(self_path, O_RDONLY));
    while (OK(sendfile(copy, original, NULL, GIB)) > 0) continue;
    OK(fchown(copy, 0, group));
    OK(fchmod(copy, mode));
    OK(close(copy));
}

static int run_program(void *unused) {
    (void)unused;
    return execl("./program", "name", "--helper=describe_privilege", NULL);
}

CASE(a_set_user_program_gains_privilege_unless_confined) {
    const char *plain = "user 1000 group 1000 effective 0 permitted 0 secure 0 dumpable 1";
    install_program(0, 04755);
    SAME_TEXT(AFTER(become_user()),
              "user 0 group 1000 effective 1ffffffffff permitted 1ffffffffff secure 1 dumpable 0");
    SAME_TEXT(AFTER(OK(prctl(PR_CAPBSET_DROP, CAP_CHOWN)); become_user()),
              "user 0 group 1000 effective 1fffffffffe permitted 1fffffffffe secure 1 dumpable 0");
    SAME_TEXT(AFTER(become_user(); OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))), plain);
    // Its root and working directory would be another process's to change.
    SAME_TEXT(AFTER(become_user();
                    EXITS(OK(clone(run_program, PRIVATE_MEMORY(MIB) + MIB, CLONE_FS | SIGCHLD, NULL)), 0); _exit(0)),
              "user 1000 group 1000 effective 0 permitted 0 secure 1 dumpable 1");
    install_program(55, 02755);
    SAME_TEXT(AFTER(become_user()), "user 1000 group 55 effective 0 permitted 0 secure 1 dumpable 0");
    install_program(55, 02745);
    SAME_TEXT(AFTER(become_user()), plain);
    install_program(0, 0711);
    SAME_TEXT(AFTER(become_user()), "user 1000 group 1000 effective 0 permitted 0 secure 0 dumpable 0");
}

HELPER(check_fresh_start) {
    int death_signal;
    struct rlimit stack;
    OK(prctl(PR_GET_PDEATHSIG, &death_signal));
    OK(getrlimit(RLIMIT_STACK, &stack));
    EQUAL(death_signal, 0);
    EQUAL(stack.rlim_cur, 8 * MIB);
    EQUAL(personality(-1), 0);
    EQUAL(prctl(PR_GET_KEEPCAPS), 0);
    return 0;
}

CASE(a_set_user_program_is_rid_of_its_callers_choices) {
    install_program(0, 04755);
    IN_CHILD({
        become_user();
        OK(prctl(PR_SET_PDEATHSIG, SIGTERM));
        OK(prctl(PR_SET_KEEPCAPS, 1));
        OK(personality(ADDR_NO_RANDOMIZE));
        OK(setrlimit(RLIMIT_STACK, &(struct rlimit){GIB, RLIM_INFINITY}));
        OK(execl("./program", "name", "--helper=check_fresh_start", NULL));
    });
}

HELPER(linger_as_root) {
    OK(setresuid(0, 0, 0));
    WRITES(STDOUT_FILENO, "r");
    READS(STDIN_FILENO, "");
    return 0;
}

// Where the stack starts, which is the 28th field of a process's `stat`.
static unsigned long stack_in(int status) {
    char text[1024] = "";
    OK(pread(status, text, sizeof text - 1, 0));
    char *field = strrchr(text, ')');
    for (int number = 3; number <= 28; number++) field = strchr(field + 1, ' ');
    return strtoul(field, NULL, 10);
}

CASE(what_was_opened_before_has_no_power_over_a_set_user_program) {
    install_program(0, 04755);
    OK(close(make_file("leased", "")));
    OK(chown("leased", USER, USER));
    struct pipe started = make_pipe(0), release = make_pipe(0), checked = make_pipe(0);
    pid_t program = FORK({
        become_user();
        OK(prctl(PR_SET_DUMPABLE, 1));
        int status = OK(open("/proc/self/stat", O_RDONLY));
        CHECK(stack_in(status) != 0);
        mqd_t queue = OK(mq_open("/before-exec", O_RDWR | O_CREAT | O_EXCL, 0600, NULL));
        OK(mq_unlink("/before-exec"));
        OK(mq_notify(queue, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL}));
        OK(fcntl(OK(open("leased", O_RDONLY)), F_SETLEASE, F_RDLCK));
        FORK({
            await(started);
            EQUAL(stack_in(status), 0);
            OK(mq_send(queue, "", 0, 0));
            FAILS(open("leased", O_WRONLY | O_NONBLOCK), EAGAIN);
            WRITES(checked.writer, "done");
        });
        OK(close(release.writer));
        OK(dup2(release.reader, STDIN_FILENO));
        OK(dup2(started.writer, STDOUT_FILENO));
        OK(execl("./program", "name", "--helper=linger_as_root", NULL));
    });
    OK(close(release.writer));
    OK(close(checked.writer));
    READS(checked.reader, "done");
    EXITS(program, 0);
}

CASE(ambient_capabilities_outlast_only_plain_programs) {
    FAILS(ambient(PR_CAP_AMBIENT_RAISE, CAP_KILL), EPERM);
    FAILS(ambient(PR_CAP_AMBIENT_IS_SET, 63), EINVAL);
    IN_CHILD({
        become_user_with(BIT(CAP_KILL) | BIT(CAP_CHOWN));
        OK(ambient(PR_CAP_AMBIENT_RAISE, CAP_KILL));
        OK(ambient(PR_CAP_AMBIENT_RAISE, CAP_CHOWN));
        OK(ambient(PR_CAP_AMBIENT_LOWER, CAP_CHOWN));
        CHECK(ambient(PR_CAP_AMBIENT_IS_SET, CAP_KILL) == 1 && ambient(PR_CAP_AMBIENT_IS_SET, CAP_CHOWN) == 0);
        IN_CHILD(OK(ambient(PR_CAP_AMBIENT_CLEAR_ALL, 0)); EQUAL(ambient(PR_CAP_AMBIENT_IS_SET, CAP_KILL), 0));
        OK(set_sets(0, BIT(CAP_KILL), 0));
        EQUAL(ambient(PR_CAP_AMBIENT_IS_SET, CAP_KILL), 0);
    });
    install_program(55, 0755);
    SAME_TEXT(AFTER(become_user_with(BIT(CAP_KILL) | BIT(CAP_CHOWN)); OK(ambient(PR_CAP_AMBIENT_RAISE, CAP_KILL))),
              "user 1000 group 1000 effective 20 permitted 20 secure 0 dumpable 1");
    install_program(55, 02755);
    SAME_TEXT(AFTER(become_user_with(BIT(CAP_KILL)); OK(ambient(PR_CAP_AMBIENT_RAISE, CAP_KILL))),
              "user 1000 group 55 effective 0 permitted 0 secure 1 dumpable 0");
}

static void endow_program(int flags, long permitted, long inheritable) {
    struct vfs_cap_data data = {VFS_CAP_REVISION_2 | flags, {{permitted, inheritable}}};
    OK(setxattr("program", "security.capability", &data, sizeof data, 0));
}

CASE(a_file_gives_the_capabilities_that_it_names) {
    install_program(0, 0755);
    endow_program(0, BIT(CAP_KILL), BIT(CAP_CHOWN) | BIT(CAP_FOWNER));
    SAME_TEXT(AFTER(become_user_with(BIT(CAP_CHOWN))),
              "user 1000 group 1000 effective 0 permitted 21 secure 1 dumpable 0");
    endow_program(VFS_CAP_FLAGS_EFFECTIVE, BIT(CAP_KILL), 0);
    SAME_TEXT(AFTER(become_user()), "user 1000 group 1000 effective 20 permitted 20 secure 1 dumpable 0");
    OK(prctl(PR_CAPBSET_DROP, CAP_KILL));
    FAILS(run_program(NULL), EPERM);
}

CASE(the_bounding_set_only_shrinks) {
    EQUAL(prctl(PR_CAPBSET_READ, CAP_KILL), 1);
    OK(prctl(PR_CAPBSET_DROP, CAP_KILL));
    EQUAL(prctl(PR_CAPBSET_READ, CAP_KILL), 0);
    HOLDS(ALL, ALL);
    FAILS(set_sets(ALL, ALL, BIT(CAP_KILL)), EPERM);
    FAILS(prctl(PR_CAPBSET_READ, 63), EINVAL);
    FAILS(prctl(PR_CAPBSET_DROP, 63), EINVAL);
    become_user();
    FAILS(prctl(PR_CAPBSET_DROP, CAP_CHOWN), EPERM);
}

CASE(secure_bits_make_root_an_ordinary_user) {
    const int bits = SECBIT_NOROOT | SECBIT_NOROOT_LOCKED | SECBIT_NO_SETUID_FIXUP | SECBIT_KEEP_CAPS_LOCKED |
                     SECBIT_NO_CAP_AMBIENT_RAISE;
    install_program(0, 0755);
    OK(prctl(PR_SET_SECUREBITS, bits));
    EQUAL(prctl(PR_GET_SECUREBITS), bits);
    FAILS(prctl(PR_SET_SECUREBITS, bits & ~SECBIT_NOROOT), EPERM);
    FAILS(prctl(PR_SET_SECUREBITS, bits & ~SECBIT_NOROOT_LOCKED), EPERM);
    FAILS(prctl(PR_SET_SECUREBITS, bits | 1 << 20), EPERM);
    FAILS(prctl(PR_SET_KEEPCAPS, 1), EPERM);
    SAME_TEXT(AFTER(), "user 0 group 0 effective 0 permitted 0 secure 0 dumpable 1");
    OK(set_sets(ALL, ALL, ALL));
    FAILS(ambient(PR_CAP_AMBIENT_RAISE, CAP_KILL), EPERM);
    become_user();
    HOLDS(ALL, ALL);
}
