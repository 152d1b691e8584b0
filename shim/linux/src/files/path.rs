//! Paths on their way between a program and `fs`.

use super::Files;
use super::buffer::Buffer;
use crate::Task;
use crate::user::UserPtr;
use linux_raw_sys::general::{AT_EMPTY_PATH, PATH_MAX};
use tessera_api::Origin;
use tessera_api::errno::{EINVAL, EIO, ENAMETOOLONG, ENOENT, ERANGE};
use tessera_sdk::{Error, Result};

/// A string in a program's memory, which ends with a zero.
pub type UserPath = UserPtr<u8>;

/// The room that is tried first. The next try has [`GROWTH`] times as much, so that only a very long path pays for
/// clearing a page.
const SHORT: usize = 112;
const GROWTH: usize = 6;

/// Room for one path.
pub struct PathBuffer(Buffer<u8, SHORT>);

impl PathBuffer {
    /// An empty one.
    #[inline(always)]
    pub fn new() -> Self {
        Self(Buffer::new())
    }

    /// Copies a string in. It may be empty only if `flags` has `AT_EMPTY_PATH`.
    #[inline(always)]
    pub fn read(&mut self, task: &Task, path: UserPath, flags: u32) -> Result<&[u8]> {
        match self.fetch(|room| task.memory().read_string(path.address(), room))? {
            [] if flags & AT_EMPTY_PATH == 0 => Err(ENOENT),
            path => Ok(path),
        }
    }

    /// Takes a path from `fill`, which returns its length, and is tried again with more room if it may have run out.
    #[inline(always)]
    pub fn fetch(&mut self, mut fill: impl FnMut(&mut [u8]) -> Result<usize>) -> Result<&[u8]> {
        let length = match fill(self.0.room(SHORT)?) {
            Ok(length) if length < SHORT => length,
            Ok(_) | Err(Error::TOO_BIG | ENAMETOOLONG | ERANGE) => self.fetch_long(&mut fill)?,
            Err(error) => return Err(error),
        };
        self.0.contents().get(..length).ok_or(EIO)
    }

    #[cold]
    fn fetch_long(&mut self, fill: &mut dyn FnMut(&mut [u8]) -> Result<usize>) -> Result<usize> {
        for size in [SHORT * GROWTH, PATH_MAX as usize] {
            match fill(self.0.room(size)?) {
                Ok(length) if length < size => return Ok(length),
                Ok(_) | Err(Error::TOO_BIG | ENAMETOOLONG | ERANGE) => {}
                Err(error) => return Err(error),
            }
        }
        Err(ENAMETOOLONG)
    }
}

/// Runs `call` on a path and the place where it starts. Of `flags`, only `AT_EMPTY_PATH` matters here.
#[inline(always)]
pub fn with_path<T>(
    task: &Task,
    directory: i32,
    path: UserPath,
    flags: u32,
    call: impl FnOnce(Origin, &[u8]) -> Result<T>,
) -> Result<T> {
    let mut buffer = PathBuffer::new();
    let path = buffer.read(task, path, flags)?;
    let (_open, origin) = Files::origin(task, directory);
    call(origin, path)
}

/// Runs `call` on a descriptor's own file, which is named by an empty path and `AT_EMPTY_PATH`. It must be open for
/// more than `O_PATH`.
#[inline]
pub fn with_descriptor<T>(task: &Task, descriptor: i32, call: impl FnOnce(Origin) -> Result<T>) -> Result<T> {
    let open = task.files.descriptors.get(descriptor)?;
    call(Files::origin_at(task, open.handle()))
}

/// Refuses flags that a call does not have.
#[inline(always)]
pub fn check_flags(flags: u32, known: u32) -> Result<()> {
    if flags & !known == 0 { Ok(()) } else { Err(EINVAL) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fetched_length(length: usize) -> Result<usize> {
        let mut buffer = PathBuffer::new();
        let path = buffer.fetch(|room| {
            let kept = length.min(room.len());
            room[..kept].fill(b'x');
            Ok(kept)
        })?;
        Ok(path.iter().filter(|&&byte| byte == b'x').count())
    }

    #[test]
    fn a_path_arrives_whole_at_every_size_up_to_the_limit() {
        for length in [0, SHORT - 1, SHORT, SHORT * GROWTH - 1, SHORT * GROWTH, 4095] {
            assert_eq!(fetched_length(length), Ok(length));
        }
        assert_eq!(fetched_length(4096), Err(ENAMETOOLONG));
    }
}
