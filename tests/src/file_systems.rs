//! A service's file system, as programs see it: the example `notes`, before and after it is killed.

use anyhow::Result;
use libtest_mimic::Trial;

use crate::isolation::PROFILE;
use crate::machine::{self, Arch, Kernel, Machine};
use crate::process::Finish;

/// The shell's `read` polls before each byte, and `-t 0` only polls. The note made after the restart has the id of
/// the one that is still open.
const SCRIPT: &str = r#"
exec 2>&1
why() { "$@" 2>&1 | sed 's/.*: //'; }
ready() { if read -t 0 <&3; then echo ready; else echo quiet; fi; }
as_nobody() { sed -i 's,/bin/false,/bin/sh,' /etc/passwd; why su nobody -c "$1"; }
mount -t notes none /mnt && cd /mnt
grep -h notes /proc/filesystems /proc/mounts

exec 3<changes
ready
echo first >a; ready
dd bs=32 count=1 status=none <&3; ready
dd bs=32 count=1 status=none <&3 &
until grep -q '(dd) S' /proc/$!/stat; do :; done
echo second >>a; wait
cat a; stat -c '%s %a %u' a
echo third >a; cat a

long=$(printf %0255d 0)
echo long >$long; cat $long; ls | wc -L
rm $long; ls
why mkdir folder
why dd if=/dev/zero of=big bs=5000 count=1 status=none
as_nobody 'echo mine >b; stat -c %u b; rm -f a; echo x >>a; rm b'

exec 4<>a
svc kill notes
ready
ls
echo secret >c
why cat <&4
why dd if=/etc/passwd status=none conv=notrunc of=/proc/self/fd/4
why dd bs=32 count=1 status=none <&3
echo stale 2>/dev/null >&4 || cat c
exec 3<changes; rm c; ready
exec 3<&- 4<&-; cd /; umount /mnt && ls /mnt
"#;

const EXPECTED: &str = "\
nodev\tnotes\nnone /mnt notes rw,relatime 0 0
quiet\nready\n2\nquiet\n1
first\nsecond\n13 644 0\nthird
long\n255\na\nchanges
Operation not permitted\nFile too large
65534\nOperation not permitted\nPermission denied
ready\nchanges
Input/output error\nInput/output error\nInput/output error
secret\nready
";

pub fn trial(arch: Arch) -> Trial {
    machine::trial(format!("{}/file_systems/notes", arch.name()), move || notes(arch))
}

fn notes(arch: Arch) -> Result<()> {
    Machine::new(arch, Kernel::Tessera(PROFILE), 2).shell(SCRIPT).finish()?.prints(EXPECTED)?.exits(0)?;
    Ok(())
}
