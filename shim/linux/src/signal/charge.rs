//! Counting each user's queued signals, for `RLIMIT_SIGPENDING`.

use tessera_api::errno::EAGAIN;
use tessera_core::sync::SpinLock;
use tessera_sdk::Result;
use tessera_sdk::fallible::HashMap;

/// The most that one user may have, whatever the limit.
const MOST: u64 = 1 << 17;

/// How many real-time signals and POSIX timers each user has. Nothing is taken under its lock.
#[derive(Default)]
pub struct Accounts(SpinLock<HashMap<u32, u64>>);

/// Room for one queued signal, which is given back when dropped.
pub struct Charge {
    accounts: &'static Accounts,
    user: u32,
}

impl Accounts {
    /// Takes room for one more, or fails with `EAGAIN`.
    pub fn charge(&'static self, user: u32, limit: u64) -> Result<Charge> {
        let mut counts = self.0.lock();
        if counts.get(&user).copied().unwrap_or(0) >= limit.min(MOST) || counts.try_reserve(1).is_err() {
            return Err(EAGAIN);
        }
        *counts.entry(user).or_default() += 1;
        Ok(Charge { accounts: self, user })
    }

    /// How many a user has.
    pub fn count(&self, user: u32) -> u64 {
        self.0.lock().get(&user).copied().unwrap_or(0)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let mut counts = self.accounts.0.lock();
        match counts.get_mut(&self.user) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(counts.remove(&self.user)),
        }
    }
}
