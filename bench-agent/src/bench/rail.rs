//! One rail of a fabric test: this node's device swaps large messages with the like device of each other node in turn.
//!
//! Both ends come to the same figures, since they trade their clocks' readings over the rail itself.

use std::time::{Duration, Instant};

use assay_report::{Cause, Finite, Problem, plan::CollectiveType};

use crate::{
    Result,
    backend::{BufferOf, Collectives, Device, Membership, Rank, Share},
    host,
    worker_protocol::RailEvent,
};

const LEAST_WORDS: usize = 1 << 14;
/// 256 MiB, from which on the recorded pairs' bandwidth is level.
const MOST_WORDS: usize = 1 << 26;
const NOTE_WORDS: usize = 2;

/// How long a sample lasts, and how many are taken.
#[derive(Clone, Copy)]
struct Effort(Duration, usize);

const OF_A_PAIR: Effort = Effort(Duration::from_millis(120), 5);
/// All-to-all only looks for suspects, among many peers.
const OF_ALL_TO_ALL: Effort = Effort(Duration::from_millis(40), 2);

struct Rail<'a, F: Collectives> {
    backend: &'a F,
    group: F::Group,
    device: F::Device,
    /// Each has what is sent, and then what is received.
    messages: BufferOf<F>,
    notes: BufferOf<F>,
    words: usize,
}

#[derive(Clone, Copy)]
struct Sample {
    words: usize,
    took: Duration,
    /// How long the two ends had no processor.
    waited: Duration,
}

/// `start_together` is called once the rail is connected to its first peer.
pub fn run<F: Collectives>(
    backend: &F,
    gpu: Option<u16>,
    membership: &Membership<'_>,
    start_together: impl FnOnce(),
    report: impl Fn(RailEvent),
) -> Result<()> {
    let device = backend.open(gpu)?;
    let capacity = device.capacity()?;
    let words = (capacity.total_bytes.min(capacity.free_bytes) / 32).clamp(LEAST_WORDS, MOST_WORDS);
    let messages = device.allocate(2 * words)?;
    let notes = device.allocate(2 * NOTE_WORDS)?;
    let (group, _) = backend.join(std::slice::from_ref(&device), Some(membership))?;
    let rail = Rail { backend, group, device, messages, notes, words };
    backend.fill_share(&rail.rank(words), &share(membership.place, 0, words))?;

    let effort = if membership.members.len() == 2 { OF_A_PAIR } else { OF_ALL_TO_ALL };
    let mut start_together = Some(start_together);
    for peer in assay_fabric::round_robin(membership.place, membership.members.len()) {
        report(RailEvent::Turned(peer));
        let most_words = words.min(rail.trade(peer, [words as u32, 0])?[0] as usize).max(LEAST_WORDS);
        start_together.take().into_iter().for_each(|wait| wait());
        let Sample { words: moved, took, waited } = rail.best_sample(peer, most_words, effort)?;
        let received = moved.min(most_words);
        let right = backend.count_right(&rail.rank(received), &[share(peer, words, received)])?;
        if right != received as u64 {
            let message =
                format!("{} words arrived wrong from {}", received as u64 - right, membership.members[peer].node);
            return Err(Problem::new(Cause::DeviceError, message));
        }
        let bandwidth = Finite::new(4.0 * moved as f64 / 1e9 / took.as_secs_f64()).unwrap_or_default().rounded(4);
        report(RailEvent::Timed(peer, bandwidth, (100.0 * waited.div_duration_f64(took)).min(100.0) as u8));
    }
    Ok(())
}

/// What the member at this place sends, as it lies from word `start` on.
fn share(place: usize, start: usize, words: usize) -> Share {
    Share { words: start..start + words, ranks: place..place + 1, first: 0, dtype: CollectiveType::Float, seed: 1 }
}

impl<F: Collectives> Rail<'_, F> {
    fn rank(&self, words: usize) -> Rank<'_, F> {
        Rank { device: &self.device, buffer: &self.messages, send: 0..words, receive: self.words..self.words + words }
    }

    /// Returns once the peer has come as far.
    fn meet(&self, peer: usize) -> Result<()> {
        let receive = NOTE_WORDS..2 * NOTE_WORDS;
        self.backend.swap(
            &self.group,
            peer,
            &Rank { device: &self.device, buffer: &self.notes, send: 0..NOTE_WORDS, receive },
        )?;
        self.device.wait()
    }

    fn trade(&self, peer: usize, own: [u32; NOTE_WORDS]) -> Result<[u32; NOTE_WORDS]> {
        let mut theirs = [0; NOTE_WORDS];
        self.device.write(&self.notes, &own)?;
        self.meet(peer)?;
        self.device.read(&self.notes, NOTE_WORDS, &mut theirs).map(|()| theirs)
    }

    /// The fastest, since other work can only slow a sample, and no sample gets past a slow link.
    fn best_sample(&self, peer: usize, most_words: usize, Effort(length, samples): Effort) -> Result<Sample> {
        let rate = |sample: &Sample| sample.words as f64 / sample.took.as_secs_f64();
        let mut best = self.sample(peer, LEAST_WORDS, most_words)?;
        let mut last = best;
        let mut counted = 0;
        while counted < samples {
            let worked = last.took.saturating_sub(last.waited).max(last.took / 4);
            let words = last.words as f64 * length.div_duration_f64(worked).clamp(1.0, 16.0);
            last = self.sample(peer, words as usize, most_words)?;
            if 2 * last.took >= length {
                best = if counted == 0 || rate(&last) > rate(&best) { last } else { best };
                counted += 1;
            }
        }
        Ok(best)
    }

    /// The clock stops only once the peer has all, which a buffer in between would otherwise hide.
    fn sample(&self, peer: usize, words: usize, most_words: usize) -> Result<Sample> {
        let message = self.rank(words.min(most_words));
        let repeats = words.div_ceil(most_words);
        let waited = || host::time_waiting_for_processor().unwrap_or_default();
        let waited_before = waited();
        self.meet(peer)?;
        let start = Instant::now();
        (0..repeats).try_for_each(|_| self.backend.swap(&self.group, peer, &message))?;
        self.meet(peer)?;
        let own = [start.elapsed(), waited().saturating_sub(waited_before)];
        let own = own.map(|time| u32::try_from(time.as_micros()).unwrap_or(u32::MAX));
        let theirs = self.trade(peer, own)?;
        Ok(Sample {
            words: repeats * message.send.len(),
            took: Duration::from_micros(own[0].max(theirs[0]).max(1).into()),
            waited: Duration::from_micros(u64::from(own[1]) + u64::from(theirs[1])),
        })
    }
}
