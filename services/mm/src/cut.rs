//! Dropping the private copies of pages that a file has lost. The core knows only who borrows an object's own pages.

use crate::backing::Source;
use crate::layout::{USER_END, page_up};
use crate::mapping::{Flags, Mapping};
use crate::pages::Pages;
use crate::spaces::Spaces;
use tessera_api::Cut;
use tessera_sdk::Result;

impl<P: Pages> Spaces<P> {
    /// It looks at every mapping of every space, so that `mmap` and `fork` need keep no index for it.
    pub fn drop_copies(&self, cut: Cut) -> Result<()> {
        let has_copies = |mapping: &Mapping| match mapping.backing.map(|id| self.store.backings.source(id)) {
            Some(Source::File(file, _)) => {
                !mapping.flags.contains(Flags::SHARED) && (file.inode, file.device.into()) == (cut.inode, cut.device)
            }
            _ => false,
        };
        self.for_each(|space| {
            for mapping in space.tree.within(0, USER_END).filter(has_copies) {
                let kept = page_up(cut.size).saturating_sub(mapping.offset);
                if kept < mapping.length() {
                    space.pages.unmap(mapping.start + kept, mapping.length() - kept)?;
                }
            }
            Ok(())
        })
    }
}
