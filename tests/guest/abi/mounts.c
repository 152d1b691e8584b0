// Mounts and their flags, and the files that describe the machine.
#include "abi.h"
#include <linux/random.h>
#include <sys/mount.h>
#include <sys/random.h>
#include <sys/statvfs.h>

static void mount_here(long flags, const char *options) {
    OK(mkdir("a b", 0755));
    OK(mount("source", "a b", "tmpfs", flags, options));
}

CASE(a_mount_hides_its_folder_until_it_is_unmounted) {
    mount_here(0, NULL);
    int file = make_file("a b/file", "");
    FAILS(rename("a b/file", "file"), EXDEV);
    FAILS(rmdir("a b"), EBUSY);
    FAILS(umount("a b"), EBUSY);
    OK(close(file));
    IN_CHILD(become_user(); FAILS(umount("a b"), EPERM); FAILS(mount("none", "a b", "tmpfs", 0, NULL), EPERM));
    OK(umount("a b"));
    FAILS(access("a b/file", F_OK), ENOENT);
}

CASE(flags_take_powers_from_a_mount) {
    mount_here(MS_NOEXEC | MS_NODEV, NULL);
    int file = make_file("a b/file", "#!/bin/sh\n");
    OK(fchmod(file, 0755));
    OK(mknod("a b/null", S_IFCHR | 0666, makedev(1, 3)));
    FAILS(open("a b/null", O_RDONLY), EACCES);
    FAILS(mmap(NULL, PAGE, PROT_EXEC, MAP_PRIVATE, file, 0), EPERM);
    FAILS(mount(NULL, "a b", NULL, MS_REMOUNT | MS_RDONLY, NULL), EBUSY);
    OK(close(file));
    FAILS(execl("a b/file", "file", NULL), EACCES);
    OK(mount(NULL, "a b", NULL, MS_REMOUNT | MS_RDONLY | MS_NOSUID, NULL));
    struct statvfs volume;
    OK(fstatvfs(file = OK(open("a b/null", O_WRONLY)), &volume));
    EQUAL(volume.f_flag & (ST_RDONLY | ST_NOSUID | ST_NODEV), ST_RDONLY | ST_NOSUID);
    FAILS(open("a b/file", O_WRONLY), EROFS);
    FAILS(chmod("a b/file", 0), EROFS);
    FAILS(unlink("a b/file"), EROFS);
    OK(umount2("a b", MNT_DETACH));
}

CASE(mountinfo_agrees_with_statx) {
    mount_here(MS_NOSUID, "size=64k,nr_inodes=9,mode=750");
    struct statx top, below;
    char here[256];
    OK(statx(AT_FDCWD, "a b", 0, 0, &top));
    OK(statx(AT_FDCWD, ".", 0, 0, &below));
    CHECK(getcwd(here, sizeof here));
    const char *table = contents("/proc/self/mountinfo");
    OK(umount("a b"));
    CONTAINS(
        table,
        formatted("\n%lld %lld 0:%d / %s/a\\040b rw,nosuid,relatime - tmpfs source rw,size=64k,nr_inodes=9,mode=750",
                  top.stx_mnt_id, below.stx_mnt_id, top.stx_dev_minor, here));
    CONTAINS(contents("/proc/filesystems"), "nodev\ttmpfs\n");
}

CASE(chroot_hides_what_is_above) {
    OK(mkdir("root", 0755));
    make_file("root/file", "inner");
    int root = OK(open("root", O_RDONLY));
    IN_CHILD(become_user(); FAILS(chroot("root"), EPERM));
    OK(chroot("root"));
    OK(fchdir(root));
    SAME_TEXT(contents("/../file"), "inner");
    SAME_TEXT(contents("../../file"), "inner");
}

CASE(sys_describes_each_cpu) {
    int last = get_nprocs() - 1;
    EQUAL(strtol(contents(formatted("/sys/devices/system/cpu/cpu%d/topology/thread_siblings", last)), NULL, 16),
          1L << last);
    EQUAL(atol(contents(formatted("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", last))), last);
    SAME_TEXT(contents("/sys/devices/system/node/online"), "0\n");
    FAILS(open("/sys/devices/system/cpu/online", O_WRONLY), EACCES);
    FAILS(open("/sys/new", O_WRONLY | O_CREAT, 0600), EACCES);
}

CASE(the_generator_answers_its_requests) {
    int device = OK(open("/dev/urandom", O_RDWR)), bits = 0, entropy[] = {8, 4, 0x12345678};
    char first[40];
    OK(ioctl(device, RNDADDENTROPY, entropy));
    OK(ioctl(device, RNDRESEEDCRNG));
    OK(ioctl(device, RNDGETENTCNT, &bits));
    EQUAL(bits, 256);
    FAILS(ioctl(device, RNDADDTOENTCNT, &(int){-1}), EINVAL);
    FAILS(ioctl(device, TCGETS, first), EINVAL);
    EQUAL(strlen(strcpy(first, contents("/proc/sys/kernel/random/uuid"))), 37);
    EQUAL(first[14], '4');
    CHECK(strcmp(first, contents("/proc/sys/kernel/random/uuid")) != 0);
    strcpy(first, contents("/proc/sys/kernel/random/boot_id"));
    SAME_TEXT(contents("/proc/sys/kernel/random/boot_id"), first);
    become_user();
    FAILS(ioctl(device, RNDADDENTROPY, entropy), EPERM);
}

CASE(a_signal_cuts_a_long_random_read_short) {
    const long length = 16 * MIB;
    int device = OK(open("/dev/urandom", O_RDONLY));
    char *bytes = PRIVATE_MEMORY(length);
    start_ticks(count_signal, SA_RESTART);
    // It ends only if a read comes back short.
    while (OK(read(device, bytes, length)) == length) continue;
    while (OK(getrandom(bytes, length, 0)) == length) continue;
    stop_ticks();
}
