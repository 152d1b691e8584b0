//! Load averages, brought up to date when someone asks instead of by a timer.
//!
//! The time that the CPUs were busy since the last update is known exactly. The threads that waited for a CPU are
//! only sampled, at the moment of asking.

/// One, in the fixed-point numbers of this file.
const ONE: u64 = 1 << 16;
/// Nanoseconds in one step of the averages.
const PERIOD: u64 = 5_000_000_000;
/// What is left after a step of the averages over 1, 5 and 15 minutes: e to the power of -5/60, -5/300 and -5/900.
const DECAY: [u64; 3] = [60_296, 64_453, 65_173];

/// The three averages.
#[derive(Default)]
pub struct Averages {
    loads: [u64; 3],
    /// When they were updated, and how long the CPUs had been busy by then.
    time: u64,
    busy: u64,
}

impl Averages {
    /// The averages, in fixed point. `busy` is summed over the CPUs, and `queued` threads are waiting for one.
    pub fn update(&mut self, time: u64, busy: u64, queued: u64) -> [u64; 3] {
        let elapsed = time.saturating_sub(self.time);
        if elapsed >= PERIOD {
            let load = busy.saturating_sub(self.busy) / (elapsed / ONE) + queued * ONE;
            for (average, decay) in self.loads.iter_mut().zip(DECAY) {
                let kept = power(decay, time / PERIOD - self.time / PERIOD);
                *average = (*average * kept + load * (ONE - kept)) / ONE;
            }
            (self.time, self.busy) = (time, busy);
        }
        self.loads
    }
}

/// An average to the nearest hundredth.
pub fn hundredths(average: u64) -> u64 {
    (average * 100 + ONE / 2) / ONE
}

fn power(mut base: u64, mut exponent: u64) -> u64 {
    let mut result = ONE;
    while exponent != 0 {
        if exponent & 1 != 0 {
            result = result * base / ONE;
        }
        (base, exponent) = (base * base / ONE, exponent >> 1);
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: u64 = 12 * PERIOD;

    #[test]
    fn a_busy_minute_raises_the_averages_and_an_idle_one_lowers_them() {
        let mut averages = Averages::default();
        assert_eq!(averages.update(MINUTE, MINUTE, 0).map(hundredths), [63, 18, 6]);
        assert_eq!(averages.update(2 * MINUTE, MINUTE, 0).map(hundredths), [23, 15, 6]);
    }

    #[test]
    fn queued_threads_count_and_asking_again_changes_nothing() {
        let mut averages = Averages::default();
        assert_eq!(averages.update(1000 * MINUTE, 1000 * MINUTE, 2).map(hundredths), [300; 3]);
        assert_eq!(averages.update(1000 * MINUTE + 1, 1000 * MINUTE, 0).map(hundredths), [300; 3]);
    }
}
