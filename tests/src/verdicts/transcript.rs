//! What `guest/suites/runner.c` prints: each job's output, and then a line that says how it ended.

use std::fmt;

use super::Verdict;

const MARK: &[u8] = b"\n\x1e\x1e";
const HEARTBEAT: u8 = 0x16;

/// How a job ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// With this exit status.
    Exit(u8),
    /// By this signal.
    Signal(u8),
    /// By the watchdog.
    Hung,
    /// With the kernel, or a service.
    Stopped,
}

impl Ending {
    /// The verdict on a job that exits with one of `skips` if it declines to run.
    pub fn verdict(self, skips: &[u8]) -> Verdict {
        match self {
            Self::Exit(0) => Verdict::Pass,
            Self::Exit(status) if skips.contains(&status) => Verdict::Skip,
            Self::Exit(_) | Self::Signal(_) => Verdict::Fail,
            Self::Hung => Verdict::Hang,
            Self::Stopped => Verdict::Stop,
        }
    }
}

/// The record of one job.
#[derive(Debug, PartialEq)]
pub struct Transcript {
    /// Both of its streams.
    pub output: String,
    /// How it ended.
    pub ending: Ending,
    /// The same in words, with the time that it took.
    pub last_line: String,
}

impl Transcript {
    /// Reads what `Display` wrote.
    pub fn parse(text: &str) -> Option<Self> {
        let (output, last_line) = text.strip_suffix('\n')?.rsplit_once('\n')?;
        let ending = match last_line.split_whitespace().collect::<Vec<_>>()[..] {
            ["exit", status, ..] => Ending::Exit(status.parse().ok()?),
            ["signal", number, ..] => Ending::Signal(number.parse().ok()?),
            ["hung", ..] => Ending::Hung,
            _ => return None,
        };
        Some(Self { output: output.to_owned(), ending, last_line: last_line.trim_end().to_owned() })
    }
}

impl fmt::Display for Transcript {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "{}\n{}", self.output, self.last_line)
    }
}

/// Cuts the runner's output into transcripts.
#[derive(Default)]
pub struct Decoder {
    bytes: Vec<u8>,
    /// Where the mark is, if the line that is coming in has one.
    mark: Option<usize>,
    /// Whether the runner has begun its first job.
    pub is_ready: bool,
}

impl Decoder {
    /// Takes the next byte, which may complete a transcript.
    pub fn push(&mut self, byte: u8) -> Option<Transcript> {
        if byte != HEARTBEAT {
            self.bytes.push(byte);
        }
        if self.bytes.ends_with(MARK) {
            self.mark = Some(self.bytes.len() - MARK.len());
        }
        let mark = self.mark.take_if(|_| byte == b'\n')?;
        self.bytes.drain(mark + 1..mark + MARK.len());
        // A job that prints a mark of its own does not end by that.
        let transcript = Transcript::parse(&String::from_utf8_lossy(&self.bytes));
        if transcript.is_some() || !std::mem::replace(&mut self.is_ready, true) {
            self.bytes.clear();
        }
        transcript
    }

    /// The transcript of the job that was running when the system stopped.
    pub fn stopped(self, reason: &str) -> Transcript {
        let output = String::from_utf8_lossy(&self.bytes).into_owned();
        Transcript { output, ending: Ending::Stopped, last_line: reason.to_owned() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_is_cut_at_marks_and_loses_its_heartbeats() {
        let stream =
            "\n\x1e\x1eready\no\x16ne\n\x1e\x1eother\n\n\x1e\x1eexit 3 after 1 ms\r\n\n\x1e\x1ehung after 9 ms\nrest";
        let mut decoder = Decoder::default();
        let transcripts: Vec<_> = stream.bytes().filter_map(|byte| decoder.push(byte)).collect();
        let read: Vec<_> = transcripts.iter().map(|it| (it.output.as_str(), it.ending)).collect();
        assert_eq!(read, [("one\nother\n", Ending::Exit(3)), ("", Ending::Hung)]);
        assert_eq!(decoder.stopped("").output, "rest");
        for transcript in transcripts {
            assert_eq!(Transcript::parse(&transcript.to_string()), Some(transcript));
        }
    }
}
