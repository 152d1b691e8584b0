//! One set of semaphores, with those who wait on it and what is to be undone.

use crate::now;
use crate::parking::Parking;
use crate::registry::IPC_NOWAIT;
use alloc::vec::Vec;
use tessera_api::errno::{EAGAIN, EIDRM, ERANGE};
use tessera_api::{IpcCaller, PARKED, Pid, SemaphoreOperation as Operation};
use tessera_sdk::Result;
use tessera_sdk::fallible::{HashMap, TryGrow, TryPut, try_to_vec};

#[derive(Clone, Copy, Default)]
pub struct Semaphore {
    /// Never negative.
    pub value: i16,
    /// The last process to have used it.
    pub process: Pid,
}

struct Waiter {
    who: IpcCaller,
    undo: u64,
    operations: Vec<Operation>,
    /// The one that could not be done.
    obstacle: Operation,
}

#[derive(Default)]
pub struct Set {
    pub semaphores: Vec<Semaphore>,
    /// The date of the latest operation.
    pub operated: u64,
    /// For each list of adjustments, one for each semaphore.
    adjustments: HashMap<u64, Vec<i16>>,
    /// Oldest first.
    waiters: Vec<Waiter>,
}

pub fn alters(operations: &[Operation]) -> bool {
    operations.iter().any(|operation| operation.change != 0)
}

impl Set {
    pub fn new(count: usize) -> Result<Self> {
        let mut set = Self::default();
        set.semaphores.try_resize_with(count, Semaphore::default).map(|()| set)
    }

    /// Does operations on semaphores that exist, or parks the caller.
    #[inline]
    pub fn operate(&mut self, parking: &Parking, who: IpcCaller, undo: u64, operations: &[Operation]) -> Result<()> {
        if operations.iter().any(Operation::is_undone) && !self.adjustments.contains_key(&undo) {
            let mut adjustments = Vec::new();
            adjustments.try_resize_with(self.semaphores.len(), || 0)?;
            self.adjustments.try_put(undo, adjustments)?;
        }
        let Some(obstacle) = self.attempt(who.process, undo, operations)? else {
            self.serve(parking);
            return Ok(());
        };
        parking.park(who.thread)?;
        self.waiters.try_push(Waiter { who, undo, operations: try_to_vec(operations)?, obstacle })?;
        Err(PARKED)
    }

    /// Does all of the operations or none. Returns the one that must wait, if any.
    fn attempt(&mut self, process: Pid, undo: u64, operations: &[Operation]) -> Result<Option<Operation>> {
        let mut adjustments = if self.adjustments.is_empty() { None } else { self.adjustments.get_mut(&undo) };
        for (done, operation) in operations.iter().enumerate() {
            let (number, change) = (usize::from(operation.number), operation.change);
            let value = &mut self.semaphores[number].value;
            let adjustment = adjustments.as_mut().filter(|_| operation.is_undone()).map(|all| &mut all[number]);
            let new_adjustment = adjustment.as_ref().map_or(Some(0), |adjustment| adjustment.checked_sub(change));
            let outcome = match (value.checked_add(change), new_adjustment) {
                (Some(new), _) if new < 0 || change == 0 && new != 0 => {
                    if u32::from(operation.flags) & IPC_NOWAIT == 0 { Ok(Some(*operation)) } else { Err(EAGAIN) }
                }
                (Some(new), Some(new_adjustment)) => {
                    *value = new;
                    adjustment.into_iter().for_each(|adjustment| *adjustment = new_adjustment);
                    continue;
                }
                _ => Err(ERANGE),
            };
            for operation in operations[..done].iter().rev() {
                self.semaphores[usize::from(operation.number)].value -= operation.change;
                if let Some(all) = adjustments.as_mut().filter(|_| operation.is_undone()) {
                    all[usize::from(operation.number)] += operation.change;
                }
            }
            return outcome;
        }
        operations.iter().for_each(|operation| self.semaphores[usize::from(operation.number)].process = process);
        self.operated = now();
        Ok(None)
    }

    /// Settles the waiters that can go on. After each change those who only wait for zero come first, to see it.
    #[inline]
    fn serve(&mut self, parking: &Parking) {
        let mut has_changed = true;
        while has_changed && !self.waiters.is_empty() {
            let mut waiters = core::mem::take(&mut self.waiters);
            has_changed = false;
            for altering in [false, true] {
                waiters.retain_mut(|waiter| {
                    if has_changed || alters(&waiter.operations) != altering {
                        return true;
                    }
                    let outcome = self.attempt(waiter.who.process, waiter.undo, &waiter.operations);
                    if let Ok(Some(obstacle)) = outcome {
                        waiter.obstacle = obstacle;
                        return true;
                    }
                    has_changed = altering && outcome.is_ok();
                    parking.settle(waiter.who.thread, outcome.map(drop));
                    false
                });
            }
            self.waiters = waiters;
        }
    }

    /// Sets semaphores from `first` on, and drops what was to be undone of them.
    pub fn set(&mut self, parking: &Parking, process: Pid, first: usize, values: &[i16]) {
        let numbers = first..first + values.len();
        numbers.clone().zip(values).for_each(|(number, &value)| self.semaphores[number] = Semaphore { value, process });
        self.adjustments.values_mut().for_each(|adjustments| adjustments[numbers.clone()].fill(0));
        self.serve(parking);
    }

    /// Applies a list of adjustments as far as the semaphores' range allows, and forgets it.
    pub fn undo(&mut self, parking: &Parking, list: u64, process: Pid) {
        let Some(adjustments) = self.adjustments.remove(&list) else { return };
        for (semaphore, adjustment) in self.semaphores.iter_mut().zip(adjustments).filter(|pair| pair.1 != 0) {
            *semaphore = Semaphore { value: semaphore.value.saturating_add(adjustment).max(0), process };
        }
        self.operated = now();
        self.serve(parking);
    }

    /// How many wait for a semaphore to be zero, or else to grow.
    pub fn waiting(&self, number: usize, for_zero: bool) -> u32 {
        let obstacles = self.waiters.iter().map(|waiter| (waiter.obstacle.number.into(), waiter.obstacle.change == 0));
        obstacles.filter(|&obstacle| obstacle == (number, for_zero)).count() as u32
    }

    pub fn withdraw(&mut self, thread: Pid) {
        self.waiters.retain(|waiter| waiter.who.thread != thread);
    }

    pub fn destroy(self, parking: &Parking) {
        self.waiters.iter().for_each(|waiter| parking.settle(waiter.who.thread, Err(EIDRM)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNDO: u16 = 0x1000;

    fn operate<const N: usize>(
        set: &mut Set,
        parking: &Parking,
        thread: u32,
        list: [(u16, i16, u16); N],
    ) -> Result<()> {
        let who = IpcCaller { process: Pid(thread), thread: Pid(thread), ..IpcCaller::default() };
        set.operate(
            parking,
            who,
            thread.into(),
            &list.map(|(number, change, flags)| Operation { number, change, flags }),
        )
    }

    #[test]
    fn a_waiter_for_zero_sees_a_zero_that_does_not_last() {
        let (mut set, parking) = (Set::new(2).unwrap(), Parking::new().unwrap());
        set.set(&parking, Pid(1), 0, &[1]);
        assert_eq!(operate(&mut set, &parking, 2, [(0, 0, 0), (0, 1, 0)]), Err(PARKED));
        assert_eq!(operate(&mut set, &parking, 3, [(0, 0, 0)]), Err(PARKED));
        assert_eq!(operate(&mut set, &parking, 4, [(1, -1, 0)]), Err(PARKED));
        assert_eq!([set.waiting(0, true), set.waiting(1, false), set.waiting(1, true)], [2, 1, 0]);
        assert_eq!(operate(&mut set, &parking, 1, [(0, -1, 0)]), Ok(()));
        assert_eq!([2, 3, 4].map(|thread| parking.outcome(thread)), [Some(Ok(())), Some(Ok(())), None]);
        assert_eq!(set.semaphores[0].value, 1);
        set.destroy(&parking);
        assert_eq!(parking.outcome(4), Some(Err(EIDRM)));
    }

    #[test]
    fn operations_that_fail_leave_no_value_and_no_adjustment() {
        let (mut set, parking) = (Set::new(2).unwrap(), Parking::new().unwrap());
        assert_eq!(operate(&mut set, &parking, 1, [(0, 5, UNDO), (1, 3, 0)]), Ok(()));
        assert_eq!(operate(&mut set, &parking, 1, [(0, -2, UNDO), (1, i16::MAX, 0)]), Err(ERANGE));
        assert_eq!(operate(&mut set, &parking, 1, [(1, 1, UNDO), (0, i16::MIN, IPC_NOWAIT as u16)]), Err(EAGAIN));
        set.undo(&parking, 1, Pid(1));
        assert_eq!([set.semaphores[0].value, set.semaphores[1].value], [0, 3]);
    }
}
