//! A terminal's modes, laid out as Linux's `termios2`.

use linux_raw_sys::general::*;
use tessera_sdk::plain;

/// The value of a control character that is turned off.
pub const DISABLED: u8 = 0;

/// The modes. A plain `termios` is all but the speeds.
#[plain]
pub struct Modes {
    pub input: u32,
    pub output: u32,
    pub control: u32,
    pub local: u32,
    pub discipline: u8,
    pub characters: [u8; NCCS as usize],
    pub input_speed: u32,
    pub output_speed: u32,
}

const _: () = assert!(size_of::<Modes>() == size_of::<termios2>());

/// The speeds that `B0` and those after it stand for, then those from `B57600`.
const LOW_SPEEDS: [u32; 16] = [0, 50, 75, 110, 134, 150, 200, 300, 600, 1200, 1800, 2400, 4800, 9600, 19_200, 38_400];
const HIGH_SPEEDS: [u32; 15] = [
    57_600, 115_200, 230_400, 460_800, 500_000, 576_000, 921_600, 1_000_000, 1_152_000, 1_500_000, 2_000_000,
    2_500_000, 3_000_000, 3_500_000, 4_000_000,
];

impl Modes {
    /// Those of a new terminal on Linux, with these control flags.
    pub fn standard(control: u32) -> Self {
        let mut characters = [DISABLED; NCCS as usize];
        let keys = [
            (VINTR, b'C'),
            (VQUIT, b'\\'),
            (VERASE, b'?'),
            (VKILL, b'U'),
            (VEOF, b'D'),
            (VSTART, b'Q'),
            (VSTOP, b'S'),
            (VSUSP, b'Z'),
            (VREPRINT, b'R'),
            (VDISCARD, b'O'),
            (VWERASE, b'W'),
            (VLNEXT, b'V'),
        ];
        keys.into_iter().for_each(|(index, key)| characters[index as usize] = with_control_key(key));
        characters[VMIN as usize] = 1;
        let local = ISIG | ICANON | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE | IEXTEN;
        Self { input: ICRNL | IXON, output: OPOST | ONLCR, control, local, characters, ..Self::default() }.with_speeds()
    }

    /// The modes with the speeds that their control flags name.
    pub fn with_speeds(self) -> Self {
        let speed = |code: u32, other: u32| match code & CBAUD {
            BOTHER => other,
            code if code & CBAUDEX == 0 => LOW_SPEEDS[code as usize],
            code => HIGH_SPEEDS[(code - B57600) as usize],
        };
        let output_speed = speed(self.control, self.output_speed);
        let input_speed = match self.control & CIBAUD {
            B0 => output_speed,
            code => speed(code >> IBSHIFT, self.input_speed),
        };
        Self { input_speed, output_speed, ..self }
    }

    /// Whether all of these input flags are set.
    pub fn has_input(&self, flags: u32) -> bool {
        self.input & flags == flags
    }

    /// Whether all of these output flags are set.
    pub fn has_output(&self, flags: u32) -> bool {
        self.output & flags == flags
    }

    /// Whether all of these local flags are set.
    pub fn has_local(&self, flags: u32) -> bool {
        self.local & flags == flags
    }

    /// The entry at a `V*` index.
    pub fn character(&self, index: u32) -> u8 {
        self.characters[index as usize]
    }

    /// Whether `byte` is the control character at a `V*` index.
    pub fn is_key(&self, index: u32, byte: u8) -> bool {
        byte != DISABLED && byte == self.character(index)
    }

    /// Whether Ctrl-S and Ctrl-Q stop and start output, which the far end of a connection can then do by itself.
    pub fn has_usual_flow_control(&self) -> bool {
        self.has_input(IXON)
            && self.is_key(VSTOP, with_control_key(b'S'))
            && self.is_key(VSTART, with_control_key(b'Q'))
    }

    /// Whether `byte` continues a character, and so takes no column.
    pub fn is_continuation(&self, byte: u8) -> bool {
        self.has_input(IUTF8) && byte & 0xc0 == 0x80
    }

    /// Whether every byte that arrives is queued as it is, with no other effect.
    pub fn is_input_raw(&self) -> bool {
        self.input & (ISTRIP | IUCLC | IGNCR | ICRNL | INLCR | IXON | PARMRK) == 0
            && self.local & (ICANON | ISIG | ECHO) == 0
    }
}

/// What a key gives when Ctrl is held, and the other way round.
pub const fn with_control_key(key: u8) -> u8 {
    key ^ 0x40
}
