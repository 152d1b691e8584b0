//! The calls that services make to the core. Every argument is checked here, or by what it is passed to.

use crate::capability::Object;
use crate::domain::{self, Domain, Stack};
use crate::lease::Place;
use crate::memory::{self, AddressSpace, Direction, MemoryObject, page_range, pager};
use crate::wait::{self, Key};
use crate::{boot, clock, cpu, device, report, rpc, sampler, scheduler, thread};
use tessera_abi::boot::Grants;
use tessera_abi::call::{CALLER, Call, Fact, LOCK_CONTENDED, Resource, Rights, Statistics, WaitFlags};
use tessera_abi::paging::Access;
use tessera_abi::rpc::{Loan, Selector};
use tessera_abi::{Error, Reply, Result};
use tessera_hal::platform;
use tessera_hal::trap::Position;
use zerocopy::{IntoBytes, TryFromBytes};

/// How often a real-time thread that waits for a lock looks again for a holder to lend its priority to.
const LENDING_INTERVAL: u64 = 1_000_000;

/// Finds the domain that a call through a gate is from, and readies the way back into it afterwards.
#[inline(always)]
fn through_gate(serve: impl FnOnce(&'static Domain) -> Reply) -> Reply {
    // SAFETY: a thread is in a domain only during a call.
    let stack = || unsafe { thread::current().serving.get().unwrap_unchecked() };
    if stack().has_wake() {
        stack().deliver_wake();
    }
    let domain = stack().domain;
    let reply = if domain.is_dead() { Err(Error::DEAD).into() } else { serve(domain) };
    domain.gate.prepare(&cpu::current().hardware);
    reply
}

/// A domain's call to another. Interrupts are masked before and after.
#[inline(always)]
pub fn rpc_from_domain(selector: u64, a: u64, b: u64, c: u64, d: u64, parcel: u64) -> Reply {
    through_gate(|domain| rpc::call_from_domain(domain, Selector(selector), [a, b, c, d], parcel as usize))
}

/// A domain's call to the core. Interrupts are masked before and after.
#[inline(always)]
pub fn from_domain(call: u64, a: u64, b: u64, c: u64, d: u64, e: u64) -> Reply {
    through_gate(|domain| {
        cpu::current().counters.core_calls.add(1);
        tessera_hal::cpu::enable_interrupts();
        let reply = serve(domain, call, [a, b, c, d, e]);
        tessera_hal::cpu::disable_interrupts();
        reply
    })
}

fn decode<T: TryFromBytes>(word: u64) -> Result<T> {
    u8::try_from(word).ok().and_then(|byte| T::try_read_from_bytes(&[byte]).ok()).ok_or(Error::INVALID)
}

/// Each call is a function of its own, so that a short one does not pay for the registers and stack of a long one.
macro_rules! calls {
    (|$domain:ident| $($call:ident($($argument:ident),*) => $body:expr,)*) => {
        #[inline(always)]
        pub(crate) fn serve($domain: &'static Domain, call: u64, words: [u64; 5]) -> Reply {
            match decode(call) {
                $(Ok(Call::$call) => {
                    #[inline(never)]
                    #[allow(unused_variables, reason = "not every call needs its domain")]
                    fn handler($domain: &'static Domain, $($argument: u64),*) -> Result<u64> {
                        $body
                    }
                    let [$($argument,)* ..] = words;
                    handler($domain, $($argument),*)
                })*
                Ok(Call::Return | Call::Rpc) | Err(_) => Err(Error::INVALID),
            }
            .into()
        }
    };
}

/// The outcome of a call that has no value.
#[inline(always)]
fn done((): ()) -> u64 {
    0
}

calls! { |domain|
    Abort(frame) => abort(domain, frame as usize),
    Log(level, text, length) => log(domain, level, text as usize, length as usize),
    Wait(address, expected, deadline, flags) => {
        wait_on_word(domain, address as usize, expected as u32, deadline, WaitFlags::from_bits_retain(flags)).map(done)
    },
    Wake(address, count, flags) => {
        let woken = wait::wake(Key::at(domain.wait_owner(), address as usize), wait::ANY, count as usize);
        if WaitFlags::from_bits_retain(flags).contains(WaitFlags::LOCK) {
            scheduler::drop_inherited_priority();
        }
        Ok(woken as u64)
    },
    ThreadSpawn(argument) => domain.spawn(argument).map(done),
    HeapGrow(bytes) => domain.grow_heap(bytes as usize).map(|address| address as u64),

    LeaseRead(lease, position, buffer, length) => copy_lease(domain, [lease, position, length], buffer, Direction::Out),
    LeaseWrite(lease, position, buffer, length) => copy_lease(domain, [lease, position, length], buffer, Direction::In),

    CapabilityShare(handle, receiver, rights) => {
        let receiver = match receiver {
            CALLER => thread::current().serving.get().map(|stack| stack.caller()),
            endpoint => {
                let callee = u8::try_from(endpoint).ok().filter(|&endpoint| domain.may_call(endpoint)).and_then(domain::serving);
                // The call that carries it will wait for a restart, which would revoke it.
                callee.filter(|callee| callee.is_dead()).map_or(Ok(()), Domain::await_life)?;
                callee
            }
        };
        domain.capabilities.derive(handle, &receiver.ok_or(Error::DENIED)?.capabilities, Rights::from_bits_truncate(rights))
    },
    CapabilityDelete(handle) => domain.capabilities.delete(handle).map(done),

    TokenCreate(capacity) => domain.make_token(capacity as usize),
    TokenMap(handle) => {
        let (token, access) = match domain.capabilities.token(handle, Rights::READ | Rights::WRITE) {
            Ok(token) => (token, Access::READ | Access::WRITE),
            Err(_) => (domain.capabilities.token(handle, Rights::READ)?, Access::READ),
        };
        token.map(domain, access).map(|address| address as u64)
    },
    TokenGrow(handle, bytes) => {
        let token = domain.capabilities.token(handle, Rights::WRITE)?;
        token.grow(bytes as usize).map(|()| token.length() as u64)
    },
    TokenWake(handle, offset) => domain.capabilities.token(handle, Rights::WRITE).map(|token| token.wake(offset as usize)).map(done),

    ObjectCreate(size) => {
        domain.require(Grants::OBJECTS)?;
        domain.capabilities.create(Object::Memory(MemoryObject::new(size as usize)?), Rights::all())
    },
    ObjectResize(handle, size) => domain.capabilities.object(handle, Rights::WRITE)?.resize(size as usize).map(done),
    ObjectDiscard(handle, offset, length) => {
        domain.capabilities.object(handle, Rights::WRITE)?.discard(offset as usize, length as usize).map(done)
    },
    ObjectRead(handle, offset, lease, position, length) => {
        let into = place(domain, [lease, position, length], Direction::In)?;
        domain.capabilities.object(handle, Rights::READ)?.read(offset as usize, into).map(done)
    },
    ObjectWrite(handle, offset, lease, position, length) => {
        let from = place(domain, [lease, position, length], Direction::Out)?;
        domain.capabilities.object(handle, Rights::WRITE)?.write(offset as usize, from).map(done)
    },
    ObjectResident(handle) => Ok(domain.capabilities.object(handle, Rights::READ)?.resident() as u64),
    ObjectFind(handle, page, resident) => {
        let found = domain.capabilities.object(handle, Rights::READ)?.find(page as usize, resident != 0);
        Ok(found.map_or(u64::MAX, |page| page as u64))
    },
    ObjectStoreTime(handle) => Ok(domain.capabilities.object(handle, Rights::WRITE)?.take_store_time()),

    PagingAttach(spaces, ranges) => {
        domain.require(Grants::PAGING)?;
        let token = |handle| domain.capabilities.token(handle, Rights::READ);
        pager::attach(domain, token(spaces)?, token(ranges)?)?;
        domain.capabilities.create(Object::Token(boot::facts().paging), Rights::READ)
    },
    PCacheRefill(frames) => domain.require(Grants::PAGING).map(|()| memory::refill_pcache(frames as usize) as u64),
    SpaceCreate(slot) => {
        domain.require(Grants::PAGING)?;
        let space = AddressSpace::new(Some(slot.try_into().map_err(|_| Error::INVALID)?))?;
        domain.capabilities.create(Object::Space(space), Rights::all())
    },
    SpaceUnmap(handle, start, length) => {
        let space = domain.capabilities.space(handle, Rights::WRITE)?;
        page_range(start, length).map(|range| space.unmap(range)).map(done)
    },
    SpaceRestrict(handle, start, length, access) => {
        let space = domain.capabilities.space(handle, Rights::WRITE)?;
        page_range(start, length).map(|range| space.restrict(range, Access::from_bits_truncate(access as u32))).map(done)
    },
    SpaceShare(from, to, start, length) => {
        let space = |handle| domain.capabilities.space(handle, Rights::READ | Rights::WRITE);
        space(from)?.share(&*space(to)?, page_range(start, length)?).map(done)
    },
    SpaceMove(handle, from, to, length) => {
        domain.capabilities.space(handle, Rights::WRITE)?.relocate(page_range(from, length)?, page_range(to, length)?).map(done)
    },
    SpaceWrite(handle, address, buffer, length) => {
        let (space, length) = (domain.capabilities.space(handle, Rights::WRITE)?, length as usize);
        // SAFETY: the buffer is the domain's own.
        unsafe { space.write_for_pager(address as usize, domain.buffer(buffer as usize, length)?, length) }.map(done)
    },
    SpaceCensus(handle, start, length, buffer) => {
        let census = domain.capabilities.space(handle, Rights::READ)?.census(page_range(start, length)?);
        domain.write(buffer as usize, census.as_bytes()).map(done)
    },

    Query(fact, buffer, length) => query(domain, decode(fact)?, buffer as usize, length as usize),
    Acquire(resource) => acquire(domain, decode(resource)?),
    RegistersMap(handle) => device::map(domain.capabilities.registers(handle, Rights::WRITE)?, domain).map(|address| address as u64),
    PortRead(handle, offset) => device::read_port(domain.capabilities.registers(handle, Rights::READ)?, offset).map(u64::from),
    PortWrite(handle, offset, buffer, length) => {
        let (registers, mut bytes) = (domain.capabilities.registers(handle, Rights::WRITE)?, [0; 64]);
        for start in (0..length as usize).step_by(bytes.len()) {
            let part = &mut bytes[..(length as usize - start).min(64)];
            domain.read((buffer as usize).wrapping_add(start), part)?;
            device::write_port(registers, offset, part)?;
        }
        Ok(0)
    },
    InterruptWait(handle) => domain.capabilities.line(handle, Rights::READ)?.wait(domain).map(done),
    ClockSet(nanoseconds) => domain.require(Grants::CLOCK).map(|()| clock::set_wall(nanoseconds)).map(done),
    DomainWatch() => domain.require(Grants::SUPERVISE).and_then(|()| domain::next_death()),
    DomainEnd(index, quietly) => match (supervised(domain, index)?, quietly) {
        (target, 0) => target.end(log::Level::Error, format_args!("it was killed"), None).map(done),
        (target, _) => target.end(log::Level::Info, format_args!("it was stopped for a restart"), None).map(done),
    },
    DomainRestart(index, due) => supervised(domain, index)?.restart_at(due).map(done),
    DomainAwait(index) => supervised(domain, index)?.await_life().map(done),
    SamplingStart() => domain.require(Grants::SUPERVISE).and_then(|()| sampler::start()).map(done),
    SamplingStop() => domain.require(Grants::SUPERVISE).and_then(|()| sampler::stop()),
    SampleTake(buffer) => {
        domain.require(Grants::SUPERVISE)?;
        sampler::take()?.map_or(Ok(0), |sample| domain.write(buffer as usize, sample.as_bytes()).map(|()| 1))
    },
    PowerOff(restart) => {
        domain.require(Grants::POWER)?;
        platform::power_off(restart != 0);
        Err(Error::INVALID)
    },
}

fn abort(domain: &Domain, frame: usize) -> Result<u64> {
    assert!(!domain.is_kernel(), "a service in the kernel image aborted");
    domain.abort(Position { instruction: 0, frame });
    Err(Error::DEAD)
}

fn supervised(supervisor: &Domain, index: u64) -> Result<&'static Domain> {
    supervisor.require(Grants::SUPERVISE).and_then(|()| domain::at(index))
}

fn log(domain: &Domain, level: u64, text: usize, length: usize) -> Result<u64> {
    let mut line = [0; 256];
    let line = line.get_mut(..length).ok_or(Error::TOO_BIG)?;
    domain.read(text, line)?;
    let valid = line.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    report::log(level, domain.name, format_args!("{valid}"));
    Ok(0)
}

fn wait_on_word(domain: &'static Domain, address: usize, expected: u32, deadline: u64, flags: WaitFlags) -> Result<()> {
    let (thread, key) = (thread::current(), Key::at(domain.wait_owner(), address));
    let unchanged = || {
        let mut word = 0u32;
        domain.read(address, word.as_mut_bytes()).map(|()| word == expected && !domain.is_dead())
    };
    if !flags.contains(WaitFlags::LOCK) {
        let is_interruptible = flags.contains(WaitFlags::INTERRUPTIBLE);
        let should_sleep =
            || if is_interruptible && thread.is_orphan() { Err(Error::INTERRUPTED) } else { unchanged() };
        let sleep = || wait::wait(key, thread.domains(), should_sleep, deadline, is_interruptible);
        let outcome = if deadline == 0 { sleep() } else { Domain::with_sleeper(sleep) };
        if matches!(outcome, Ok(()) | Err(Error::TIMED_OUT)) {
            Stack::renew_budgets();
        }
        return outcome;
    }
    let holder = expected & !LOCK_CONTENDED;
    if !domain.is_kernel() && thread.has_stack(domain, holder) && unchanged() == Ok(true) {
        domain.crash(format_args!("it hung: a thread locked a mutex that it held already"), None);
    }
    // While a holder is queued it cannot unlock, so if the word is the same it is sure to give the priority back.
    let lent = scheduler::lend_priority(|thread| thread.has_stack(domain, holder) && unchanged() == Ok(true));
    let deadline = if lent { deadline.min(clock::now() + LENDING_INTERVAL) } else { deadline };
    wait::wait(key, thread.domains(), unchanged, deadline, false)
}

#[inline(always)]
fn place(domain: &'static Domain, [source, position, length]: [u64; 3], direction: Direction) -> Result<Place> {
    let writable = (direction == Direction::In).into();
    Place::check(
        thread::current(),
        domain,
        Loan { source: source as usize, position: position as usize, length: length as usize, writable },
    )
}

#[inline(always)]
fn copy_lease(domain: &'static Domain, words: [u64; 3], buffer: u64, direction: Direction) -> Result<u64> {
    let place = place(domain, words, direction)?;
    // SAFETY: the place was checked for this length and direction, and the buffer is the domain's own.
    unsafe { place.copy(0, domain.buffer(buffer as usize, place.length)?, place.length, direction) }.map(done)
}

fn query(domain: &Domain, fact: Fact, buffer: usize, length: usize) -> Result<u64> {
    let answer = |bytes: &[u8]| domain.write(buffer, &bytes[..length.min(bytes.len())]).map(|()| bytes.len() as u64);
    match fact {
        Fact::BootArguments => answer(&boot::facts().arguments),
        Fact::Domains => answer(&domain::describe()?),
        Fact::Services => answer(&domain::services()?),
        Fact::Statistics => {
            let mut totals =
                Statistics { archive_bytes: boot::facts().archive.lock().1 as u64, ..Statistics::default() };
            memory::add_statistics(&mut totals);
            cpu::add_counters(&mut totals);
            answer(totals.as_bytes())
        }
        Fact::Seed => domain.require(Grants::ENTROPY).and_then(|()| answer(&boot::facts().seed)),
        Fact::Console => answer(&[device::console().0.kind as u8]),
    }
}

fn acquire(domain: &Domain, resource: Resource) -> Result<u64> {
    let (console, line) = device::console();
    domain.require(if matches!(resource, Resource::Archive) { Grants::ARCHIVE } else { Grants::CONSOLE })?;
    let object = match resource {
        Resource::Archive => Object::Memory(boot::facts().archive.lock().0.take().ok_or(Error::DENIED)?),
        Resource::ConsoleRegisters => Object::Registers(console.registers),
        Resource::ConsoleInterrupt => Object::Line(line),
    };
    domain.capabilities.create(object, Rights::all())
}
