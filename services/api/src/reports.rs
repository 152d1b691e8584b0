//! The files that any service can add to `/proc`.

use crate::Viewer;
use crate::errno::{EACCES, EINVAL, ENAMETOOLONG, ENOENT};
use core::ops::RangeBounds;
use core::str::FromStr;
use linux_raw_sys::general::S_IFREG;
use tessera_sdk::fallible::Text;
use tessera_sdk::{LeaseMut, Result, interface, plain};

/// What `proc` offers to a service that has a result to report.
#[interface]
pub trait Publisher {
    /// Adds a file of fixed text to `/proc/tessera`.
    fn publish(&self, name: &[u8], text: &[u8]) -> Result<()>;
}

/// A file that a service supplies.
#[plain]
pub struct SuppliedFile {
    /// Its path under `/proc`, padded with zeros. The directories on the way exist because it does.
    pub path: [[u8; 32]; 2],
    /// Its kind and permissions. It belongs to root.
    pub mode: u32,
}

/// Files under `/proc` whose text is another service's. Implement it through [`Reports`]. `proc` holds no lock while
/// it calls.
#[interface]
pub trait Supplier {
    /// One of the files, which never change and are numbered from zero; `ENOENT` after the last of at most 1,024.
    fn supplied_file(&self, file: u32) -> Result<SuppliedFile>;
    /// Makes its text, copies as much as fits, and returns the whole length.
    fn supply(&self, viewer: Viewer, file: u32, into: LeaseMut<'_>) -> Result<usize>;
    /// Changes a tunable. `proc` has checked that the writer may.
    fn tune(&self, file: u32, text: &[u8]) -> Result<()>;
}

type Show<S> = fn(&S, Viewer, &mut Text) -> Result<()>;
type Tune<S> = fn(&S, &[u8]) -> Result<()>;

/// A file of the service `S`.
pub struct Report<S> {
    path: &'static str,
    show: Show<S>,
    tune: Option<Tune<S>>,
}

impl<S> Report<S> {
    /// One that all may read, at a path such as `net/unix`.
    pub const fn new(path: &'static str, show: Show<S>) -> Self {
        Self { path, show, tune: None }
    }

    /// One that root may also write. `tune` gets the whole of one write.
    pub const fn tunable(path: &'static str, show: Show<S>, tune: Tune<S>) -> Self {
        Self { path, show, tune: Some(tune) }
    }
}

/// A service with a table of files, which makes it a [`Supplier`].
pub trait Reports: Sync + Sized + 'static {
    /// The table.
    const REPORTS: &[Report<Self>];
}

impl<S: Reports> Supplier for S {
    fn supplied_file(&self, file: u32) -> Result<SuppliedFile> {
        let Report { path: name, tune, .. } = S::REPORTS.get(file as usize).ok_or(ENOENT)?;
        let mut path = [[0; _]; _];
        path.as_flattened_mut().get_mut(..name.len()).ok_or(ENAMETOOLONG)?.copy_from_slice(name.as_bytes());
        Ok(SuppliedFile { path, mode: S_IFREG | if tune.is_some() { 0o644 } else { 0o444 } })
    }

    fn supply(&self, viewer: Viewer, file: u32, into: LeaseMut<'_>) -> Result<usize> {
        let mut text = Text::default();
        (S::REPORTS.get(file as usize).ok_or(ENOENT)?.show)(self, viewer, &mut text)?;
        copy_out(&text.0, into)
    }

    fn tune(&self, file: u32, text: &[u8]) -> Result<()> {
        S::REPORTS.get(file as usize).ok_or(ENOENT)?.tune.ok_or(EACCES)?(self, text)
    }
}

/// Copies as much as fits, and returns the whole length.
pub fn copy_out(bytes: &[u8], mut into: LeaseMut<'_>) -> Result<usize> {
    let length = bytes.len().min(into.len());
    if length != 0 {
        into.write(0, &bytes[..length])?;
    }
    Ok(bytes.len())
}

/// The decimal number that was written to a tunable, with any space around it. `EINVAL` unless it is in the range.
pub fn parse_tunable<T: FromStr + PartialOrd>(text: &[u8], range: impl RangeBounds<T>) -> Result<T> {
    let number = str::from_utf8(text.trim_ascii()).ok().and_then(|digits| digits.parse().ok());
    number.filter(|number| range.contains(number)).ok_or(EINVAL)
}
