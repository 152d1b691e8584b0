//! How much memory a guest gets, given that its root is in memory.

use anyhow::{Result, ensure};

// All in MiB.
const USUAL: u64 = 512;
/// What the default leaves for programs and their files, at the least, while the archive is still there.
const SPARE: u64 = 256;
const STEP: u64 = 128;
/// What each kernel takes for itself before it unpacks the root.
const LINUX: u64 = 96;
const TESSERA: u64 = 16;

/// The size of memory in MiB, for a root of `bytes`. Unless it is `given`, it is the same for both kernels.
pub fn choose(given: Option<u64>, bytes: u64, on_linux: bool) -> Result<u64> {
    let root = bytes.div_ceil(1 << 20);
    // The archive and its files are in memory together, and Linux lets a tmpfs have only half of what is left.
    let unpacking = 3 * root;
    let ample = (LINUX + unpacking + SPARE).next_multiple_of(STEP).max(USUAL);
    let Some(given) = given else { return Ok(ample) };
    let least = unpacking + if on_linux { LINUX } else { TESSERA };
    ensure!(
        given >= least,
        "{given}M of memory cannot hold the guest's {root}M of files, which take {least}M to unpack; \
         leave out --mem, or use `--mem {ample}M`"
    );
    Ok(given)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_grows_with_the_root_and_is_the_same_for_both_kernels() {
        for (root, size) in [(3, 512), (53, 512), (54, 640), (400, 1664)] {
            assert_eq!([true, false].map(|on_linux| choose(None, root << 20, on_linux).unwrap()), [size; 2]);
        }
    }

    #[test]
    fn a_given_size_is_kept_or_refused() {
        assert_eq!(choose(Some(32), 3 << 20, false).unwrap(), 32);
        assert!(choose(Some(32), 3 << 20, true).is_err());
        assert!(choose(Some(512), 400 << 20, false).unwrap_err().to_string().contains("--mem 1664M"));
    }
}
