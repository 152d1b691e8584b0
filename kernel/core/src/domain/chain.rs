//! Following the running thread's frame pointers outward from an interrupt, through every domain that it is in.
//!
//! Each gate keeps on the kernel stack where the core entered it, so a domain's frames decide only its own part of the
//! chain. They are read through its page tables, since an outer IC2 domain's space is not loaded.

use super::Stack;
use crate::memory::{Frame, window};
use crate::thread;
use tessera_abi::PAGE_SIZE;
use tessera_abi::layout::{IMAGE, INBOX_OFFSET};
use tessera_abi::sample::{Chain, Site};
use tessera_hal::cpu;
use tessera_hal::layout::{STACK_SLOT, image_parts};
use tessera_hal::trap::{Position, is_in_gate};
use zerocopy::FromZeros;

const WORD: usize = size_of::<usize>();

/// What an interrupt found running, if not a program.
#[derive(Clone, Copy)]
pub(crate) enum Interrupted {
    Kernel(Position),
    /// With the address of its gate's frame.
    Domain(Position, usize),
}

/// The chain of the running thread. Interrupts are masked.
pub(crate) fn chain_of(interrupted: Option<&Interrupted>) -> Chain {
    let mut chain = Chain::new_zeroed();
    chain.is_cut = interrupted.is_some_and(|&start| follow(&mut chain, start).is_none()).into();
    chain
}

/// A word of the part of the kernel stack that is in use.
fn kernel_word(address: usize) -> Option<usize> {
    let here = cpu::frame_pointer();
    let is_within = (here..here.next_multiple_of(STACK_SLOT)).contains(&address) && address.is_multiple_of(WORD);
    // SAFETY: a stack is mapped up to the end of its slot, and the idle threads, which have none, are not sampled.
    is_within.then(|| unsafe { (address as *const usize).read_volatile() })
}

/// Gives `None` unless it reaches the start of the thread.
fn follow(chain: &mut Chain, start: Interrupted) -> Option<()> {
    let mut stacks = thread::current().stacks().filter(|stack| !stack.domain.is_kernel());
    let mut position = match start {
        Interrupted::Kernel(position) => position,
        Interrupted::Domain(position, gate_frame) => stacks.next()?.follow(chain, position, gate_frame)?,
    };
    loop {
        image_parts()[0].contains(&position.instruction).then_some(())?;
        chain.push(Site::in_kernel(position.instruction))?;
        let (frame, returns_to) = (kernel_word(position.frame)?, kernel_word(position.frame + WORD)?);
        position = if is_in_gate(returns_to) {
            let stack = stacks.next()?;
            let (instruction, gate_frame) = stack.domain.gate.caller(position.frame, kernel_word)?;
            stack.follow(chain, calling(Position { instruction, frame }), gate_frame)?
        } else if frame == 0 {
            return stacks.next().is_none().then_some(());
        } else {
            calling(Position { instruction: returns_to, frame })
        };
    }
}

/// A call is just before where it returns to.
fn calling(position: Position) -> Position {
    Position { instruction: position.instruction.wrapping_sub(1), ..position }
}

impl Stack {
    /// Adds the frames on it for as long as they make sense, and returns where the core entered the domain.
    fn follow(&self, chain: &mut Chain, mut position: Position, gate_frame: usize) -> Option<Position> {
        let mut floor = self.top - INBOX_OFFSET;
        while let offset = position.instruction.wrapping_sub(self.domain.base)
            && IMAGE.contains(&offset)
        {
            chain.push(Site::in_domain(self.domain.index, offset))?;
            let record = [0, WORD].map(|field| self.word(floor, position.frame.wrapping_add(field)));
            let [Some(frame), Some(instruction)] = record else { break };
            (floor, position) = (position.frame + 2 * WORD, calling(Position { instruction, frame }));
        }
        self.domain.gate.entered_from(gate_frame, kernel_word).map(calling)
    }

    /// One of its words, at or above `floor`.
    fn word(&self, floor: usize, address: usize) -> Option<usize> {
        ((floor..self.top).contains(&address) && address.is_multiple_of(WORD)).then_some(())?;
        let frame = Frame::containing(window::frame_in(self.domain.root(), address)?);
        // SAFETY: the word is aligned, and the frame stays the stack's for as long as this thread has that.
        Some(frame.with_bytes(|page| unsafe { page.add(address % PAGE_SIZE).cast::<usize>().read_volatile() }))
    }
}
