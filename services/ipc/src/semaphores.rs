//! System V semaphores: the calls, and their limits.

use crate::now;
use crate::parking::Parking;
use crate::people::{Person, READ, WRITE};
use crate::registry::{IPC_INFO, IPC_RMID, IPC_SET, IPC_STAT, Permissions, Registry, answer, read};
use crate::semaphore_set::{Set, alters};
use alloc::vec::Vec;
use tessera_api::errno::{E2BIG, EFBIG, EINVAL, ENOSPC, ERANGE};
use tessera_api::{IpcCaller, IpcControl, Pid, SemaphoreOperation as Operation};
use tessera_sdk::fallible::{Text, TryGrow};
use tessera_sdk::{Lease, LeaseMut, Result, plain};
use zerocopy::{FromBytes, IntoBytes};

const GETPID: u32 = 11;
const GETVAL: u32 = 12;
const GETALL: u32 = 13;
const GETNCNT: u32 = 14;
const GETZCNT: u32 = 15;
const SETVAL: u32 = 16;
const SETALL: u32 = 17;
const SEM_STAT: u32 = 18;
const SEM_INFO: u32 = 19;
const SEM_STAT_ANY: u32 = 20;

/// Linux's first values for the semaphores in a set, those in all sets, the operations in a call, and the sets.
const LIMITS: [u32; 4] = [32000, 32000 * 32000, 500, 32000];
/// What Linux reports as the size of a record of adjustments.
const UNDO_SIZE: u32 = 20;
/// Operations that fit on the stack.
const FEW: usize = 8;

/// x86-64 leaves a word unused after each date.
const DATE_WORDS: usize = if cfg!(target_arch = "x86_64") { 2 } else { 1 };

/// `struct semid64_ds`.
#[plain]
struct Status {
    permissions: Permissions,
    operated: [u64; DATE_WORDS],
    changed: [u64; DATE_WORDS],
    count: u64,
    unused: [u64; 2],
}

pub struct Semaphores {
    pub sets: Registry<Set>,
    /// How many semaphores all sets have.
    used: u32,
    pub most_in_set: u32,
    pub most_in_all: u32,
    pub most_operations: u32,
}

impl Semaphores {
    pub fn new() -> Result<Self> {
        let [most_in_set, most_in_all, most_operations, most_sets] = LIMITS;
        Ok(Self { sets: Registry::new(most_sets)?, used: 0, most_in_set, most_in_all, most_operations })
    }

    pub fn get(&mut self, who: &Person, key: u32, count: i32, flags: u32) -> Result<u32> {
        let count = u32::try_from(count).ok().filter(|&count| count <= self.most_in_set).ok_or(EINVAL)?;
        match self.sets.find(who, key, flags, |set| count as usize <= set.semaphores.len())? {
            Some(id) => Ok(id),
            None if count == 0 => Err(EINVAL),
            None if self.used + count > self.most_in_all => Err(ENOSPC),
            None => self.sets.create(who, key, flags, Set::new(count as usize)?).inspect(|_| self.used += count),
        }
    }

    #[inline]
    pub fn operate(
        &mut self,
        parking: &Parking,
        caller: IpcCaller,
        who: &Person,
        id: i32,
        undo: u64,
        bytes: &[u8],
    ) -> Result<()> {
        let count = bytes.len() / size_of::<Operation>();
        if count > self.most_operations as usize {
            return Err(E2BIG);
        }
        // The bytes need not be aligned.
        let (mut few, mut many) = ([Operation::default(); FEW], Vec::new());
        let operations = match few.get_mut(..count) {
            Some(few) => few,
            None => many.try_resize_with(count, Operation::default).map(|()| &mut many[..])?,
        };
        for (operation, bytes) in operations.iter_mut().zip(bytes.chunks_exact(size_of::<Operation>())) {
            *operation = Operation::read_from_bytes(bytes).map_err(|_| EINVAL)?;
        }
        let entry = self.sets.get(id)?;
        if operations.iter().any(|operation| usize::from(operation.number) >= entry.object.semaphores.len()) {
            return Err(EFBIG);
        }
        entry.check(who, if alters(operations) { WRITE } else { READ })?;
        entry.object.operate(parking, caller, undo, operations)
    }

    pub fn withdraw(&mut self, id: i32, thread: Pid) {
        if let Ok(entry) = self.sets.get(id) {
            entry.object.withdraw(thread);
        }
    }

    pub fn undo(&mut self, parking: &Parking, list: u64, process: Pid) {
        self.sets.objects_mut().for_each(|set| set.undo(parking, list, process));
    }

    pub fn control(
        &mut self,
        parking: &Parking,
        process: Pid,
        who: &Person,
        IpcControl { id, command, number, value, .. }: IpcControl,
        from: Lease<'_>,
        into: LeaseMut<'_>,
    ) -> Result<u32> {
        let number_in = |set: &Set| usize::try_from(number).ok().filter(|&at| at < set.semaphores.len()).ok_or(EINVAL);
        match command {
            IPC_INFO | SEM_INFO => answer(into, &self.information(command == SEM_INFO), self.sets.highest_index()),
            IPC_STAT | SEM_STAT | SEM_STAT_ANY => {
                let (entry, value) = self.sets.inspect(who, id, command, SEM_STAT_ANY)?;
                let count = entry.object.semaphores.len() as u64;
                let mut status = Status { permissions: entry.permissions, count, ..Status::default() };
                (status.operated[0], status.changed[0]) = (entry.object.operated, entry.changed);
                answer(into, &status, value)
            }
            IPC_SET => {
                let status: Status = read(from)?;
                self.sets.own(who, id)?.set_permissions(status.permissions).map(|()| 0)
            }
            IPC_RMID => {
                self.sets.own(who, id)?;
                let set = self.sets.remove(id)?;
                self.used -= set.semaphores.len() as u32;
                set.destroy(parking);
                Ok(0)
            }
            GETPID | GETVAL | GETNCNT | GETZCNT => {
                let set = &self.sets.open(who, id, READ)?.object;
                number_in(set).map(|number| match command {
                    GETPID => set.semaphores[number].process.0,
                    GETVAL => set.semaphores[number].value as u32,
                    _ => set.waiting(number, command == GETZCNT),
                })
            }
            GETALL => {
                let (set, mut values) = (&self.sets.open(who, id, READ)?.object, Vec::new());
                set.semaphores.iter().try_for_each(|semaphore| values.try_push(semaphore.value))?;
                answer(into, &values[..], 0)
            }
            SETVAL => {
                let value = i16::try_from(value).ok().filter(|&value| value >= 0).ok_or(ERANGE)?;
                let entry = self.sets.get(id)?;
                let number = number_in(&entry.object)?;
                entry.check(who, WRITE)?;
                entry.changed = now();
                entry.object.set(parking, process, number, &[value]);
                Ok(0)
            }
            SETALL => {
                let (entry, mut values) = (self.sets.open(who, id, WRITE)?, Vec::<i16>::new());
                values.try_resize_with(entry.object.semaphores.len(), || 0)?;
                from.read(0, values.as_mut_bytes())?;
                if values.iter().any(|&value| value < 0) {
                    return Err(ERANGE);
                }
                entry.changed = now();
                entry.object.set(parking, process, 0, &values);
                Ok(0)
            }
            _ => Err(EINVAL),
        }
    }

    /// `struct seminfo`, in which two fields say what is `in_use` if that is asked.
    fn information(&self, in_use: bool) -> [u32; 10] {
        let ([_, first_in_all, first_operations, _], highest) = (LIMITS, i16::MAX as u32);
        let (sets, semaphores) = if in_use { (self.sets.count, self.used) } else { (UNDO_SIZE, highest) };
        let Self { most_in_set, most_in_all, most_operations, .. } = *self;
        let limit = self.sets.limit;
        [
            first_in_all,
            limit,
            most_in_all,
            first_in_all,
            most_in_set,
            most_operations,
            first_operations,
            sets,
            highest,
            semaphores,
        ]
    }

    /// `/proc/sysvipc/sem`.
    pub fn list(&self, text: &mut Text) -> Result<()> {
        writeln!(text, "       key      semid perms      nsems   uid   gid  cuid  cgid      otime      ctime")?;
        self.sets.entries().try_for_each(|entry| {
            let (count, operated) = (entry.object.semaphores.len(), entry.object.operated);
            writeln!(text, "{entry} {count:10} {} {operated:10} {:10}", entry.permissions, entry.changed)
        })
    }
}
