//! The file that tells the agent what to run: settings, a count of arguments, and strings that each end in a zero.

use core::ffi::CStr;

use crate::WindowSize;

/// Where the request is in the guest.
pub const REQUEST_PATH: &CStr = c"/etc/tessera-request";

/// How the program's surroundings are to be set up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// Which of standard input, output and error are the pseudo-terminal. The others are pipes.
    pub on_terminal: [bool; 3],
    /// The pseudo-terminal's first size.
    pub window: WindowSize,
    /// Whether input is at its end from the start.
    pub no_input: bool,
    /// Whether the root has files under `/tmp`, which a mount there would hide.
    pub keep_tmp: bool,
    /// Whether to have the kernel take samples while the program runs.
    pub sample: bool,
}

/// A request, as the agent reads it.
pub struct Request<'a> {
    /// How to set up the program's surroundings.
    pub settings: Settings,
    argument_count: usize,
    strings: &'a [u8],
}

impl<'a> Request<'a> {
    /// Appends to `file` a request to run the file at `path`.
    pub fn write(
        file: &mut impl Extend<u8>,
        settings: Settings,
        path: &CStr,
        arguments: &[&CStr],
        environment: &[&CStr],
    ) {
        file.extend(settings.on_terminal.map(u8::from));
        file.extend([settings.no_input, settings.keep_tmp, settings.sample].map(u8::from));
        file.extend(settings.window.to_bytes());
        file.extend((arguments.len() as u64).to_le_bytes());
        for string in [path].iter().chain(arguments).chain(environment) {
            file.extend(string.to_bytes_with_nul().iter().copied());
        }
    }

    /// Reads what [`Request::write`] wrote.
    pub fn parse(file: &'a [u8]) -> Option<Self> {
        let (flags, file) = file.split_first_chunk()?;
        let (window, file) = file.split_first_chunk()?;
        let (count, strings) = file.split_first_chunk()?;
        let [input, output, error, no_input, keep_tmp, sample] = flags.map(|flag| flag != 0);
        let window = WindowSize::from_bytes(*window);
        let settings = Settings { on_terminal: [input, output, error], window, no_input, keep_tmp, sample };
        let request = Self { settings, argument_count: u64::from_le_bytes(*count) as usize, strings };
        (request.strings().count() > request.argument_count).then_some(request)
    }

    /// The file to run.
    pub fn path(&self) -> &'a CStr {
        self.strings().next().unwrap_or_default()
    }

    /// The program's arguments, starting with its name.
    pub fn arguments(&self) -> impl Iterator<Item = &'a CStr> + Clone {
        self.strings().skip(1).take(self.argument_count)
    }

    /// The program's environment, as `NAME=VALUE`.
    pub fn environment(&self) -> impl Iterator<Item = &'a CStr> + Clone {
        self.strings().skip(1 + self.argument_count)
    }

    fn strings(&self) -> impl Iterator<Item = &'a CStr> + Clone + use<'a> {
        self.strings.split_inclusive(|&byte| byte == 0).filter_map(|string| CStr::from_bytes_with_nul(string).ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SETTINGS: Settings = Settings {
        on_terminal: [true, false, true],
        window: WindowSize { rows: 24, columns: 80 },
        no_input: false,
        keep_tmp: true,
        sample: false,
    };

    #[test]
    fn arguments_arrive_exactly_even_if_empty_or_not_text() {
        let arguments = [c"sh", c"", c"a b\n\xff"];
        let mut file = Vec::new();
        Request::write(&mut file, SETTINGS, c"/bin/sh", &arguments, &[c"HOME=/root"]);
        let request = Request::parse(&file).unwrap();
        assert_eq!((request.settings, request.path()), (SETTINGS, c"/bin/sh"));
        assert!(request.arguments().eq(arguments));
        assert!(request.environment().eq([c"HOME=/root"]));
    }

    #[test]
    fn a_request_that_is_cut_short_is_refused() {
        let mut file = Vec::new();
        Request::write(&mut file, SETTINGS, c"/bin/sh", &[c"sh"], &[]);
        assert!((0..file.len()).all(|length| Request::parse(&file[..length]).is_none()));
    }
}
