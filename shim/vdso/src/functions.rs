//! The exported functions. Each takes the pointers of the system call that it stands for, valid as that call needs.

use crate::{Clock, arch};
use linux_raw_sys::general as linux;
use tessera_abi::info::Info;

/// Gives a function its names in the dynamic symbol table. `no_mangle` would not outlast link-time optimisation.
macro_rules! export {
    ($($function:path => $($name:literal)+;)*) => {
        $($(core::arch::global_asm!(
            concat!(".global ", $name),
            concat!(".set ", $name, ", {}"),
            sym $function,
        );)+)*
    };
}
pub(crate) use export;

#[inline(always)]
pub(crate) fn info() -> &'static Info {
    // SAFETY: the shim maps the page directly below the image for as long as it maps the image.
    unsafe { &*core::ptr::with_exposed_provenance(arch::image_start() - size_of::<Info>()) }
}

pub(crate) unsafe extern "C" fn clock_gettime(id: i32, time: *mut linux::timespec) -> i32 {
    let Some(clock) = Clock::from_id(id) else {
        // SAFETY: the call writes only `time`.
        return unsafe { arch::system_call(linux::__NR_clock_gettime, [id as usize, time as usize, 0]) } as i32;
    };
    let (tv_sec, nanoseconds) = clock.read(info());
    // SAFETY: the caller's promise.
    unsafe { time.write(linux::timespec { tv_sec, tv_nsec: nanoseconds.into() }) };
    0
}

pub(crate) unsafe extern "C" fn clock_getres(id: i32, resolution: *mut linux::timespec) -> i32 {
    if Clock::from_id(id).is_none() {
        // SAFETY: the call writes only `resolution`.
        return unsafe { arch::system_call(linux::__NR_clock_getres, [id as usize, resolution as usize, 0]) } as i32;
    }
    if !resolution.is_null() {
        // SAFETY: the caller's promise.
        unsafe { resolution.write(linux::timespec { tv_sec: 0, tv_nsec: 1 }) };
    }
    0
}

pub(crate) unsafe extern "C" fn gettimeofday(time: *mut linux::timeval, zone: *mut linux::timezone) -> i32 {
    if time.is_null() || !zone.is_null() {
        // SAFETY: the call writes only `time` and `zone`.
        return unsafe { arch::system_call(linux::__NR_gettimeofday, [time as usize, zone as usize, 0]) } as i32;
    }
    let (tv_sec, nanoseconds) = Clock::Wall.read(info());
    // SAFETY: the caller's promise.
    unsafe { time.write(linux::timeval { tv_sec, tv_usec: (nanoseconds / 1000).into() }) };
    0
}

/// The generator stays in the kernel, so the state that a caller keeps for it is not used.
pub(crate) unsafe extern "C" fn getrandom(
    buffer: usize,
    length: usize,
    flags: u32,
    state: *mut [u32; 16],
    size: usize,
) -> isize {
    const STATE_SIZE: u32 = 16;
    if size != usize::MAX || buffer != 0 || length != 0 || flags != 0 {
        // SAFETY: the call writes only the buffer.
        return unsafe { arch::system_call(linux::__NR_getrandom, [buffer, length, flags as usize]) };
    }
    let mut answer = [0; 16];
    (answer[0], answer[1]) = (STATE_SIZE, linux::PROT_READ | linux::PROT_WRITE);
    answer[2] = linux::MAP_PRIVATE | linux::MAP_ANONYMOUS;
    // SAFETY: with these arguments the caller asks how to allocate a state, and passes a place for the answer.
    unsafe { state.write(answer) };
    0
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    arch::trap()
}
