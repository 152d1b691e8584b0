// Extended attributes, the flags of chattr, and statx.
#include "abi.h"
#include <linux/capability.h>
#include <linux/fs.h>
#include <sys/xattr.h>

static const char *value_of(const char *path, const char *name) {
    static char value[64];
    value[OK(getxattr(path, name, value, sizeof value - 1))] = '\0';
    return value;
}

static void set_flags(int file, int flags) {
    OK(ioctl(file, FS_IOC_SETFLAGS, &flags));
}

static int flags_of(int file) {
    int flags;
    OK(ioctl(file, FS_IOC_GETFLAGS, &flags));
    return flags;
}

static struct statx extended_status(const char *path, unsigned wanted) {
    struct statx status;
    OK(statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, wanted, &status));
    return status;
}

CASE(attributes_are_set_replaced_and_removed) {
    int file = make_file("file", "");
    char bytes[64];
    FAILS(getxattr("file", "user.a", bytes, sizeof bytes), ENODATA);
    FAILS(setxattr("file", "user.a", "x", 1, XATTR_REPLACE), ENODATA);
    OK(setxattr("file", "user.a", "first", 5, XATTR_CREATE));
    FAILS(setxattr("file", "user.a", "x", 1, XATTR_CREATE), EEXIST);
    SAME_TEXT(value_of("file", "user.a"), "first");
    OK(fsetxattr(file, "user.a", "second", 6, XATTR_REPLACE));
    EQUAL(fgetxattr(file, "user.a", NULL, 0), 6);
    FAILS(fgetxattr(file, "user.a", bytes, 5), ERANGE);
    EQUAL(flistxattr(file, bytes, sizeof bytes), 7);
    SAME_TEXT(bytes, "user.a");
    OK(setxattr("file", "user.empty", NULL, 0, 0));
    EQUAL(getxattr("file", "user.empty", bytes, sizeof bytes), 0);
    EQUAL(listxattr("file", NULL, 0), 18);
    FAILS(listxattr("file", bytes, 17), ERANGE);
    OK(removexattr("file", "user.a"));
    OK(fremovexattr(file, "user.empty"));
    FAILS(removexattr("file", "user.a"), ENODATA);
    EQUAL(listxattr("file", bytes, sizeof bytes), 0);
}

CASE(a_link_has_attributes_of_its_own_but_none_of_a_user) {
    char bytes[64];
    make_file("file", "");
    OK(symlink("file", "link"));
    OK(setxattr("link", "trusted.a", "file", 4, 0));
    OK(lsetxattr("link", "trusted.b", "x", 1, 0));
    SAME_TEXT(value_of("file", "trusted.a"), "file");
    EQUAL(lgetxattr("link", "trusted.b", bytes, sizeof bytes), 1);
    EQUAL(llistxattr("link", bytes, sizeof bytes), 10);
    SAME_TEXT(bytes, "trusted.b");
    OK(lremovexattr("link", "trusted.b"));
    EQUAL(llistxattr("link", NULL, 0), 0);
    FAILS(lsetxattr("link", "user.a", "x", 1, 0), EPERM);
    FAILS(lgetxattr("link", "user.a", NULL, 0), ENODATA);
}

CASE(names_and_values_have_limits) {
    int file = make_file("file", "");
    char *large = memset(PRIVATE_MEMORY(17 * PAGE), 'v', 17 * PAGE), *copy = PRIVATE_MEMORY(17 * PAGE);
    OK(fsetxattr(file, "user.large", large, 16 * PAGE, 0));
    EQUAL(fgetxattr(file, "user.large", copy, 17 * PAGE), 16 * PAGE);
    FILLED(copy, 'v', 16 * PAGE);
    FAILS(fsetxattr(file, "user.large", large, 16 * PAGE + 1, 0), E2BIG);
    OK(fsetxattr(file, formatted("user.%.250s", large), "", 0, 0));
    FAILS(fsetxattr(file, formatted("user.%.251s", large), "", 0, 0), ERANGE);
    FAILS(fsetxattr(file, "", "", 0, 0), ERANGE);
    FAILS(fsetxattr(file, "user.", "", 0, 0), EINVAL);
    FAILS(fsetxattr(file, "other.a", "", 0, 0), EOPNOTSUPP);
    FAILS(fsetxattr(file, "user.a", "", 0, 4), EINVAL);
    FAILS(syscall(SYS_fsetxattr, file, "user.a", 8L, 1L, 0), EFAULT);
    FAILS(syscall(SYS_fgetxattr, file, "user.large", 8L, 16 * PAGE), EFAULT);
    FAILS(fgetxattr(OK(open("file", O_PATH)), "user.large", NULL, 0), EBADF);
    FAILS(setxattr("/proc/self/stat", "user.a", "", 0, 0), EOPNOTSUPP);
}

CASE(each_name_space_has_its_own_permission) {
    make_file("file", "");
    OK(mkdir("sticky", 0777));
    OK(chmod("sticky", 01777));
    OK(setxattr("file", "user.a", "u", 1, 0));
    OK(setxattr("file", "trusted.a", "t", 1, 0));
    OK(setxattr("file", "security.a", "s", 1, 0));
    become_user();
    SAME_TEXT(value_of("file", "user.a"), "u");
    SAME_TEXT(value_of("file", "security.a"), "s");
    FAILS(getxattr("file", "trusted.a", NULL, 0), ENODATA);
    EQUAL(listxattr("file", NULL, 0), sizeof "user.a" + sizeof "security.a");
    FAILS(setxattr("file", "user.a", "", 0, 0), EACCES);
    FAILS(setxattr("file", "trusted.a", "", 0, 0), EPERM);
    FAILS(removexattr("file", "security.a"), EPERM);
    FAILS(setxattr("sticky", "user.a", "", 0, 0), EPERM);
}

CASE(a_write_or_a_new_owner_takes_file_capabilities_away) {
    int file = make_file("file", "");
    struct vfs_cap_data set = {VFS_CAP_REVISION_2, {{1 << CAP_NET_RAW, 0}, {0, 0}}};
    FAILS(fsetxattr(file, "security.capability", &set, sizeof set - 1, 0), EINVAL);
    OK(fsetxattr(file, "security.capability", &set, sizeof set, 0));
    EQUAL(fgetxattr(file, "security.capability", NULL, 0), sizeof set);
    WRITES(file, "x");
    FAILS(fgetxattr(file, "security.capability", NULL, 0), ENODATA);
    OK(fsetxattr(file, "security.capability", &set, sizeof set, 0));
    OK(fchown(file, USER, USER));
    FAILS(fgetxattr(file, "security.capability", NULL, 0), ENODATA);
}

CASE(an_immutable_file_resists_root) {
    int file = make_file("file", "text");
    set_flags(file, FS_IMMUTABLE_FL);
    EQUAL(flags_of(file), FS_IMMUTABLE_FL);
    CHECK(extended_status("file", 0).stx_attributes & STATX_ATTR_IMMUTABLE);
    FAILS(open("file", O_WRONLY), EPERM);
    FAILS(access("file", W_OK), EPERM);
    FAILS(truncate("file", 0), EPERM);
    FAILS(unlink("file"), EPERM);
    FAILS(rename("file", "other"), EPERM);
    FAILS(link("file", "other"), EPERM);
    FAILS(chmod("file", 0600), EPERM);
    FAILS(chown("file", USER, -1), EPERM);
    FAILS(utimes("file", NULL), EPERM);
    FAILS(setxattr("file", "user.a", "", 0, 0), EPERM);
    FAILS(fallocate(file, 0, 0, PAGE), EPERM);
    set_flags(file, 0);
    OK(unlink("file"));
}

CASE(what_is_append_only_can_only_grow) {
    OK(mkdir("folder", 0755));
    int file = make_file("folder/file", "a"), folder = OK(open("folder", O_RDONLY));
    set_flags(file, FS_APPEND_FL);
    FAILS(open("folder/file", O_WRONLY), EPERM);
    FAILS(open("folder/file", O_WRONLY | O_APPEND | O_TRUNC), EPERM);
    int appender = OK(open("folder/file", O_RDWR | O_APPEND));
    WRITES(appender, "b");
    FAILS(fcntl(appender, F_SETFL, 0), EPERM);
    FAILS(ftruncate(appender, 0), EPERM);
    FAILS(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, appender, 0), EACCES);
    OK(utimes("folder/file", NULL));
    SAME_TEXT(contents("folder/file"), "ab");
    set_flags(file, 0);
    set_flags(folder, FS_APPEND_FL | FS_NODUMP_FL);
    EQUAL(flags_of(make_file("folder/new", "")), FS_NODUMP_FL);
    FAILS(unlink("folder/new"), EPERM);
    set_flags(folder, 0);
}

CASE(flags_need_ownership_and_some_a_capability) {
    int own = make_file("own", ""), other = make_file("other", "");
    OK(fchown(own, USER, USER));
    FAILS(ioctl(own, FS_IOC_SETFLAGS, &(int){FS_COMPR_FL}), EOPNOTSUPP);
    FAILS(ioctl(make_pipe(0).reader, FS_IOC_GETFLAGS, &(int){0}), ENOTTY);
    FAILS(ioctl(own, BLKGETSIZE64, &(long){0}), ENOTTY);
    become_user();
    set_flags(own, FS_NOATIME_FL);
    FAILS(ioctl(own, FS_IOC_SETFLAGS, &(int){FS_APPEND_FL}), EPERM);
    FAILS(ioctl(other, FS_IOC_SETFLAGS, &(int){FS_NODUMP_FL}), EPERM);
}

CASE(statx_gives_the_birth_and_the_mount) {
    int file = make_file("file", "text");
    struct statx before = extended_status("file", STATX_BTIME);
    EQUAL(before.stx_mask & (STATX_BTIME | STATX_MNT_ID | STATX_SIZE), STATX_BTIME | STATX_MNT_ID | STATX_SIZE);
    BETWEEN(before.stx_btime.tv_sec, 1, before.stx_mtime.tv_sec);
    OK(futimens(file, (struct timespec[]){{1, 0}, {2, 0}}));
    struct statx after = extended_status("file", STATX_ALL), root = extended_status("/proc", STATX_ALL);
    EQUAL(after.stx_mtime.tv_sec, 2);
    EQUAL(memcmp(&after.stx_btime, &before.stx_btime, sizeof after.stx_btime), 0);
    EQUAL(after.stx_attributes, 0);
    EQUAL(root.stx_attributes, STATX_ATTR_MOUNT_ROOT);
    EQUAL(root.stx_mask & STATX_BTIME, 0);
    CHECK(root.stx_mnt_id != after.stx_mnt_id);
    OK(statx(file, "", AT_EMPTY_PATH, STATX_SIZE, &after));
    EQUAL(after.stx_size, 4);
}
