//! The way into a program, and the way out of one that panics.

/// Makes `$main`, a `fn() -> u8`, the program's main function. It returns the exit status.
///
/// The crate must be `no_std` and `no_main` when `target_os` is `none`, and be linked at a fixed address: nothing
/// here applies relocations.
#[macro_export]
macro_rules! entry {
    ($main:path) => {
        #[cfg(target_os = "none")]
        #[unsafe(no_mangle)]
        extern "C" fn tessera_linux_main() -> ! {
            $crate::process::exit($main())
        }

        #[cfg(not(target_os = "none"))]
        fn main() {
            $crate::process::exit($main())
        }

        #[cfg(target_os = "none")]
        #[panic_handler]
        fn panic(information: &core::panic::PanicInfo<'_>) -> ! {
            use core::fmt::Write;
            // There is nowhere left to report a failure to report.
            let _ = writeln!($crate::file::StandardError, "{information}");
            $crate::process::exit(101)
        }
    };
}
