//! Random calls, compared with a model that keeps a record for each page.

use super::*;
use crate::mapping::Flags;
use linux_raw_sys::general::{
    MADV_DOFORK, MADV_DONTFORK, MADV_DONTNEED, MAP_FIXED, MAP_SHARED, MREMAP_FIXED, MREMAP_MAYMOVE, PROT_NONE,
};
use tessera_api::errno::{EFAULT, EINVAL, ENOMEM};

/// The calls name addresses in this many pages below the base of mappings.
const WINDOW: u64 = 160;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Page {
    protection: u32,
    /// The offset in the file, less the address.
    file: Option<u64>,
    is_shared: bool,
    dont_fork: bool,
}

struct Model {
    system: System,
    random: Random,
    base: u64,
    pages: BTreeMap<u64, Page>,
    contents: BTreeMap<u64, u64>,
}

fn each(start: u64, length: u64) -> impl Iterator<Item = u64> {
    (start..start + length).step_by(PAGE as usize)
}

impl Model {
    fn range(&mut self) -> (u64, u64) {
        let longest = self.random.pick(&[2, 2, 6, 6, 24]);
        (self.base - PAGE * (24 + self.random.below(WINDOW)), PAGE * (1 + self.random.below(longest)))
    }

    fn is_free(&self, start: u64, length: u64) -> bool {
        self.pages.range(start..start + length).next().is_none()
    }

    fn highest_free(&self, length: u64) -> u64 {
        (0..).map(|pages| self.base - length - pages * PAGE).find(|&start| self.is_free(start, length)).unwrap()
    }

    fn forget(&mut self, start: u64, length: u64) {
        for address in each(start, length) {
            self.pages.remove(&address);
            self.contents.remove(&address);
        }
    }

    fn map(&mut self) {
        let ((hint, length), protection) = (self.range(), self.random.pick(&[PROT_NONE, PROT_READ, READ_WRITE]));
        let kind = self.random.pick(&[ANONYMOUS, ANONYMOUS, MAP_PRIVATE, MAP_SHARED]);
        let (address, fixed) = self.random.pick(&[(hint, MAP_FIXED), (hint, MAP_FIXED), (hint, 0), (0, 0)]);
        let start =
            if fixed != 0 || (address != 0 && self.is_free(hint, length)) { hint } else { self.highest_free(length) };
        let offset = start + self.random.below(2) * PAGE;
        let request = MapRequest { address, length: length - 5, offset, protection, flags: kind | fixed };
        assert_eq!(self.system.request(request, FILE), Ok(start));
        self.forget(start, length);
        let file = (kind != ANONYMOUS).then_some(offset - start);
        let page = Page { protection, file, is_shared: kind == MAP_SHARED, dont_fork: false };
        self.pages.extend(each(start, length).map(|address| (address, page)));
    }

    fn unmap(&mut self) {
        let (start, length) = match self.random.below(40) {
            0 => (PAGE, self.base - WINDOW * PAGE),
            _ => self.range(),
        };
        assert_eq!(self.system.space(|space| space.unmap(start, length)), Ok(()));
        self.pages.retain(|address, _| !(start..start + length).contains(address));
        self.contents.retain(|address, _| self.pages.contains_key(address));
    }

    fn protect(&mut self) {
        let ((start, length), protection) = (self.range(), self.random.pick(&[PROT_NONE, PROT_READ, READ_WRITE]));
        let expected = each(start, length).try_for_each(|address| {
            self.pages.get_mut(&address).map(|page| page.protection = protection).ok_or(ENOMEM)
        });
        assert_eq!(self.system.space(|space| space.protect(start, length, protection)), expected);
    }

    fn advise(&mut self) {
        let ((start, length), advice) = (self.range(), self.random.pick(&[MADV_DONTNEED, MADV_DONTFORK, MADV_DOFORK]));
        let mut expected = Ok(());
        for address in each(start, length) {
            match self.pages.get_mut(&address) {
                None => expected = Err(ENOMEM),
                Some(_) if advice == MADV_DONTNEED => drop(self.contents.remove(&address)),
                Some(page) => page.dont_fork = advice == MADV_DONTFORK,
            }
        }
        assert_eq!(self.system.space(|space| space.advise(start, length, advice)), expected);
    }

    fn remap(&mut self) {
        let ((start, length), (to, new_length)) = (self.range(), self.range());
        let flags = self.random.pick(&[0, MREMAP_MAYMOVE, MREMAP_MAYMOVE | MREMAP_FIXED]);
        let expected = self.model_remap(start, length, new_length, flags, to);
        assert_eq!(
            self.system.space(|space| space.remap(start, length, new_length, flags, to)).map(|placed| placed.address),
            expected
        );
    }

    fn model_remap(&mut self, start: u64, length: u64, new_length: u64, flags: u32, to: u64) -> Result<u64> {
        let (page, is_fixed) = (*self.pages.get(&start).ok_or(EFAULT)?, flags & MREMAP_FIXED != 0);
        if is_fixed && to < start + length && start < to + new_length {
            return Err(EINVAL);
        }
        if !is_fixed && new_length <= length {
            self.forget(start + new_length, length - new_length);
            return Ok(start);
        }
        let kept = length.min(new_length);
        if !each(start, kept).all(|address| self.pages.get(&address) == Some(&page)) {
            return Err(EFAULT);
        }
        let to = match flags {
            _ if is_fixed => to,
            _ if self.is_free(start + length, new_length - length) => start,
            0 => return Err(ENOMEM),
            _ => self.highest_free(new_length),
        };
        let moved: Vec<_> = self.contents.range(start..start + kept).map(|(at, tag)| (at - start + to, *tag)).collect();
        self.forget(start, length);
        self.forget(to, new_length);
        let page = Page { file: page.file.map(|shift| shift.wrapping_add(start).wrapping_sub(to)), ..page };
        self.pages.extend(each(to, new_length).map(|address| (address, page)));
        self.contents.extend(moved);
        Ok(to)
    }

    /// Faults pages in, as the core would.
    fn touch(&mut self) {
        let ((start, length), tag) = (self.range(), self.random.below(1 << 32));
        for (&address, page) in self.pages.range(start..start + length).filter(|(_, page)| page.protection != 0) {
            let present = (tag + address, Access::from_bits_retain(page.protection));
            self.system.space(|space| space.pages.present.borrow_mut().insert(address, present));
            self.contents.insert(address, present.0);
        }
    }

    fn fork(&mut self) {
        let before = self.system.mappings();
        let child = self.system.spaces.fork(self.system.id).unwrap().id;
        assert_eq!(self.system.mappings(), before);
        self.system.switch_to(child);
        self.pages.retain(|_, page| !page.dont_fork);
        self.contents.retain(|address, _| self.pages.contains_key(address));
    }

    fn compare(&self) {
        let mappings = self.system.mappings();
        assert!(mappings.windows(2).all(|pair| !pair[0].continues_in(&pair[1])), "{mappings:x?}");
        let pages = mappings.iter().flat_map(|mapping| {
            let page = Page {
                protection: mapping.flags.access().bits(),
                file: mapping.backing.map(|_| mapping.offset.wrapping_sub(mapping.start)),
                is_shared: mapping.flags.contains(Flags::SHARED),
                dont_fork: mapping.flags.contains(Flags::DONT_FORK),
            };
            each(mapping.start, mapping.length()).map(move |address| (address, page))
        });
        assert!(pages.eq(self.pages.iter().map(|(address, page)| (*address, *page))), "{mappings:x?}");

        let present = self.system.space(|space| space.pages.present.borrow().clone());
        assert!(present.iter().map(|(address, (tag, _))| (address, tag)).eq(&self.contents));
        assert!(present.iter().all(|(address, (_, access))| access.bits() & !self.pages[address].protection == 0));
        let backings: std::collections::BTreeSet<_> = mappings.iter().filter_map(|mapping| mapping.backing).collect();
        assert_eq!(self.system.files.pins.load(Relaxed), backings.len() as i64);
    }
}

#[test]
fn random_calls_agree_with_a_model_of_each_page() {
    for seed in 1..=4 {
        let (system, base) = (System::new(), fixed_bases().mappings);
        let mut model =
            Model { system, random: Random(seed * 0x9e37_79b9), base, pages: [].into(), contents: [].into() };
        for _ in 0..3000 {
            match model.random.below(50) {
                0 => model.fork(),
                1..14 => model.map(),
                14..22 => model.unmap(),
                22..31 => model.protect(),
                31..35 => model.advise(),
                35..43 => model.remap(),
                _ => model.touch(),
            }
            model.compare();
        }
        model.system.finish();
    }
}

#[test]
fn extreme_arguments_leave_the_space_consistent() {
    let base = fixed_bases().mappings;
    let numbers = [0, 1, PAGE, 3 * PAGE, 1 << 46, base - PAGE, USER_END - PAGE, USER_END, 1 << 63, !0xfff, u64::MAX];
    let (system, mut random) = (System::new(), Random(7));
    for _ in 0..30_000 {
        let [first, second, third, fourth] = [(); 4].map(|()| random.pick(&numbers));
        let small = random.below(8) as u32;
        let flags = random.pick(&[ANONYMOUS, MAP_PRIVATE, MAP_SHARED]) | 1 << random.below(22);
        let request = MapRequest { address: first, length: second, offset: third, protection: small, flags };
        let _ = match random.below(12) {
            0 => system.request(request, FILE).map(drop),
            1 => system.space(|space| space.unmap(first, second)),
            2 => system.space(|space| space.protect(first, second, small | flags << 24 & 3 << 24)),
            3 => system.space(|space| space.remap(first, second, third, small, fourth)).map(drop),
            4 => system.space(|space| space.advise(first, second, random.below(26) as u32)),
            5 => system.spaces.sync(system.id, first, second, small, |_| Ok(())),
            6 => system.space(|space| space.grow_stack(first)),
            7 => system.space(|space| space.lock(first, second, small == 0)),
            8 => system.space(|space| space.unlock(first, second)),
            9 => system.space(|space| space.bind(first, second, small)),
            10 => system.space(|space| space.remap_pages(first, second, third)).map(drop),
            _ => system.space(|space| space.set_stack_limit(first)),
        };
        assert!(system.mappings().iter().all(|mapping| mapping.start >= PAGE && mapping.end <= USER_END));
    }
    system.finish();
}
