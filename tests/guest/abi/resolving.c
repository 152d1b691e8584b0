// openat2, and the calls on names that C libraries seldom make by themselves.
#include "abi.h"
#include <linux/openat2.h>
#include <utime.h>

#ifndef SYS_fchmodat2
#define SYS_fchmodat2 452
#endif

static int top;

static long open_with(int at, const char *path, long flags, long resolve) {
    struct open_how how = {flags, flags & O_CREAT ? 0600 : 0, resolve};
    return syscall(SYS_openat2, at, path, &how, sizeof how);
}

#define OPEN(path, resolve) open_with(top, path, O_RDONLY, resolve)

// A folder `top` with a file, and links that lead up and out of it.
static void make_tree(void) {
    make_file("file", "outer");
    OK(mkdir("top", 0755));
    OK(mkdir("top/sub", 0755));
    make_file("top/file", "inner");
    OK(symlink("../file", "top/up"));
    OK(symlink("/file", "top/absolute"));
    OK(symlink("sub/../file", "top/within"));
    OK(symlink("../../new", "top/dangling"));
    top = OK(open("top", O_PATH));
}

CASE(beneath_refuses_every_way_out) {
    make_tree();
    READS(OK(OPEN("up", 0)), "outer");
    READS(OK(OPEN("within", RESOLVE_BENEATH)), "inner");
    const char *ways[] = {"..", "../top/file", "sub/../../file", "up", "absolute", "/"};
    for (int index = 0; index < COUNT(ways); index++) FAILS(OPEN(ways[index], RESOLVE_BENEATH), EXDEV);
    FAILS(open_with(top, "dangling", O_CREAT | O_RDWR, RESOLVE_BENEATH), EXDEV);
    FAILS(open_with(OK(open("file", O_PATH)), "x", O_RDONLY, RESOLVE_BENEATH), ENOTDIR);
}

CASE(in_root_makes_the_folder_the_root) {
    make_tree();
    const char *ways[] = {"/file", "../../file", "up", "absolute"};
    for (int index = 0; index < COUNT(ways); index++) READS(OK(OPEN(ways[index], RESOLVE_IN_ROOT)), "inner");
    OK(open_with(top, "dangling", O_CREAT | O_RDWR, RESOLVE_IN_ROOT));
    EQUAL(status_of("top/new").st_mode, S_IFREG | 0600);
    FAILS(open_with(-1, "/file", O_RDONLY, RESOLVE_IN_ROOT), EBADF);
}

CASE(links_and_mounts_can_be_barred) {
    make_tree();
    FAILS(OPEN("within", RESOLVE_NO_SYMLINKS), ELOOP);
    CHECK(S_ISLNK(status_of_open(OK(open_with(top, "within", O_PATH | O_NOFOLLOW, RESOLVE_NO_SYMLINKS))).st_mode));
    OK(OPEN("within", RESOLVE_NO_MAGICLINKS | RESOLVE_NO_XDEV));
    FAILS(OPEN("/proc/version", RESOLVE_NO_XDEV), EXDEV);
    top = OK(open("/proc", O_PATH));
    OK(OPEN("self/stat", RESOLVE_NO_MAGICLINKS | RESOLVE_NO_XDEV | RESOLVE_BENEATH));
    FAILS(OPEN("..", RESOLVE_NO_XDEV), EXDEV);
    FAILS(OPEN("self/cwd", RESOLVE_NO_MAGICLINKS), ELOOP);
    FAILS(OPEN("self/cwd", RESOLVE_NO_XDEV), EXDEV);
    FAILS(OPEN("self/cwd", RESOLVE_IN_ROOT), EXDEV);
}

CASE(openat2_ignores_nothing) {
    long how[4] = {O_RDONLY | O_CLOEXEC};
    EQUAL(fcntl(OK(syscall(SYS_openat2, AT_FDCWD, ".", how, sizeof how)), F_GETFD), FD_CLOEXEC);
    FAILS(syscall(SYS_openat2, AT_FDCWD, ".", how, 23L), EINVAL);
    how[3] = 1;
    FAILS(syscall(SYS_openat2, AT_FDCWD, ".", how, sizeof how), E2BIG);
    FAILS(syscall(SYS_openat2, AT_FDCWD, ".", (long[]){O_RDONLY, 0600, 0}, 24L), EINVAL);
    FAILS(syscall(SYS_openat2, AT_FDCWD, "new", (long[]){O_CREAT, 010000, 0}, 24L), EINVAL);
    FAILS(open_with(AT_FDCWD, ".", 1L << 31, 0), EINVAL);
    FAILS(open_with(AT_FDCWD, ".", 1L << 40, 0), EINVAL);
    FAILS(open_with(AT_FDCWD, ".", O_PATH | O_RDWR, 0), EINVAL);
    FAILS(open_with(AT_FDCWD, ".", O_RDONLY, 1 << 6), EINVAL);
    FAILS(open_with(AT_FDCWD, ".", O_RDONLY, RESOLVE_BENEATH | RESOLVE_IN_ROOT), EINVAL);
    FAILS(open_with(AT_FDCWD, "new", O_CREAT, RESOLVE_CACHED), EAGAIN);
}

CASE(a_temporary_file_gets_a_name_unless_exclusive) {
    int file = OK(open(".", O_TMPFILE | O_RDWR, 0600));
    WRITES(file, "text");
    EQUAL(status_of_open(file).st_nlink, 0);
    OK(linkat(AT_FDCWD, formatted("/proc/self/fd/%d", file), AT_FDCWD, "named", AT_SYMLINK_FOLLOW));
    SAME_TEXT(contents("named"), "text");
    OK(unlink("named"));
    FAILS(linkat(file, "", AT_FDCWD, "again", AT_EMPTY_PATH), ENOENT);
    FAILS(linkat(OK(open(".", O_TMPFILE | O_RDWR | O_EXCL, 0600)), "", AT_FDCWD, "never", AT_EMPTY_PATH), ENOENT);
}

CASE(only_its_opener_or_the_privileged_link_a_descriptor) {
    OK(chmod(".", 0777));
    int handed = make_file("file", ""), folder = OK(open(".", O_PATH));
    OK(fchown(handed, USER, USER));
    IN_CHILD(OK(setgid(USER)); OK(linkat(handed, "", AT_FDCWD, "privileged", AT_EMPTY_PATH)));
    become_user();
    FAILS(linkat(handed, "", AT_FDCWD, "refused", AT_EMPTY_PATH), ENOENT);
    FAILS(linkat(folder, "file", AT_FDCWD, "refused", AT_EMPTY_PATH), ENOENT);
    OK(linkat(folder, "file", AT_FDCWD, "plain", 0));
    OK(linkat(AT_FDCWD, "file", AT_FDCWD, "by_name", AT_EMPTY_PATH));
    OK(linkat(OK(open("file", O_PATH)), "", AT_FDCWD, "own", AT_EMPTY_PATH));
}

CASE(the_forms_with_a_folder_take_flags) {
    struct stat status;
    char target[8];
    int here = OK(open(".", O_PATH));
    OK(syscall(SYS_mknodat, here, "a", S_IFREG | 0600, 0));
    OK(syscall(SYS_mkdirat, here, "d", 0700));
    OK(syscall(SYS_symlinkat, "a", here, "s"));
    EQUAL(syscall(SYS_readlinkat, here, "s", target, sizeof target), 1);
    OK(syscall(SYS_fchmodat, here, "s", 0640));
    EQUAL(status_of("a").st_mode, S_IFREG | 0640);
    FAILS(syscall(SYS_fchmodat2, here, "s", 0600, AT_SYMLINK_NOFOLLOW), EOPNOTSUPP);
    OK(syscall(SYS_fchmodat2, OK(open("a", O_PATH)), "", 0604, AT_EMPTY_PATH));
    OK(syscall(SYS_fstat, OK(open("a", O_RDONLY)), &status));
    EQUAL(status.st_mode, S_IFREG | 0604);
    OK(syscall(SYS_faccessat, here, "s", R_OK));
    FAILS(syscall(SYS_faccessat2, here, "s", X_OK, AT_EACCESS), EACCES);
    OK(syscall(SYS_faccessat2, here, "s", X_OK, AT_SYMLINK_NOFOLLOW));
    OK(syscall(SYS_fchownat, here, "s", USER, -1, AT_SYMLINK_NOFOLLOW));
    EQUAL(status_of("s").st_uid, USER);
    OK(syscall(SYS_renameat, here, "a", here, "b"));
    OK(syscall(SYS_renameat2, here, "b", here, "c", RENAME_WHITEOUT));
    EQUAL(status_of("b").st_mode, S_IFCHR);
    EQUAL(status_of("c").st_ino, status.st_ino);
    FAILS(syscall(SYS_renameat2, here, "b", here, "c", RENAME_WHITEOUT | RENAME_EXCHANGE), EINVAL);
    OK(syscall(SYS_unlinkat, here, "d", AT_REMOVEDIR));
    FAILS(access("d", F_OK), ENOENT);
}

#ifdef __x86_64__
CASE(the_old_calls_on_names_work) {
    struct stat status;
    WRITES(OK(syscall(SYS_creat, "a", 0600)), "text");
    READS(OK(syscall(SYS_open, "a", O_RDONLY)), "text");
    OK(syscall(SYS_mknod, "p", S_IFIFO | 0600, 0));
    OK(syscall(SYS_stat, "p", &status));
    EQUAL(status.st_mode, S_IFIFO | 0600);
    OK(syscall(SYS_symlink, "a", "s"));
    OK(syscall(SYS_lchown, "s", USER, 0));
    OK(syscall(SYS_chown, "s", 0, USER));
    OK(syscall(SYS_lstat, "s", &status));
    CHECK(status.st_uid == USER && status.st_gid == 0 && status_of("a").st_gid == USER);
    OK(syscall(SYS_utime, "a", &(struct utimbuf){1, 2}));
    EQUAL(status_of("a").st_mtime, 2);
    OK(syscall(SYS_utimes, "a", (struct timeval[]){{3, 4}, {5, 6}}));
    EQUAL(status_of("a").st_mtim.tv_nsec, 6000);
    OK(syscall(SYS_futimesat, AT_FDCWD, "a", (struct timeval[]){{7, 0}, {8, 0}}));
    EQUAL(status_of("a").st_atime, 7);
    FAILS(syscall(SYS_utimes, "a", (struct timeval[]){{0, 1000000}, {0, 0}}), EINVAL);
}

CASE(getdents_puts_the_kind_last) {
    struct record {
        long inode, next;
        unsigned short length;
        char name[];
    };
    _Alignas(long) char bytes[256];
    make_file("12345", "");
    long length = OK(syscall(SYS_getdents, OK(open(".", O_RDONLY)), bytes, sizeof bytes)), count = 0;
    for (char *next = bytes; next < bytes + length; count++) {
        struct record *record = (void *)next;
        next += record->length;
        EQUAL(next[-1], IFTODT(status_of(record->name).st_mode));
        if (record->name[0] != '.') EQUAL(record->inode, status_of("12345").st_ino);
    }
    EQUAL(count, 3);
}
#endif
