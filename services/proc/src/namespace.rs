//! A pid namespace: what each number stands for, and the lists that are threaded through processes.

use crate::process::{Process, Thread};
use alloc::{boxed::Box, vec::Vec};
use tessera_api::errno::{EAGAIN, EEXIST, ESRCH};
use tessera_api::{Handle, PID_LIMIT, Pid};
use tessera_sdk::Result;
use tessera_sdk::fallible::TryGrow;

/// No process, group or session.
pub const NONE: Pid = Pid(0);
/// The first process, which adopts orphans.
pub const INIT: Pid = Pid(1);
/// Where numbering resumes after the limit, as on Linux: lower numbers stay with what started at boot.
pub const FIRST_REUSED: u32 = 300;

/// What runs under a number.
#[derive(Default)]
pub enum Task {
    #[default]
    None,
    Process(Box<Process>),
    /// A further thread, which is at `index` in its process's `threads`.
    Thread {
        process: Pid,
        index: u32,
    },
}

/// A session's hold on a terminal.
#[derive(Clone, Copy, Default)]
pub struct Control {
    /// The device number, or zero.
    pub terminal: u32,
    pub foreground: Pid,
    /// Counts the terminals that the session has taken. Only those whom the leader forks afterwards have one.
    pub attachment: u32,
}

/// Everything that one number may name at once.
#[derive(Default)]
pub struct Number {
    pub task: Task,
    /// Counts the tasks that have had it.
    pub generation: u32,
    /// The watches on its task.
    pub watches: Vec<Handle>,
    /// The processes of the group with this number.
    members: List,
    /// One for each process of the session with this number, and for a terminal that has the group in front.
    pub holds: u32,
    pub control: Control,
}

impl Number {
    fn is_free(&self) -> bool {
        matches!(self.task, Task::None) && self.members.first == NONE && self.holds == 0
    }
}

/// A kind of list of processes.
#[derive(Clone, Copy)]
pub enum Chain {
    /// Of a process, oldest first.
    Children,
    /// Of a process: its children with an event, earliest first.
    News,
    /// Of a group.
    Members,
}

/// The ends of a list.
#[derive(Clone, Copy, Default)]
pub struct List {
    pub first: Pid,
    last: Pid,
}

/// A process's neighbours in a list.
#[derive(Clone, Copy, Default)]
pub struct Link {
    previous: Pid,
    next: Pid,
}

/// The numbers, which are handed out in rising order so that one is not soon reused.
pub struct Namespace {
    numbers: Vec<Number>,
    /// New numbers are below this.
    pub limit: u32,
    /// The number handed out last.
    pub last: Pid,
    /// How many processes and further threads there are.
    pub population: u32,
    /// How many there have been.
    pub created: u64,
}

impl Namespace {
    pub fn new() -> Self {
        Self { numbers: Vec::new(), limit: PID_LIMIT, last: NONE, population: 0, created: 0 }
    }

    /// The chosen number, or with none the next free one. It stays free until [`occupy`](Self::occupy).
    #[inline]
    pub fn allot(&mut self, chosen: Pid) -> Result<Pid> {
        let is_free = |pid: &u32| self.numbers.get(*pid as usize).is_none_or(Number::is_free);
        let pid = if chosen == NONE {
            self.last =
                Pid((self.last.0 + 1..self.limit).chain(FIRST_REUSED..self.limit).find(is_free).ok_or(EAGAIN)?);
            self.last
        } else if is_free(&chosen.0) {
            chosen
        } else {
            return Err(EEXIST);
        };
        while self.numbers.len() <= pid.0 as usize {
            self.numbers.try_push(Number::default())?;
        }
        Ok(pid)
    }

    /// Gives a free number to a task.
    #[inline]
    pub fn occupy(&mut self, pid: Pid, task: Task) -> Result<()> {
        let number = self.number_mut(pid)?;
        (number.task, number.generation) = (task, number.generation.wrapping_add(1));
        self.population += 1;
        self.created += 1;
        Ok(())
    }

    /// Drops the task of a number. A process must be in no list.
    #[inline]
    pub fn vacate(&mut self, pid: Pid) -> Result<()> {
        self.number_mut(pid)?.task = Task::None;
        self.population -= 1;
        Ok(())
    }

    #[inline]
    pub fn number(&self, pid: Pid) -> Result<&Number> {
        self.numbers.get(pid.0 as usize).ok_or(ESRCH)
    }

    #[inline]
    pub fn number_mut(&mut self, pid: Pid) -> Result<&mut Number> {
        self.numbers.get_mut(pid.0 as usize).ok_or(ESRCH)
    }

    #[inline]
    pub fn process(&self, pid: Pid) -> Result<&Process> {
        match &self.number(pid)?.task {
            Task::Process(process) => Ok(process),
            _ => Err(ESRCH),
        }
    }

    #[inline]
    pub fn process_mut(&mut self, pid: Pid) -> Result<&mut Process> {
        match &mut self.number_mut(pid)?.task {
            Task::Process(process) => Ok(process),
            _ => Err(ESRCH),
        }
    }

    /// The process with this number, or the one that the thread with this number is part of.
    #[inline]
    pub fn owner(&self, task: Pid) -> Result<Pid> {
        match self.number(task)?.task {
            Task::None => Err(ESRCH),
            Task::Process(_) => Ok(task),
            Task::Thread { process, .. } => Ok(process),
        }
    }

    #[inline]
    pub fn thread(&self, tid: Pid) -> Result<&Thread> {
        match self.number(tid)?.task {
            Task::Thread { process, index } => self.process(process)?.threads.get(index as usize).ok_or(ESRCH),
            _ => self.process(tid).map(|process| &process.first),
        }
    }

    #[inline]
    pub fn thread_mut(&mut self, tid: Pid) -> Result<&mut Thread> {
        match self.number(tid)?.task {
            Task::Thread { process, index } => self.process_mut(process)?.threads.get_mut(index as usize).ok_or(ESRCH),
            _ => self.process_mut(tid).map(|process| &mut process.first),
        }
    }

    /// The processes numbered `from` or higher, in order.
    pub fn processes(&self, from: u32) -> impl Iterator<Item = (Pid, &Process)> {
        (from..self.numbers.len() as u32).map(Pid).filter_map(|pid| Some((pid, self.process(pid).ok()?)))
    }

    /// The processes in the list of a process or group.
    #[inline]
    pub fn walk(&self, chain: Chain, owner: Pid) -> impl Iterator<Item = (Pid, &Process)> {
        let list = match chain {
            Chain::Children => self.process(owner).map(|process| process.children),
            Chain::News => self.process(owner).map(|process| process.news),
            Chain::Members => self.number(owner).map(|number| number.members),
        };
        let mut next = list.map_or(NONE, |list| list.first);
        core::iter::from_fn(move || {
            let process = self.process(next).ok()?;
            Some((core::mem::replace(&mut next, process.links[chain as usize].next), process))
        })
    }

    /// The process after this one in a list that it is in, or none.
    pub fn next(&self, chain: Chain, pid: Pid) -> Result<Pid> {
        Ok(self.process(pid)?.links[chain as usize].next)
    }

    #[inline(always)]
    fn list(&mut self, chain: Chain, owner: Pid) -> Result<&mut List> {
        Ok(match chain {
            Chain::Children => &mut self.process_mut(owner)?.children,
            Chain::News => &mut self.process_mut(owner)?.news,
            Chain::Members => &mut self.number_mut(owner)?.members,
        })
    }

    #[inline(always)]
    fn link(&mut self, chain: Chain, pid: Pid) -> Result<&mut Link> {
        Ok(&mut self.process_mut(pid)?.links[chain as usize])
    }

    /// Puts a process at the end of a list. It must be in none of that kind.
    #[inline(always)]
    pub fn append(&mut self, chain: Chain, owner: Pid, pid: Pid) -> Result<()> {
        let list = self.list(chain, owner)?;
        let previous = core::mem::replace(&mut list.last, pid);
        match previous {
            NONE => list.first = pid,
            _ => self.link(chain, previous)?.next = pid,
        }
        *self.link(chain, pid)? = Link { previous, next: NONE };
        Ok(())
    }

    /// Takes a process out of a list that it is in.
    #[inline(always)]
    pub fn unlink(&mut self, chain: Chain, owner: Pid, pid: Pid) -> Result<()> {
        let Link { previous, next } = *self.link(chain, pid)?;
        match previous {
            NONE => self.list(chain, owner)?.first = next,
            _ => self.link(chain, previous)?.next = next,
        }
        match next {
            NONE => self.list(chain, owner)?.last = previous,
            _ => self.link(chain, next)?.previous = previous,
        }
        Ok(())
    }
}
