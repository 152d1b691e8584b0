// Executing programs and scripts: what is passed on, what is reset, and which files are refused.
#include "abi.h"

static int execute(const char *path) {
    return execl(path, path, "--helper=print", NULL);
}

static void redirect_output(const char *path) {
    OK(dup2(make_file(path, ""), STDOUT_FILENO));
}

static void make_script(const char *path, const char *text) {
    OK(close(make_file(path, text)));
    OK(chmod(path, 0755));
}

HELPER(print) {
    for (char **argument = arguments; *argument; argument++) printf("[%s]", *argument);
    return 0;
}

HELPER(print_environment) {
    for (char **variable = environ; *variable; variable++) printf("[%s]", *variable);
    return 0;
}

CASE(arguments_and_environment_arrive_exactly) {
    IN_CHILD(redirect_output("out"); OK(execl(self_path, "name", "--helper=print", "", "a b", "\xff\n", NULL)));
    SAME_TEXT(contents("out"), "[][a b][\xff\n]");
    char *arguments[] = {"name", "--helper=print_environment", NULL}, *environment[] = {"A=1", "odd", "A=2", NULL};
    IN_CHILD(redirect_output("out"); OK(execve(self_path, arguments, environment)));
    SAME_TEXT(contents("out"), "[A=1][odd][A=2]");
    IN_CHILD(redirect_output("out"); OK(syscall(SYS_execve, "/proc/self/exe", arguments, NULL)));
    SAME_TEXT(contents("out"), "");
}

CASE(long_argument_lists_work_up_to_a_limit) {
    enum { WORDS = 3000, LONGEST = 32 * PAGE - 1 };
    static char *arguments[WORDS + 4] = {"name", "--helper=print"};
    for (int index = 0; index < WORDS; index++) arguments[3 + index] = "12345678";
    arguments[2] = memset(PRIVATE_MEMORY(MIB), 'x', LONGEST);
    IN_CHILD(redirect_output("out"); OK(execv(self_path, arguments)));
    EQUAL(status_of("out").st_size, LONGEST + 2 + WORDS * 10);
    for (int index = 0; index < WORDS; index++) arguments[3 + index] = arguments[2];
    FAILS(execv(self_path, arguments), E2BIG);
}

HELPER(check_auxiliary_vector) {
    extern const Elf64_Ehdr __ehdr_start;
    EQUAL(getauxval(AT_PAGESZ), PAGE);
    EQUAL(getauxval(AT_CLKTCK), 100);
    EQUAL(getauxval(AT_ENTRY), __ehdr_start.e_entry);
    EQUAL(getauxval(AT_PHDR), (long)&__ehdr_start + __ehdr_start.e_phoff);
    EQUAL(getauxval(AT_PHNUM), __ehdr_start.e_phnum);
    EQUAL(getauxval(AT_PHENT), sizeof(Elf64_Phdr));
    EQUAL(getauxval(AT_UID), 0);
    EQUAL(getauxval(AT_GID), 77);
    EQUAL(getauxval(AT_EGID), 77);
    EQUAL(getauxval(AT_SECURE), 0);
    SAME_TEXT((char *)getauxval(AT_EXECFN), "./link");
    // The stack starts aligned, with the count just below the two arguments that the runner took.
    EQUAL((long)(arguments - 3) % 16, 0);
    EQUAL(write(STDOUT_FILENO, (void *)getauxval(AT_RANDOM), 16), 16);
    return 0;
}

CASE(the_auxiliary_vector_describes_the_program) {
    OK(symlink(self_path, "link"));
    OK(setgid(77));
    struct pipe pipe = make_pipe(0);
    for (int run = 0; run < 2; run++)
        IN_CHILD(OK(dup2(pipe.writer, STDOUT_FILENO));
                 OK(execl("./link", "name", "--helper=check_auxiliary_vector", NULL)));
    char random[2][16];
    EQUAL(read(pipe.reader, random, sizeof random), sizeof random);
    CHECK(memcmp(random[0], random[1], 16) != 0);
}

HELPER(check_inheritance) {
    EQUAL(getpid(), atoi(arguments[0]));
    READS(100, "ta");
    FAILS(fcntl(101, F_GETFD), EBADF);
    EQUAL(umask(0), 027);
    OK(access("file", F_OK));
    EQUAL(signal(SIGUSR1, SIG_DFL), SIG_DFL);
    EQUAL(signal(SIGUSR2, count_signal), SIG_IGN);
    BETWEEN(alarm(0), 1, 1000);
    handle(SIGHUP, count_signal, 0);
    EQUAL(caught[SIGHUP], 0);
    mask_signal(SIG_UNBLOCK, SIGHUP);
    EQUAL(caught[SIGHUP], 1);
    return 5;
}

CASE(exec_keeps_the_process_but_drops_handlers_and_marked_descriptors) {
    int file = make_file("file", "data");
    OK(lseek(file, 2, SEEK_SET));
    OK(dup2(file, 100));
    OK(dup3(file, 101, O_CLOEXEC));
    umask(027);
    handle(SIGUSR1, count_signal, 0);
    handle(SIGUSR2, SIG_IGN, 0);
    mask_signal(SIG_BLOCK, SIGHUP);
    pid_t child = FORK({
        alarm(1000);
        OK(raise(SIGHUP));
        OK(execl(self_path, "name", "--helper=check_inheritance", formatted("%d", getpid()), NULL));
    });
    EXITS(child, 5);
}

CASE(posix_spawn_applies_actions_and_reports_failure) {
    posix_spawn_file_actions_t actions;
    EQUAL(posix_spawn_file_actions_init(&actions), 0);
    EQUAL(posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "out", O_WRONLY | O_CREAT, 0644), 0);
    char *arguments[] = {"name", "--helper=print", "spawned", NULL};
    pid_t child;
    EQUAL(posix_spawn(&child, self_path, &actions, NULL, arguments, environ), 0);
    EXITS(child, 0);
    SAME_TEXT(contents("out"), "[spawned]");
    EQUAL(posix_spawn(&child, "missing", NULL, NULL, arguments, environ), ENOENT);
    FAILS(wait(NULL), ECHILD);
}

CASE(a_script_runs_under_its_interpreter) {
    OK(symlink(self_path, "interpreter"));
    make_script("inner", "#! ./interpreter \t--helper=print \nignored\n");
    make_script("outer", "#!./inner one argument");
    IN_CHILD(redirect_output("out"); OK(execl("./inner", "dropped", "x", NULL)));
    SAME_TEXT(contents("out"), "[./inner][x]");
    IN_CHILD(redirect_output("out"); OK(execl("./outer", "dropped", "x", NULL)));
    SAME_TEXT(contents("out"), "[./inner][one argument][./outer][x]");
    make_script("lost", "#!/no/such/interpreter\n");
    FAILS(execute("./lost"), ENOENT);
    make_script("blank", "#!\n");
    FAILS(execute("./blank"), ENOEXEC);
    make_script("loop", "#!./loop\n");
    FAILS(execute("./loop"), ELOOP);
}

CASE(a_refused_exec_leaves_the_caller_intact) {
    int marked = OK(fcntl(make_file("plain", "data"), F_DUPFD_CLOEXEC, 0));
    make_script("text", "no header\n");
    make_script("empty", "");
    FAILS(execute("./missing"), ENOENT);
    FAILS(execute("./plain"), EACCES);
    FAILS(execute("."), EACCES);
    FAILS(execute("./text"), ENOEXEC);
    FAILS(execute("./empty"), ENOEXEC);
    READS(marked, "data");
}

// Writes the first `length` bytes of this program to ./copy, and returns a mapping through which to damage it.
static Elf64_Ehdr *copy_self(long length) {
    int copy = make_file("copy", ""), original = OK(open(self_path, O_RDONLY));
    EQUAL(write(copy, MAP(length, PROT_READ, MAP_PRIVATE, original, 0), length), length);
    OK(fchmod(copy, 0755));
    Elf64_Ehdr *header = (void *)MAP(PAGE, READ_WRITE, MAP_SHARED, copy, 0);
    OK(close(copy));
    return header;
}

// The copy is made in a child, because a file that is still mapped for writing cannot be executed.
#define REFUSED(length, damage)                                                                                        \
    do {                                                                                                               \
        IN_CHILD(Elf64_Ehdr *header = copy_self(length); damage);                                                      \
        FAILS(execute("./copy"), ENOEXEC);                                                                             \
    } while (0)

CASE(truncated_foreign_and_corrupt_programs_are_refused) {
    const long whole = status_of(self_path).st_size;
    IN_CHILD(copy_self(whole));
    IN_CHILD(OK(execute("./copy")));
    REFUSED(4, (void)header);
    REFUSED(sizeof(Elf64_Ehdr) / 2, (void)header);
    REFUSED(whole, header->e_machine = header->e_machine == EM_X86_64 ? EM_AARCH64 : EM_X86_64);
    REFUSED(whole, header->e_ident[EI_MAG1] = 'X');
    REFUSED(whole, header->e_type = ET_REL);
    REFUSED(whole, header->e_phentsize = 7);
    REFUSED(whole, header->e_phnum = 0);
    REFUSED(whole, header->e_phnum = 0xfffe);
    REFUSED(whole, header->e_phoff = GIB);
    REFUSED(sizeof(Elf64_Ehdr) + 10, (void)header);
}

// Linux finds some damage only after the old program is gone, and then kills the process. Either outcome is sound.
static void check_refused_or_killed(void) {
    int status;
    OK(waitpid(FORK(FAILS(execute("./copy"), ENOEXEC); _exit(1)), &status, 0));
    if (WIFSIGNALED(status))
        CHECK(WTERMSIG(status) == SIGSEGV || WTERMSIG(status) == SIGBUS);
    else
        EQUAL(WEXITSTATUS(status), 1);
}

static Elf64_Phdr *first_segment(Elf64_Ehdr *header) {
    Elf64_Phdr *segment = (void *)((char *)header + header->e_phoff);
    while (segment->p_type != PT_LOAD) segment++;
    return segment;
}

CASE(a_program_with_impossible_segments_harms_only_itself) {
    const long whole = status_of(self_path).st_size;
    IN_CHILD(copy_self(PAGE));
    check_refused_or_killed();
    IN_CHILD(first_segment(copy_self(whole))->p_vaddr = 0xffff800000000000);
    check_refused_or_killed();
    IN_CHILD(first_segment(copy_self(whole))->p_memsz = -PAGE);
    check_refused_or_killed();
    IN_CHILD(copy_self(whole)->e_entry = 0x8000000000000000);
    check_refused_or_killed();
}

static int execute_at(int directory, const char *path, int flags) {
    return syscall(SYS_execveat, directory, path, (char *[]){"name", "--helper=print_names", NULL}, NULL, flags);
}

HELPER(print_names) {
    printf("%s %s", (char *)getauxval(AT_EXECFN), contents("/proc/self/comm"));
    return 0;
}

CASE(execveat_starts_from_a_descriptor) {
    IN_CHILD(copy_self(status_of(self_path).st_size));
    OK(symlink("copy", "link"));
    OK(dup2(OK(open(".", O_PATH)), 50));
    OK(dup3(OK(open("copy", O_PATH)), 51, O_CLOEXEC));
    IN_CHILD(redirect_output("out"); OK(execute_at(50, "link", 0)));
    SAME_TEXT(contents("out"), "/dev/fd/50/link link\n");
    FAILS(execute_at(50, "link", AT_SYMLINK_NOFOLLOW), ELOOP);
    OK(unlink("copy"));
    IN_CHILD(redirect_output("out"); OK(execute_at(51, "", AT_EMPTY_PATH)));
    SAME_TEXT(contents("out"), "/dev/fd/51 copy\n");
    FAILS(execute_at(51, "", 0), ENOENT);
    FAILS(execute_at(51, "x", 0), ENOTDIR);
    FAILS(execute_at(50, "", AT_EMPTY_PATH), EACCES);
    FAILS(execute_at(99, "x", 0), EBADF);
    FAILS(execute_at(51, "", 0xffff), EINVAL);
}

CASE(a_script_needs_a_descriptor_that_outlasts_exec) {
    OK(symlink(self_path, "interpreter"));
    make_script("script", "#!./interpreter --helper=print\n");
    OK(dup2(OK(open("script", O_RDONLY)), 50));
    IN_CHILD(redirect_output("out"); OK(execute_at(50, "", AT_EMPTY_PATH)));
    SAME_TEXT(contents("out"), "[/dev/fd/50][--helper=print_names]");
    OK(fcntl(50, F_SETFD, FD_CLOEXEC));
    FAILS(execute_at(50, "", AT_EMPTY_PATH), ENOENT);
}
