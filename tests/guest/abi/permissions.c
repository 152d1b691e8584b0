// Owners, modes and credentials, and what they let a process do.
#include "abi.h"
#include <linux/capability.h>

static void make_owned(const char *path, uid_t user, gid_t group, mode_t mode) {
    int file = make_file(path, "data");
    OK(fchown(file, user, group));
    OK(fchmod(file, mode));
    OK(close(file));
}

CASE(only_the_matching_class_of_bits_counts) {
    make_owned("mine", USER, USER, 0277);
    make_owned("ours", 0, USER, 0747);
    make_owned("theirs", 0, 0, 0770);
    become_user();
    FAILS(open("mine", O_RDONLY), EACCES);
    OK(open("mine", O_WRONLY));
    OK(open("ours", O_RDONLY));
    FAILS(open("ours", O_RDWR), EACCES);
    FAILS(open("ours", O_RDONLY | O_TRUNC), EACCES);
    FAILS(truncate("ours", 0), EACCES);
    FAILS(open("theirs", O_RDONLY), EACCES);
    OK(access("ours", R_OK));
    FAILS(access("ours", W_OK), EACCES);
    SAME_TEXT(contents("ours"), "data");
}

CASE(root_ignores_modes_except_to_execute) {
    make_owned("file", USER, USER, 0);
    OK(open("file", O_RDWR));
    FAILS(access("file", X_OK), EACCES);
    OK(chmod("file", 0001));
    OK(access("file", X_OK));
}

CASE(supplementary_groups_grant_access) {
    make_owned("file", 0, 77, 0040);
    OK(setgroups(2, (gid_t[]){55, 77}));
    OK(setgid(USER));
    OK(setuid(USER));
    gid_t groups[4];
    EQUAL(getgroups(0, NULL), 2);
    FAILS(getgroups(1, groups), EINVAL);
    EQUAL(getgroups(4, groups), 2);
    EQUAL(groups[1], 77);
    SAME_TEXT(contents("file"), "data");
    FAILS(setgroups(0, NULL), EPERM);
}

CASE(folders_need_search_and_write_permission) {
    OK(mkdir("closed", 0744));
    OK(mkdir("unlisted", 0711));
    make_file("closed/file", "");
    make_file("unlisted/file", "data");
    become_user();
    FAILS(open("closed/file", O_RDONLY), EACCES);
    FAILS(open("closed/missing", O_RDONLY), EACCES);
    FAILS(chdir("closed"), EACCES);
    FAILS(open("unlisted", O_RDONLY), EACCES);
    SAME_TEXT(contents("unlisted/file"), "data");
    FAILS(creat("unlisted/new", 0644), EACCES);
    FAILS(unlink("unlisted/file"), EACCES);
    FAILS(rename("unlisted/file", "taken"), EACCES);
}

CASE(a_sticky_folder_protects_the_files_of_others) {
    OK(chmod(".", 01777));
    make_owned("theirs", 0, 0, 0666);
    become_user();
    make_file("mine", "");
    FAILS(unlink("theirs"), EPERM);
    FAILS(rename("theirs", "taken"), EPERM);
    FAILS(rename("mine", "theirs"), EPERM);
    OK(unlink("mine"));
}

CASE(only_the_owner_changes_attributes) {
    make_owned("theirs", 0, 0, 0644);
    become_user();
    int mine = OK(open("mine", O_RDWR | O_CREAT, 0));
    WRITES(mine, "the creator may write whatever the mode");
    EQUAL(status_of("mine").st_uid, USER);
    EQUAL(status_of("mine").st_gid, USER);
    OK(chmod("mine", 0600));
    OK(chown("mine", -1, USER));
    FAILS(chown("mine", 0, -1), EPERM);
    FAILS(chown("mine", -1, 0), EPERM);
    FAILS(chmod("theirs", 0666), EPERM);
    FAILS(utimensat(AT_FDCWD, "theirs", (struct timespec[]){{1, 0}, {1, 0}}, 0), EPERM);
    FAILS(utimensat(AT_FDCWD, "theirs", NULL, 0), EACCES);
    FAILS(mknod("device", S_IFCHR | 0666, makedev(1, 3)), EPERM);
}

CASE(chown_clears_the_set_user_bit) {
    make_owned("file", 0, 0, 04755);
    OK(chown("file", 12, 34));
    EQUAL(status_of("file").st_uid, 12);
    EQUAL(status_of("file").st_gid, 34);
    EQUAL(status_of("file").st_mode, S_IFREG | 0755);
}

CASE(an_open_descriptor_outlasts_privilege) {
    make_owned("file", 0, 0, 0600);
    int file = OK(open("file", O_RDONLY));
    become_user();
    READS(file, "data");
}

CASE(dropping_root_is_final_and_inherited) {
    EQUAL(getuid(), 0);
    pid_t root_process = getpid();
    IN_CHILD({
        become_user();
        FAILS(setuid(0), EPERM);
        FAILS(setgid(0), EPERM);
        FAILS(kill(root_process, 0), EPERM);
        IN_CHILD(EQUAL(getuid(), USER); EQUAL(geteuid(), USER); EQUAL(getgid(), USER); EQUAL(getegid(), USER));
    });
    EQUAL(geteuid(), 0);
}

CASE(open_uses_the_effective_user_and_access_the_real_one) {
    make_owned("file", 0, 0, 0600);
    OK(seteuid(USER));
    uid_t real, effective, saved;
    OK(getresuid(&real, &effective, &saved));
    CHECK(real == 0 && effective == USER && saved == 0);
    FAILS(open("file", O_RDONLY), EACCES);
    OK(access("file", R_OK));
    OK(seteuid(0));
    SAME_TEXT(contents("file"), "data");
}

// Stays user 0, with one capability in force.
static void keep_only(int capability) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2];
    OK(syscall(SYS_capget, &header, sets));
    sets[0].effective = 1u << capability;
    sets[1].effective = 0;
    OK(syscall(SYS_capset, &header, sets));
}

CASE(each_capability_lifts_only_its_own_check) {
    OK(mkdir("closed", 0700));
    int file = make_file("closed/file", "");
    OK(fchown(file, USER, USER));
    OK(fchmod(file, 0));
    OK(chown("closed", USER, USER));
    keep_only(CAP_DAC_READ_SEARCH);
    OK(open("closed/file", O_RDONLY));
    FAILS(open("closed/file", O_WRONLY), EACCES);
    keep_only(CAP_DAC_OVERRIDE);
    OK(open("closed/file", O_RDWR));
    FAILS(fchmod(file, 0600), EPERM);
    FAILS(mknod("null", S_IFCHR | 0600, makedev(1, 3)), EPERM);
    FAILS(chroot("."), EPERM);
    keep_only(CAP_FOWNER);
    FAILS(open("closed/file", O_RDONLY), EACCES);
    FAILS(fchown(file, 0, -1), EPERM);
    OK(fchmod(file, 06755));
    EQUAL(status_of_open(file).st_mode, S_IFREG | 04755);
    keep_only(CAP_FSETID);
    WRITES(file, "x");
    EQUAL(status_of_open(file).st_mode, S_IFREG | 04755);
    keep_only(CAP_CHOWN);
    WRITES(file, "x");
    EQUAL(status_of_open(file).st_mode, S_IFREG | 0755);
    OK(fchown(file, 0, 0));
    keep_only(CAP_MKNOD);
    OK(mknod("null", S_IFCHR | 0600, makedev(1, 3)));
}

CASE(a_set_group_folder_hands_its_group_down) {
    OK(mkdir("shared", 0777));
    OK(chown("shared", 0, 50));
    OK(chmod("shared", 02777));
    become_user();
    OK(mkdir("shared/folder", 0755));
    OK(open("shared/file", O_CREAT, 02755));
    EQUAL(status_of("shared/folder").st_mode, S_IFDIR | 02755);
    EQUAL(status_of("shared/file").st_mode, S_IFREG | 0755);
    EQUAL(status_of("shared/file").st_gid, 50);
}
