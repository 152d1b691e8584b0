//! Turning what `svc sample stop` lists into folded stacks, and those into a flame graph.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use inferno::flamegraph::color::{Color, PaletteMap};

use super::backtrace::{Symbolizer, parse_frame};
use super::kernel::Symbols;
use crate::progress;

/// The kernel image's colour, and then the domains' in turn.
const COLOURS: [[u8; 3]; 9] = [
    [245, 160, 80],
    [110, 180, 235],
    [130, 205, 125],
    [200, 160, 230],
    [235, 215, 90],
    [100, 210, 200],
    [240, 150, 185],
    [185, 200, 95],
    [160, 165, 245],
];
/// For frames that are no image's.
const GREY: [u8; 3] = [200; 3];

/// The number of samples of each stack, whose frames have semicolons between them.
type Stacks = BTreeMap<String, u64>;

/// Writes the samples of a command's run to `path`, in the form that its name asks for.
pub fn write(path: &Path, samples: &[u8], symbols: Vec<Symbols>, command: &[OsString]) -> Result<()> {
    let images: Vec<_> = symbols.iter().map(|image| image.name.clone()).collect();
    let mut symbolizer = Symbolizer::new(symbols);
    let stacks = fold(&String::from_utf8_lossy(samples), |image, address| {
        symbolizer.functions(image, address).into_iter().flatten().rev().map(|(name, _)| name).collect()
    })?;
    let folded: String = stacks.iter().map(|(stack, count)| format!("{stack} {count}\n")).collect();
    let contents = match path.extension() {
        Some(extension) if extension == "folded" => folded.into_bytes(),
        _ => draw(&folded, palette(&stacks, &images), command).context("cannot draw the flame graph")?,
    };
    fs::write(path, contents).with_context(|| format!("cannot write {}", path.display()))?;
    let remark = match stacks.get("[dropped]") {
        Some(dropped) => format!(", of which {dropped} found the kernel's table full"),
        None if stacks.is_empty() => ": the program ended before the first tick".to_owned(),
        None => String::new(),
    };
    progress::say("Wrote", format_args!("{}, with {} samples{remark}", path.display(), stacks.values().sum::<u64>()));
    Ok(())
}

/// `functions` names what is at an address of an image, from the outermost.
fn fold(samples: &str, mut functions: impl FnMut(&str, u64) -> Vec<String>) -> Result<Stacks> {
    let mut name = |site: &str| {
        let Some((image, address)) = parse_frame(site) else { return format!("[{site}]") };
        let mut names = functions(image, address);
        if names.is_empty() {
            names.push(format!("{address:#x}"));
        }
        // The type of an array has a semicolon.
        names.iter().map(|name| format!("[{image}] {}", name.replace(';', ","))).collect::<Vec<_>>().join(";")
    };
    let (mut stacks, mut known) = (Stacks::new(), HashMap::new());
    for line in samples.lines() {
        let parts = line.split_once(' ').and_then(|(count, sites)| Some((count.parse::<u64>().ok()?, sites)));
        let (count, sites) = parts.with_context(|| format!("the guest sent a sample that makes no sense: {line:?}"))?;
        let frames: Vec<_> =
            sites.split(' ').map(|site| known.entry(site).or_insert_with(|| name(site)).clone()).collect();
        *stacks.entry(frames.join(";")).or_default() += count;
    }
    Ok(stacks)
}

fn palette(stacks: &Stacks, images: &[String]) -> PaletteMap {
    let mut palette = PaletteMap::default();
    for frame in stacks.keys().flat_map(|stack| stack.split(';')).chain(["", "all"]) {
        let image = frame.strip_prefix('[').and_then(|rest| rest.split_once("] "));
        let [red, green, blue] = match images.iter().position(|name| image.is_some_and(|(image, _)| image == name)) {
            Some(0) => COLOURS[0],
            Some(index) => COLOURS[1 + (index - 1) % (COLOURS.len() - 1)],
            None => GREY,
        };
        palette.insert(frame, Color::new(red, green, blue));
    }
    palette
}

fn draw(folded: &str, mut palette: PaletteMap, command: &[OsString]) -> std::io::Result<Vec<u8>> {
    let (mut options, mut picture) = (inferno::flamegraph::Options::default(), Vec::new());
    options.title =
        command.join(" ".as_ref()).to_string_lossy().replace(char::is_control, " ").chars().take(120).collect();
    options.text_truncate_direction = inferno::flamegraph::TextTruncateDirection::Right;
    options.palette_map = Some(&mut palette);
    match inferno::flamegraph::from_lines(&mut options, folded.lines(), &mut picture) {
        // With no samples, the picture says so.
        Err(error) if !folded.is_empty() => Err(error),
        _ => Ok(picture),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn functions(image: &str, address: u64) -> Vec<String> {
        match (image, address) {
            ("kernel", _) => vec!["call".into(), "send<[u8; 4]>".into()],
            (_, ..0x100) => vec!["read".into()],
            _ => Vec::new(),
        }
    }

    #[test]
    fn addresses_in_the_same_functions_make_one_stack() {
        let samples = "2 kernel+0x10 fs+0x20\n7 program\n3 kernel+0x11 fs+0x28\n1 cut fs+0x100\n4 dropped\n";
        let stacks = fold(samples, functions).unwrap();
        let whole = "[kernel] call;[kernel] send<[u8, 4]>;[fs] read";
        let expected = [("[cut];[fs] 0x100", 1), ("[dropped]", 4), (whole, 5), ("[program]", 7)];
        assert_eq!(stacks, expected.map(|(stack, count)| (stack.to_owned(), count)).into());
        assert!(["program", "many program"].iter().all(|line| fold(line, functions).is_err()));
    }

    #[test]
    fn a_picture_escapes_its_names_and_can_be_empty() {
        let picture =
            |folded| String::from_utf8(draw(folded, PaletteMap::default(), &["a<b".into()]).unwrap()).unwrap();
        let drawn = picture("[fs] read<u8> 3\n");
        assert!(drawn.contains("[fs] read&lt;u8&gt; (3 samples") && drawn.contains("a&lt;b"), "{drawn}");
        assert!(picture("").ends_with("</svg>"));
    }
}
