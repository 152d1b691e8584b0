//! The names and modes of a process's files, and the node numbers of all files.

use linux_raw_sys::general::{S_IFDIR, S_IFLNK, S_IFREG};
use tessera_api::errno::ENOENT;
use tessera_api::{GENERATED_ROOT, PID_LIMIT, Pid};
use tessera_sdk::Result;

/// The mode of a directory that all may read.
pub const OPEN_DIRECTORY: u32 = S_IFDIR | 0o555;
/// The mode of a file that all may read.
pub const OPEN_FILE: u32 = S_IFREG | 0o444;
/// The mode of a link.
pub const LINK: u32 = S_IFLNK | 0o777;
const SETTING: u32 = S_IFREG | 0o644;
const SECRET: u32 = S_IFREG | 0o400;

macro_rules! layout {
    ($($kind:ident $name:literal: $mode:expr,)*) => {
        /// A file about one process or thread.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum File { $($kind,)* }

        /// Every kind with its name and mode, at the index that is its number. One with no name has a number instead.
        const FILES: &[(File, &str, u32)] = &[$((File::$kind, $name, $mode),)*];
    };
}

layout! {
    Directory "": OPEN_DIRECTORY,
    Descriptor "": S_IFLNK,
    Description "": OPEN_FILE,
    AuxiliaryVector "auxv": SECRET,
    Children "children": OPEN_FILE,
    Arguments "cmdline": OPEN_FILE,
    Name "comm": SETTING,
    WorkingDirectory "cwd": LINK,
    Environment "environ": SECRET,
    Program "exe": LINK,
    Descriptors "fd": S_IFDIR | 0o500,
    Descriptions "fdinfo": OPEN_DIRECTORY,
    Limits "limits": OPEN_FILE,
    Mappings "maps": OPEN_FILE,
    Memory "mem": S_IFREG | 0o600,
    MountInformation "mountinfo": OPEN_FILE,
    Mounts "mounts": OPEN_FILE,
    Network "net": OPEN_DIRECTORY,
    OomScore "oom_score": OPEN_FILE,
    OomAdjustment "oom_score_adj": SETTING,
    Root "root": LINK,
    Pages "smaps": OPEN_FILE,
    PageTotals "smaps_rollup": OPEN_FILE,
    Statistics "stat": OPEN_FILE,
    MemoryUsage "statm": OPEN_FILE,
    Status "status": OPEN_FILE,
    Threads "task": OPEN_DIRECTORY,
}

impl File {
    pub fn mode(self) -> u32 {
        FILES[self as usize].2
    }

    /// Whether it shows the address space. Once open, it is about the program that ran then and no later one.
    pub fn shows_space(self) -> bool {
        use File::*;
        matches!(self, AuxiliaryVector | Environment | Mappings | Memory | Pages | PageTotals)
    }
}

/// Whose directory a file is in.
#[derive(Clone, Copy)]
pub struct Subject {
    pub task: Pid,
    /// The low bits of its number's generation, so that an open file does not pass on with the number.
    pub generation: u32,
    /// Whether the directory is the one under `task/`, which is about the thread alone.
    pub as_thread: bool,
}

impl Subject {
    pub fn new(task: Pid, generation: u32, as_thread: bool) -> Self {
        Self { task, generation: generation & ((1 << GENERATION_BITS) - 1), as_thread }
    }

    /// The named files of its directory, each with its position.
    pub fn files(self) -> impl Iterator<Item = (u32, &'static str, Node)> {
        let absent = if self.as_thread { File::Threads } else { File::Children };
        let present = FILES.iter().filter(move |&&(file, name, _)| !name.is_empty() && file != absent);
        present.map(move |&(file, name, _)| (file as u32, name, Node::Process(self, file, 0)))
    }
}

/// A file.
#[derive(Clone, Copy)]
pub enum Node {
    /// An entry of the catalog.
    Machine(u32),
    /// The number is a descriptor's; or, if an open file [shows the space](File::shows_space), the count of `exec`s.
    Process(Subject, File, u32),
}

// From its low bits up, a node's id has the number, the kind, the task, the generation and whether it is under `task/`.
const NUMBER_BITS: u32 = 20;
const KIND_BITS: u32 = 6;
const TASK_BITS: u32 = PID_LIMIT.ilog2();
const GENERATION_BITS: u32 = 20;
const WIDTHS: [u32; 5] = [NUMBER_BITS, KIND_BITS, TASK_BITS, GENERATION_BITS, 1];

/// The number of a node is below this.
pub const NUMBER_LIMIT: u32 = 1 << NUMBER_BITS;

impl Node {
    pub fn id(self) -> u64 {
        let fields = match self {
            Self::Machine(index) => [index, 0, 0, 0, 0],
            Self::Process(Subject { task, generation, as_thread }, file, number) => {
                [number, file as u32, task.0, generation, as_thread.into()]
            }
        };
        GENERATED_ROOT + fields.into_iter().zip(WIDTHS).rev().fold(0, |id, (field, bits)| id << bits | u64::from(field))
    }

    pub fn from_id(id: u64) -> Result<Self> {
        let mut rest = id.wrapping_sub(GENERATED_ROOT);
        let [number, kind, task, generation, as_thread] = WIDTHS.map(|bits| {
            let field = rest as u32 & ((1 << bits) - 1);
            rest >>= bits;
            field
        });
        if task == 0 {
            return Ok(Self::Machine(number));
        }
        let file = FILES.get(kind as usize).ok_or(ENOENT)?.0;
        Ok(Self::Process(Subject { task: Pid(task), generation, as_thread: as_thread != 0 }, file, number))
    }
}
