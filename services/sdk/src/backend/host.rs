//! A model of the core for tests on the host: threads, waiting, tokens and memory objects, with no grants.
#![allow(clippy::disallowed_methods, reason = "the host's allocator may panic")]

extern crate std;

use core::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::collections::HashMap;
use std::sync::{Condvar, LazyLock, Mutex};
use std::time::{Duration, Instant};
use tessera_abi::call::Call;
use tessera_abi::info::{Info, counter};
use tessera_abi::{Error, PAGE_SIZE, Reply, Result};
use zerocopy::TryFromBytes;

const PAGE: u64 = PAGE_SIZE as u64;

#[derive(Default)]
struct Model {
    last_handle: u64,
    /// The address, length and capacity of each.
    tokens: HashMap<u64, [u64; 3]>,
    objects: HashMap<u64, HashMap<u64, [u8; PAGE_SIZE]>>,
}

static MODEL: LazyLock<Mutex<Model>> = LazyLock::new(Mutex::default);
/// Every wake wakes every waiter, which the users of a word must tolerate anyway.
static WOKEN: Condvar = Condvar::new();

pub(crate) fn info() -> &'static Info {
    static INFO: LazyLock<Info> = LazyLock::new(|| {
        let (start, origin) = (Instant::now(), counter());
        std::thread::sleep(Duration::from_millis(2));
        Info::new(origin, ((start.elapsed().as_nanos() << 32) / u128::from(counter() - origin)) as u64)
    });
    &INFO
}

pub(crate) fn wake_later(_token: u64, _offset: usize) {
    let _model = MODEL.lock();
    WOKEN.notify_all();
}

/// # Safety
/// Memory that the arguments name must be valid for what the call does with it.
pub(crate) unsafe fn call(call: u64, a: u64, b: u64, c: u64, d: u64, e: u64) -> Reply {
    let call = Call::try_read_from_bytes(&[call as u8]).expect("the SDK makes only known calls");
    // SAFETY: the caller's promise.
    unsafe { serve(call, [a, b, c, d, e]) }.into()
}

unsafe fn serve(call: Call, [a, b, c, d, e]: [u64; 5]) -> Result<u64> {
    let mut model = MODEL.lock().expect("the model does not panic");
    model.last_handle += 1;
    let handle = model.last_handle;
    match call {
        Call::Wait => {
            // SAFETY: the caller passes the address of a live word.
            if unsafe { &*(a as *const AtomicU32) }.load(SeqCst) != b as u32 {
                return Err(Error::CHANGED);
            }
            let left = c.checked_sub(info().monotonic()).ok_or(Error::TIMED_OUT)?;
            drop(WOKEN.wait_timeout(model, Duration::from_nanos(left)));
        }
        Call::Wake | Call::TokenWake => WOKEN.notify_all(),
        // SAFETY: the argument comes from `thread::spawn`, and is used once.
        Call::ThreadSpawn => drop(std::thread::spawn(move || unsafe { crate::link::run_thread(a) })),
        Call::CapabilityShare => return Ok(a),
        Call::CapabilityDelete => drop(model.objects.remove(&a)),
        Call::TokenCreate => {
            let memory = std::vec![0u128; a.next_multiple_of(PAGE) as usize / 16].leak();
            model.tokens.insert(handle, [memory.as_mut_ptr() as u64, 0, a.next_multiple_of(PAGE)]);
            return Ok(handle);
        }
        Call::TokenMap => return model.tokens.get(&a).map(|token| token[0]).ok_or(Error::BAD_HANDLE),
        Call::TokenGrow => {
            let [_, length, capacity] = model.tokens.get_mut(&a).ok_or(Error::BAD_HANDLE)?;
            *length = Some(b.next_multiple_of(PAGE).max(*length)).filter(|it| it <= capacity).ok_or(Error::INVALID)?;
            return Ok(*length);
        }
        Call::ObjectCreate => {
            model.objects.insert(handle, HashMap::new());
            return Ok(handle);
        }
        Call::ObjectFind => {
            let pages = model.objects.get(&a).ok_or(Error::BAD_HANDLE)?;
            let absent = || (b..).find(|index| !pages.contains_key(index));
            let found = if c == 0 { absent() } else { pages.keys().copied().filter(|&index| index >= b).min() };
            return Ok(found.unwrap_or(u64::MAX));
        }
        // Nothing is ever mapped here.
        Call::ObjectStoreTime => {}
        Call::ObjectDiscard => {
            let pages = model.objects.get_mut(&a).ok_or(Error::BAD_HANDLE)?;
            pages.retain(|&index, _| !(b..b + c).contains(&(index * PAGE)));
        }
        Call::ObjectResize | Call::ObjectResident | Call::ObjectRead | Call::ObjectWrite => {
            let pages = model.objects.get_mut(&a).ok_or(Error::BAD_HANDLE)?;
            if call == Call::ObjectResize {
                pages.retain(|&index, _| index * PAGE < b);
                pages.entry(b / PAGE).and_modify(|page| page[(b % PAGE) as usize..].fill(0));
            }
            for (offset, address) in (b..b + e).zip(d..) {
                let (index, within, byte) = (offset / PAGE, (offset % PAGE) as usize, address as *mut u8);
                // SAFETY: on the host a lease is the caller's own memory, and its position is the address.
                unsafe {
                    match call {
                        Call::ObjectRead => *byte = pages.get(&index).map_or(0, |page| page[within]),
                        _ => pages.entry(index).or_insert([0; PAGE_SIZE])[within] = *byte,
                    }
                }
            }
            return Ok(pages.len() as u64);
        }
        _ => return Err(Error::DENIED),
    }
    Ok(0)
}
