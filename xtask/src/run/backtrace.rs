//! Giving names and source lines to the addresses in the kernel's backtraces.

use std::borrow::Cow;
use std::path::Path;

use addr2line::{Loader, Location};

use super::kernel::Symbols;
use crate::workspace;

/// Turns lines of the kernel's log into what the user sees.
pub struct Symbolizer {
    /// Each image, with its debugging information once a backtrace has needed it.
    images: Vec<(Symbols, Option<Loader>)>,
}

impl Symbolizer {
    /// A symbolizer for the given images.
    pub fn new(symbols: Vec<Symbols>) -> Self {
        Self { images: symbols.into_iter().map(|image| (image, None)).collect() }
    }

    /// The lines to show for `line`: itself, or for a frame of a backtrace, one for each function inlined there.
    pub fn explain(&mut self, line: &str) -> Vec<String> {
        let frame = line.strip_prefix("  at ").and_then(parse_frame);
        match frame.and_then(|(image, address)| self.functions(image, address)) {
            Some(functions) => {
                let shown = functions.into_iter().filter(|(name, _)| !is_glue(name));
                shown.map(|(name, at)| format!("{line} {}", describe(name, at))).collect()
            }
            None => vec![line.to_owned()],
        }
    }

    /// The function at an address of an image, after those that are inlined there, each with its place in the source.
    pub fn functions(&mut self, image: &str, address: u64) -> Option<Vec<(String, Option<Location<'_>>)>> {
        let (symbols, loader) = self.images.iter_mut().find(|(symbols, _)| symbols.name == image)?;
        if loader.is_none() {
            *loader = Loader::new(&symbols.elf).ok();
        }
        let loader = loader.as_ref()?;
        let mut frames = loader.find_frames(address).ok()?;
        let mut functions = Vec::new();
        while let Ok(Some(frame)) = frames.next() {
            let name = frame.function.and_then(|function| function.demangle().ok().map(Cow::into_owned));
            functions.push((name.unwrap_or_default(), frame.location));
        }
        // Line tables give names without their paths, if at all. The symbol table has the outermost one in full.
        let outermost = addr2line::demangle_auto(loader.find_symbol(address)?.into(), None).into_owned();
        let location = functions.pop().and_then(|(_, location)| location);
        functions.push((outermost, location));
        Some(functions)
    }
}

/// Whether a function only unpacks a call. Several of those are inlined around each method.
fn is_glue(function: &str) -> bool {
    function.contains(">::dispatch::") || function.starts_with("tessera_sdk::link::reply")
}

fn describe(function: String, location: Option<Location<'_>>) -> String {
    let Some((file, line)) = location.and_then(|location| location.file.zip(location.line)) else { return function };
    let file = Path::new(file);
    format!("{function} ({}:{line})", file.strip_prefix(workspace::root()).unwrap_or(file).display())
}

/// The image and the address in a text such as `kernel+0x1f00`.
pub fn parse_frame(text: &str) -> Option<(&str, u64)> {
    let (image, address) = text.split_once("+0x")?;
    Some((image, u64::from_str_radix(address.trim_end(), 16).ok()?))
}

#[cfg(test)]
mod tests {
    use object::{Object, ObjectSymbol};

    use super::*;

    #[test]
    fn a_frame_gets_its_function_and_source_line_and_other_lines_are_untouched() {
        let elf = std::env::current_exe().unwrap();
        let bytes = std::fs::read(&elf).unwrap();
        let file = object::File::parse(&*bytes).unwrap();
        let symbol = file.symbols().find(|symbol| symbol.name().is_ok_and(|name| name.contains("11parse_frame")));
        let frame = format!("  at files+{:#x}", symbol.unwrap().address());

        let mut symbolizer = Symbolizer::new(vec![Symbols { name: "files".into(), elf, base: 0x1000 }]);
        let explained = symbolizer.explain(&frame).join("\n");
        assert!(explained.starts_with(&frame) && explained.contains("parse_frame"), "{explained}");
        assert!(explained.contains("(xtask/src/run/backtrace.rs:"), "{explained}");
        for line in ["panic: no memory", "  at unknown+0x10", "  at files+0xnothing"] {
            assert_eq!(symbolizer.explain(line), [line]);
        }
    }
}
