//! The `#!` line of a script.

use tessera_api::errno::ENOEXEC;
use tessera_sdk::Result;

/// How much of a file is looked at.
pub const LONGEST_LINE: usize = 256;

fn is_blank(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

fn skip_blanks(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|byte| is_blank(byte)).count()..]
}

/// The interpreter and its one argument, from the start of a file padded with zeros. The argument may be cut short
/// by the limit, but not the interpreter.
pub fn parse(start: &[u8; LONGEST_LINE]) -> Result<(&[u8], Option<&[u8]>)> {
    let text = start.strip_prefix(b"#!").ok_or(ENOEXEC)?;
    let line = match text.iter().position(|byte| matches!(byte, b'\n' | 0)) {
        Some(end) => &text[..end],
        None if skip_blanks(text).iter().any(is_blank) => &text[..text.len() - 1],
        None => return Err(ENOEXEC),
    };
    let line = skip_blanks(&line[..line.len() - line.iter().rev().take_while(|byte| is_blank(byte)).count()]);
    match line.iter().position(is_blank) {
        _ if line.is_empty() => Err(ENOEXEC),
        Some(end) => Ok((&line[..end], Some(skip_blanks(&line[end..])))),
        None => Ok((line, None)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn padded(text: &[u8], filler: u8) -> [u8; LONGEST_LINE] {
        core::array::from_fn(|index| text.get(index).copied().unwrap_or(filler))
    }

    #[test]
    fn all_that_follows_the_interpreter_is_one_argument() {
        assert_eq!(parse(&padded(b"#!/bin/sh\n-x", 0)), Ok((&b"/bin/sh"[..], None)));
        assert_eq!(parse(&padded(b"#!/bin/sh \t", 0)), Ok((&b"/bin/sh"[..], None)));
        assert_eq!(parse(&padded(b"#! \tawk  -f  x \n", 0)), Ok((&b"awk"[..], Some(&b"-f  x"[..]))));
    }

    #[test]
    fn a_line_without_an_interpreter_is_refused() {
        for text in [&b""[..], b"echo\n", b"#!\n", b"#! \t\n/bin/sh"] {
            assert_eq!(parse(&padded(text, 0)), Err(ENOEXEC));
        }
    }

    #[test]
    fn the_limit_may_cut_the_argument_but_not_the_interpreter() {
        assert_eq!(parse(&padded(b"#! /", b'x')), Err(ENOEXEC));
        assert_eq!(parse(&padded(b"#!sh ", b'x')), Ok((&b"sh"[..], Some(&[b'x'; 250][..]))));
    }
}
