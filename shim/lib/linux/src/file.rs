//! Descriptors, and the calls on files and file systems.

use core::ffi::CStr;
use core::fmt;
use core::marker::PhantomData;

use linux_raw_sys::general::*;

use crate::call::{Errno, Result, call};
use crate::memory;
use crate::signal::SignalSet;

/// An open descriptor. It is closed when dropped, and by `execve`.
pub struct File(pub(crate) usize);

impl File {
    /// Opens an existing file with the given `O_*` flags.
    pub fn open(path: &CStr, flags: u32) -> Result<Self> {
        // SAFETY: the kernel only reads the path, which ends in a zero.
        unsafe { call(__NR_openat, [AT_FDCWD as usize, path.as_ptr() as usize, (flags | O_CLOEXEC) as usize]) }
            .map(Self)
    }

    /// Creates a pipe, and returns its reading and writing ends.
    pub fn pipe() -> Result<(Self, Self)> {
        let mut ends = [0i32; 2];
        // SAFETY: the kernel writes two integers.
        unsafe { call(__NR_pipe2, [&raw mut ends as usize, O_CLOEXEC as usize]) }?;
        Ok((Self(ends[0] as usize), Self(ends[1] as usize)))
    }

    /// Reads some bytes, and returns how many.
    pub fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        // SAFETY: the kernel writes within the buffer.
        unsafe { call(__NR_read, [self.0, buffer.as_mut_ptr() as usize, buffer.len()]) }
    }

    /// Reads a whole regular file into memory that is never freed.
    pub fn leak_contents(&self) -> Result<&'static [u8]> {
        // SAFETY: seeking touches no memory.
        let seek = |origin: u32| unsafe { call(__NR_lseek, [self.0, 0, origin as usize]) };
        let contents = memory::leak_bytes(seek(SEEK_END)?)?;
        let mut filled = seek(SEEK_SET)?;
        while filled < contents.len() {
            match self.read(&mut contents[filled..])? {
                0 => break,
                count => filled += count,
            }
        }
        Ok(&contents[..filled])
    }

    /// Writes some bytes, and returns how many.
    pub fn write(&self, bytes: &[u8]) -> Result<usize> {
        // SAFETY: the kernel only reads the bytes.
        unsafe { call(__NR_write, [self.0, bytes.as_ptr() as usize, bytes.len()]) }
    }

    /// Writes all the bytes to a blocking descriptor.
    pub fn write_all(&self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[self.write(bytes)?..];
        }
        Ok(())
    }

    /// Makes reads and writes fail with [`Errno::WOULD_BLOCK`] instead of waiting.
    pub fn set_nonblocking(&self) -> Result<()> {
        // SAFETY: setting flags touches no memory.
        unsafe { call(__NR_fcntl, [self.0, F_SETFL as usize, O_NONBLOCK as usize]) }.map(drop)
    }

    /// Opens the same file again, at a number above those of the standard streams.
    pub fn duplicate(&self) -> Result<Self> {
        // SAFETY: duplicating touches no memory, and takes an unused number.
        unsafe { call(__NR_fcntl, [self.0, F_DUPFD_CLOEXEC as usize, 3]) }.map(Self)
    }

    /// Makes standard input, output and error copies of `files`, which survive `execve`.
    pub fn install_standard_streams(files: [&Self; 3]) -> Result<()> {
        for (number, file) in files.into_iter().enumerate() {
            // SAFETY: duplicating touches no memory.
            unsafe { call(__NR_dup3, [file.0, number]) }?;
        }
        Ok(())
    }

    /// Makes a control request.
    ///
    /// # Safety
    /// `argument` must be what `request` expects.
    pub(crate) unsafe fn control(&self, request: u32, argument: usize) -> Result<()> {
        // SAFETY: the caller makes the same promise.
        unsafe { call(__NR_ioctl, [self.0, request as usize, argument]) }.map(drop)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours. It is released even if the call reports an error.
        let _ = unsafe { call(__NR_close, [self.0]) };
    }
}

/// Standard output.
pub static STANDARD_OUTPUT: File = File(1);
/// Standard error.
pub static STANDARD_ERROR: File = File(2);

/// Standard error, for use with `write!`.
pub struct StandardError;

impl fmt::Write for StandardError {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        STANDARD_ERROR.write_all(text.as_bytes()).map_err(|_| fmt::Error)
    }
}

/// One descriptor for [`poll`] to watch.
#[repr(transparent)]
pub struct Watch<'a>(pollfd, PhantomData<&'a File>);

impl<'a> Watch<'a> {
    /// Watches `file` for the given `POLL*` events. With no file, the watch is never ready.
    pub fn new(file: Option<&'a File>, events: u32) -> Self {
        let fd = file.map_or(-1, |file| file.0 as i32);
        Self(pollfd { fd, events: events as i16, revents: 0 }, PhantomData)
    }

    /// Whether the last [`poll`] found an event, an error or a hang-up.
    pub fn is_ready(&self) -> bool {
        self.0.revents != 0
    }
}

/// Waits until a watch is ready or a signal is handled. Only the signals in `blocked` are blocked meanwhile.
pub fn poll(watches: &mut [Watch<'_>], blocked: SignalSet) -> Result<()> {
    let (list, mask) = (watches.as_mut_ptr() as usize, &raw const blocked as usize);
    // SAFETY: a watch is a `pollfd`, the kernel writes within the list, and it only reads the mask.
    match unsafe { call(__NR_ppoll, [list, watches.len(), 0, mask, size_of::<SignalSet>()]) } {
        Ok(_) | Err(Errno::INTERRUPTED) => Ok(()),
        Err(error) => Err(error),
    }
}

/// Mounts a file system of a kind that needs no device, with its default options.
pub fn mount(kind: &CStr, path: &CStr) -> Result<()> {
    let kind = kind.as_ptr() as usize;
    // SAFETY: the kernel only reads the strings, which end in a zero.
    unsafe { call(__NR_mount, [kind, path.as_ptr() as usize, kind]) }.map(drop)
}

/// Creates a folder, unless the path exists.
pub fn ensure_folder(path: &CStr) -> Result<()> {
    // SAFETY: the kernel only reads the path, which ends in a zero.
    allow_existing(unsafe { call(__NR_mkdirat, [AT_FDCWD as usize, path.as_ptr() as usize, 0o755]) })
}

/// Creates a symbolic link to `target`, unless the path exists.
pub fn ensure_link(path: &CStr, target: &CStr) -> Result<()> {
    let arguments = [target.as_ptr() as usize, AT_FDCWD as usize, path.as_ptr() as usize];
    // SAFETY: the kernel only reads the strings, which end in a zero.
    allow_existing(unsafe { call(__NR_symlinkat, arguments) })
}

fn allow_existing(result: Result<usize>) -> Result<()> {
    match result {
        Err(error) if u32::from(error.0) != linux_raw_sys::errno::EEXIST => Err(error),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pipe_is_ready_once_written_and_ends_when_its_writer_is_dropped() {
        let (reader, writer) = File::pipe().unwrap();
        reader.set_nonblocking().unwrap();
        let mut buffer = [0; 8];
        assert_eq!(reader.read(&mut buffer), Err(Errno::WOULD_BLOCK));
        writer.write_all(b"abc").unwrap();
        let mut watches = [Watch::new(None, POLLIN), Watch::new(Some(&reader), POLLIN)];
        poll(&mut watches, SignalSet::EMPTY).unwrap();
        assert_eq!(watches.map(|watch| watch.is_ready()), [false, true]);
        drop(writer);
        assert_eq!((reader.read(&mut buffer), &buffer[..3]), (Ok(3), &b"abc"[..]));
        assert_eq!(reader.read(&mut buffer), Ok(0));
    }

    #[test]
    fn a_whole_file_is_read() {
        let contents = File::open(c"Cargo.toml", O_RDONLY).unwrap().leak_contents().unwrap();
        assert_eq!(contents, include_bytes!("../Cargo.toml"));
    }
}
