//! The names, places and modes of the files in `/proc`, and their node numbers.

use linux_raw_sys::general::{S_IFDIR, S_IFLNK, S_IFREG};
use tessera_api::errno::ENOENT;
use tessera_api::{GENERATED_ROOT, Pid};
use tessera_sdk::Result;

/// The mode of a directory that all may read.
pub const OPEN_DIRECTORY: u32 = S_IFDIR | 0o555;
/// The mode of a file that all may read.
pub const OPEN_FILE: u32 = S_IFREG | 0o444;
const LINK: u32 = S_IFLNK | 0o777;

/// A file that is always there.
pub struct Fixed<K> {
    pub kind: K,
    /// The directory that lists it, if it has a name of its own.
    pub parent: Option<K>,
    pub name: &'static str,
    pub mode: u32,
}

macro_rules! layout {
    ($(#[$doc:meta])* $kinds:ident { $($kind:ident $(in $parent:ident $name:literal)?: $mode:expr,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum $kinds { $($kind,)* }

        impl $kinds {
            /// Every kind, at the index that is its number.
            pub const ALL: &[Fixed<Self>] = &[$(layout!(@file $kind $($parent $name)?, $mode),)*];

            pub fn mode(self) -> u32 {
                Self::ALL[self as usize].mode
            }
        }
    };
    (@file $kind:ident, $mode:expr) => { Fixed { kind: Self::$kind, parent: None, name: "", mode: $mode } };
    (@file $kind:ident $parent:ident $name:literal, $mode:expr) => {
        Fixed { kind: Self::$kind, parent: Some(Self::$parent), name: $name, mode: $mode }
    };
}

layout! {
    /// A file about the whole machine.
    MachineFile {
        Root: OPEN_DIRECTORY,
        Published: OPEN_FILE,
        BootArguments in Root "cmdline": OPEN_FILE,
        Cpus in Root "cpuinfo": OPEN_FILE,
        FileSystems in Root "filesystems": OPEN_FILE,
        Load in Root "loadavg": OPEN_FILE,
        Memory in Root "meminfo": OPEN_FILE,
        Mounts in Root "mounts": LINK,
        OwnProcess in Root "self": LINK,
        Statistics in Root "stat": OPEN_FILE,
        Settings in Root "sys": OPEN_DIRECTORY,
        Tessera in Root "tessera": OPEN_DIRECTORY,
        OwnThread in Root "thread-self": LINK,
        Uptime in Root "uptime": OPEN_FILE,
        Version in Root "version": OPEN_FILE,
        KernelSettings in Settings "kernel": OPEN_DIRECTORY,
        MemorySettings in Settings "vm": OPEN_DIRECTORY,
        DomainName in KernelSettings "domainname": OPEN_FILE,
        HostName in KernelSettings "hostname": OPEN_FILE,
        Release in KernelSettings "osrelease": OPEN_FILE,
        SystemName in KernelSettings "ostype": OPEN_FILE,
        PidLimit in KernelSettings "pid_max": OPEN_FILE,
        Overcommit in MemorySettings "overcommit_memory": OPEN_FILE,
        Counters in Tessera "counters": OPEN_FILE,
        Domains in Tessera "domains": OPEN_FILE,
    }
}

layout! {
    /// A file about one process.
    ProcessFile {
        Directory: OPEN_DIRECTORY,
        Descriptor: S_IFLNK,
        Arguments in Directory "cmdline": OPEN_FILE,
        Name in Directory "comm": OPEN_FILE,
        WorkingDirectory in Directory "cwd": LINK,
        Environment in Directory "environ": S_IFREG | 0o400,
        Program in Directory "exe": LINK,
        Descriptors in Directory "fd": S_IFDIR | 0o500,
        Limits in Directory "limits": OPEN_FILE,
        Mappings in Directory "maps": OPEN_FILE,
        Mounts in Directory "mounts": OPEN_FILE,
        Root in Directory "root": LINK,
        Statistics in Directory "stat": OPEN_FILE,
        Memory in Directory "statm": OPEN_FILE,
        Status in Directory "status": OPEN_FILE,
        Threads in Directory "task": OPEN_DIRECTORY,
    }
}

/// The directory of a process or thread.
#[derive(Clone, Copy)]
pub struct Subject {
    pub task: Pid,
    /// Whether it is the one under `task/`.
    pub as_thread: bool,
}

/// A file. The number tells published files, and descriptors, apart.
#[derive(Clone, Copy)]
pub enum Node {
    Machine(MachineFile, u32),
    Process(Subject, ProcessFile, u32),
}

// A node's id has the kind in its low bits, then the number, the task, and whether it is under `task/`.
const NUMBER_SHIFT: u32 = 8;
const TASK_SHIFT: u32 = 40;
const THREAD_BIT: u64 = 1 << 62;

impl Node {
    pub fn id(self) -> u64 {
        let (kind, number, subject) = match self {
            Self::Machine(file, number) => (file as u64, number, 0),
            Self::Process(Subject { task, as_thread }, file, number) => {
                (file as u64, number, u64::from(task.0) << TASK_SHIFT | if as_thread { THREAD_BIT } else { 0 })
            }
        };
        (GENERATED_ROOT + kind) | u64::from(number) << NUMBER_SHIFT | subject
    }

    pub fn from_id(id: u64) -> Result<Self> {
        let kind = usize::from((id as u8).wrapping_sub(GENERATED_ROOT as u8));
        let number = (id >> NUMBER_SHIFT) as u32;
        let subject = Subject { task: Pid(((id & !THREAD_BIT) >> TASK_SHIFT) as u32), as_thread: id & THREAD_BIT != 0 };
        match subject.task {
            Pid(0) => MachineFile::ALL.get(kind).map(|file| Self::Machine(file.kind, number)),
            _ => ProcessFile::ALL.get(kind).map(|file| Self::Process(subject, file.kind, number)),
        }
        .ok_or(ENOENT)
    }

    /// The fixed files of this directory, each with its position.
    pub fn fixed_files(self) -> impl Iterator<Item = (u64, &'static str, Self)> {
        let machine = MachineFile::ALL.iter().filter_map(move |file| match self {
            Self::Machine(directory, _) if file.parent == Some(directory) => {
                Some((file.kind as u64, file.name, Self::Machine(file.kind, 0)))
            }
            _ => None,
        });
        let process = ProcessFile::ALL.iter().filter_map(move |file| match self {
            Self::Process(subject, _, _) if subject.as_thread && file.kind == ProcessFile::Threads => None,
            Self::Process(subject, directory, _) if file.parent == Some(directory) => {
                Some((file.kind as u64, file.name, Self::Process(subject, file.kind, 0)))
            }
            _ => None,
        });
        machine.chain(process)
    }
}
