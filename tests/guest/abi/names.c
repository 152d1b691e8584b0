// The tree of names: folders, links, renaming, listing and path walks.
#include "abi.h"

CASE(folders_are_made_and_removed) {
    OK(mkdir("outer", 0755));
    EQUAL(status_of("outer").st_nlink, 2);
    OK(mkdir("outer/inner/", 0755));
    EQUAL(status_of("outer").st_nlink, 3);
    make_file("file", "");
    FAILS(mkdir("outer", 0755), EEXIST);
    FAILS(mkdir("missing/inner", 0755), ENOENT);
    FAILS(rmdir("outer"), ENOTEMPTY);
    FAILS(rmdir("outer/inner/."), EINVAL);
    FAILS(rmdir("file"), ENOTDIR);
    FAILS(unlink("outer"), EISDIR);
    FAILS(unlink("file/"), ENOTDIR);
    OK(rmdir("outer/inner"));
    EQUAL(status_of("outer").st_nlink, 2);
    OK(unlinkat(AT_FDCWD, "outer", AT_REMOVEDIR));
    FAILS(access("outer", F_OK), ENOENT);
}

CASE(hard_links_share_one_file) {
    int file = make_file("first", "");
    OK(link("first", "second"));
    EQUAL(status_of("second").st_ino, status_of("first").st_ino);
    EQUAL(status_of("second").st_nlink, 2);
    FAILS(link("first", "second"), EEXIST);
    FAILS(link(".", "folder"), EPERM);
    FAILS(link("/proc/meminfo", "foreign"), EXDEV);
    WRITES(file, "data");
    OK(unlink("first"));
    EQUAL(status_of("second").st_nlink, 1);
    SAME_TEXT(contents("second"), "data");
}

CASE(symbolic_links_are_followed_unless_asked) {
    OK(mkdir("folder", 0755));
    make_file("folder/file", "data");
    OK(symlink("file", "folder/near"));
    OK(symlink("folder/near", "far"));
    SAME_TEXT(contents("far"), "data");
    SAME_TEXT(link_target("far"), "folder/near");
    EQUAL(status_of("far").st_mode, S_IFLNK | 0777);
    EQUAL(status_of("far").st_size, 11);
    char part[5] = "";
    EQUAL(readlink("far", part, 4), 4);
    SAME_TEXT(part, "fold");
    FAILS(readlink("folder", part, 4), EINVAL);
    FAILS(open("far", O_RDONLY | O_NOFOLLOW), ELOOP);
    OK(unlink("far"));
    SAME_TEXT(contents("folder/near"), "data");
}

CASE(a_dangling_link_creates_its_target) {
    OK(symlink("target", "link"));
    FAILS(open("link", O_RDONLY), ENOENT);
    FAILS(open("link", O_WRONLY | O_CREAT | O_EXCL, 0644), EEXIST);
    FAILS(mkdir("link", 0755), EEXIST);
    make_file("link", "data");
    SAME_TEXT(contents("target"), "data");
}

CASE(a_walk_follows_at_most_forty_links) {
    OK(symlink("loop", "loop"));
    FAILS(open("loop", O_RDONLY), ELOOP);
    FAILS(mkdir("loop/inner", 0755), ELOOP);
    make_file("0", "data");
    for (int depth = 1; depth <= 41; depth++) {
        char target[16];
        sprintf(target, "%d", depth - 1);
        OK(symlink(target, formatted("%d", depth)));
    }
    SAME_TEXT(contents("40"), "data");
    FAILS(open("41", O_RDONLY), ELOOP);
}

CASE(dot_dot_leaves_the_target_of_a_link) {
    OK(mkdir("outer", 0755));
    OK(mkdir("outer/inner", 0755));
    make_file("outer/file", "data");
    OK(symlink("outer/inner", "link"));
    SAME_TEXT(contents(".//link/./../file"), "data");
    EQUAL(status_of("link/").st_ino, status_of("outer/inner").st_ino);
    EQUAL(status_of("/../..").st_ino, status_of("/").st_ino);
    EQUAL(status_of("/proc/..").st_dev, status_of("/").st_dev);
}

CASE(names_and_paths_have_limits) {
    char path[PATH_MAX + 1] = "";
    memset(path, 'n', NAME_MAX);
    make_file(path, "");
    path[NAME_MAX] = 'n';
    FAILS(creat(path, 0644), ENAMETOOLONG);
    memset(path, '/', PATH_MAX - 1);
    OK(access(path, F_OK));
    path[PATH_MAX - 1] = '/';
    FAILS(access(path, F_OK), ENAMETOOLONG);
    make_file("\xff\x01 \n", "not UTF-8");
    SAME_TEXT(contents("\xff\x01 \n"), "not UTF-8");
}

CASE(rename_replaces_a_file_that_stays_open) {
    make_file("new", "new data");
    int old = make_file("name", "old data");
    OK(rename("new", "name"));
    FAILS(access("new", F_OK), ENOENT);
    SAME_TEXT(contents("name"), "new data");
    READS(old, "old data");
    EQUAL(status_of_open(old).st_nlink, 0);
    OK(link("name", "alias"));
    OK(rename("name", "alias"));
    EQUAL(status_of("name").st_nlink, 2);
}

CASE(rename_keeps_the_tree_sound) {
    OK(mkdir("full", 0755));
    OK(mkdir("full/inner", 0755));
    OK(mkdir("empty", 0755));
    make_file("file", "");
    FAILS(rename("missing", "other"), ENOENT);
    FAILS(rename("file", "empty"), EISDIR);
    FAILS(rename("empty", "file"), ENOTDIR);
    FAILS(rename("empty", "full"), ENOTEMPTY);
    FAILS(rename("full", "full/inner/self"), EINVAL);
    FAILS(rename("file", "/proc/file"), EXDEV);
    OK(rename("full/inner", "empty"));
    EQUAL(status_of("full").st_nlink, 2);
    EQUAL(status_of(".").st_nlink, 4);
    EQUAL(status_of("empty/..").st_ino, status_of(".").st_ino);
}

CASE(a_renamed_over_name_never_goes_missing) {
    make_file("name", "data");
    atomic_bool *done = SHARED_MEMORY(PAGE);
    pid_t reader = FORK(while (!*done) SAME_TEXT(contents("name"), "data"));
    for (int round = 0; round < 300; round++) {
        OK(close(make_file("next", "data")));
        OK(rename("next", "name"));
    }
    *done = true;
    EXITS(reader, 0);
}

CASE(an_unlinked_file_lives_while_open) {
    int file = make_file("file", "old");
    OK(unlink("file"));
    FAILS(unlink("file"), ENOENT);
    make_file("file", "another");
    EQUAL(pwrite(file, "er", 2, 3), 2);
    READS(file, "older");
    EQUAL(status_of_open(file).st_nlink, 0);
    CHECK(status_of_open(file).st_ino != status_of("file").st_ino);
}

CASE(the_working_folder_follows_renames_and_removal) {
    char start[PATH_MAX], now[PATH_MAX];
    CHECK(getcwd(start, sizeof start));
    OK(mkdir("before", 0755));
    make_file("file", "");
    FAILS(chdir("file"), ENOTDIR);
    OK(chdir("before"));
    OK(rename("../before", "../after"));
    SAME_TEXT(getcwd(now, sizeof now), formatted("%s/after", start));
    FAILS(syscall(SYS_getcwd, now, 3), ERANGE);
    OK(rmdir("../after"));
    FAILS(syscall(SYS_getcwd, now, sizeof now), ENOENT);
    FAILS(creat("file", 0644), ENOENT);
}

CASE(at_calls_start_from_their_descriptor) {
    OK(mkdir("folder", 0755));
    int folder = OK(open("folder", O_RDONLY | O_DIRECTORY));
    OK(rename("folder", "moved"));
    int file = OK(openat(folder, "file", O_WRONLY | O_CREAT, 0644));
    WRITES(file, "data");
    OK(mkdirat(folder, "inner", 0755));
    OK(symlinkat("../file", folder, "inner/link"));
    OK(linkat(folder, "inner/link", AT_FDCWD, "hard", AT_SYMLINK_FOLLOW));
    OK(renameat(AT_FDCWD, "hard", folder, "hard"));
    SAME_TEXT(contents("moved/hard"), "data");
    struct stat status;
    OK(fstatat(file, "", &status, AT_EMPTY_PATH));
    EQUAL(status.st_nlink, 2);
    FAILS(fstatat(file, "", &status, 0), ENOENT);
    FAILS(openat(file, "name", O_RDONLY), ENOTDIR);
    FAILS(openat(999, "name", O_RDONLY), EBADF);
    OK(openat(999, "/", O_RDONLY));
    OK(fchdir(folder));
    SAME_TEXT(contents("inner/link"), "data");
}

CASE(a_listing_gives_names_types_and_numbers) {
    make_file("file", "");
    OK(mkdir("folder", 0755));
    OK(symlink("file", "link"));
    OK(mkfifo("fifo", 0644));
    DIR *listing = opendir(".");
    CHECK(listing);
    char small[8];
    FAILS(syscall(SYS_getdents64, dirfd(listing), small, sizeof small), EINVAL);
    for (int pass = 0; pass < 2; pass++) {
        int count = 0;
        for (struct dirent *entry; (entry = readdir(listing)); count++) {
            EQUAL(entry->d_ino, status_of(entry->d_name).st_ino);
            EQUAL(entry->d_type, IFTODT(status_of(entry->d_name).st_mode));
        }
        EQUAL(count, 6);
        rewinddir(listing);
    }
    FAILS(syscall(SYS_getdents64, OK(open("file", O_RDONLY)), small, sizeof small), ENOTDIR);
}

CASE(a_listing_survives_deletions) {
    enum { FILES = 300 };
    for (int number = 0; number < FILES; number++) OK(close(make_file(formatted("%d", number), "")));
    int folder = OK(open(".", O_RDONLY)), seen[FILES] = {0};
    _Alignas(struct dirent64) char batch[320];
    for (long length; (length = OK(getdents64(folder, batch, sizeof batch))) > 0;)
        for (long offset = 0; offset < length;) {
            struct dirent64 *entry = (void *)(batch + offset);
            offset += entry->d_reclen;
            if (entry->d_name[0] == '.') continue;
            int number = atoi(entry->d_name);
            seen[number]++;
            if (number % 3 != 0) OK(unlink(entry->d_name));
        }
    for (int number = 0; number < FILES; number++) EQUAL(seen[number], 1);
}
