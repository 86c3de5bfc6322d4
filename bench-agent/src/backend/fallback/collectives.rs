//! The collectives over TCP, with one rank on each member. They go round a ring, so that each link carries just the
//! bytes that bus bandwidth counts.

use std::{cell::RefCell, ops::Range};

use assay_report::{
    Cause, Problem,
    plan::{Operation, Sweep},
};

use super::{Cpu, mesh::Mesh};
use crate::{
    Result,
    backend::{
        Collectives, Membership, Rank, Share,
        seeded::{self, Output},
    },
};

/// A broadcast is passed on in pieces of so many words, so that all links work at once.
const PIECE: usize = 1 << 16;

pub struct Ring {
    mesh: Mesh,
    /// The partial sums that are being sent and received.
    sums: RefCell<[Vec<u32>; 2]>,
}

impl Collectives for Cpu {
    type Group = Ring;

    fn join(&self, _: &[Self], membership: Option<&Membership<'_>>) -> Result<(Ring, String)> {
        let membership =
            membership.ok_or_else(|| Problem::new(Cause::NotMeasured, "the CPU has nobody to exchange with"))?;
        Ok((Ring { mesh: Mesh::connect(membership)?, sums: RefCell::default() }, "a TCP ring".to_owned()))
    }

    fn exchange(&self, ring: &Ring, sweep: Sweep, ranks: &[Rank<'_, Self>]) -> Result<()> {
        ranks.iter().try_for_each(|rank| ring.exchange(sweep, &mut rank.buffer.borrow_mut(), &rank.send, &rank.receive))
    }

    fn swap(&self, ring: &Ring, peer: usize, rank: &Rank<'_, Self>) -> Result<()> {
        ring.swap(&mut rank.buffer.borrow_mut(), peer, rank.send.clone(), peer, rank.receive.clone())
    }

    fn fill_share(&self, rank: &Rank<'_, Self>, share: &Share) -> Result<()> {
        rank.buffer.borrow_mut()[share.words.clone()].iter_mut().zip(words(share)).for_each(|(word, own)| *word = own);
        Ok(())
    }

    fn count_right(&self, rank: &Rank<'_, Self>, shares: &[Share]) -> Result<u64> {
        let buffer = rank.buffer.borrow();
        let pairs = shares.iter().flat_map(|share| buffer[share.words.clone()].iter().zip(words(share)));
        Ok(pairs.filter(|(word, expected)| *word == expected).count() as u64)
    }
}

fn words(share: &Share) -> impl Iterator<Item = u32> {
    let format = Output::of_collective(share.dtype);
    (share.first as u64..).map(move |index| seeded::share(format, share.seed, share.ranks.clone(), index))
}

impl Ring {
    fn exchange(&self, sweep: Sweep, buffer: &mut [u32], send: &Range<usize>, receive: &Range<usize>) -> Result<()> {
        let format = Output::of_collective(sweep.dtype);
        let own = self.part(receive, self.mesh.place);
        match sweep.operation {
            Operation::ReduceScatter => self.reduce_scatter(format, buffer, send, receive.clone()),
            Operation::AllReduce => {
                self.reduce_scatter(format, buffer, send, own)?;
                self.all_gather(buffer, receive)
            }
            Operation::AllGather => {
                buffer.copy_within(send.clone(), own.start);
                self.all_gather(buffer, receive)
            }
            Operation::Broadcast => self.broadcast(buffer, send, receive),
            Operation::AllToAll => {
                buffer.copy_within(self.part(send, self.mesh.place), own.start);
                (1..self.mesh.size()).try_for_each(|steps| {
                    let [to, from] = [self.mesh.ahead(steps), self.mesh.behind(steps)];
                    self.swap(buffer, to, self.part(send, to), from, self.part(receive, from))
                })
            }
        }
    }

    /// One member's part of these words.
    fn part(&self, whole: &Range<usize>, place: usize) -> Range<usize> {
        let length = whole.len() / self.mesh.size();
        whole.start + place * length..whole.start + (place + 1) * length
    }

    fn swap(
        &self,
        buffer: &mut [u32],
        to: usize,
        sent: Range<usize>,
        from: usize,
        received: Range<usize>,
    ) -> Result<()> {
        let parts = buffer.get_disjoint_mut([sent, received]);
        let [sent, received] = parts.map_err(|error| Problem::new(Cause::BenchmarkCrashed, error.to_string()))?;
        self.mesh.swap(to, sent, from, received)
    }

    /// Each part starts one past its owner, and gathers every member's input on its way round.
    fn reduce_scatter(&self, format: Output, buffer: &mut [u32], send: &Range<usize>, own: Range<usize>) -> Result<()> {
        let mesh = &self.mesh;
        let [outgoing, incoming] = &mut *self.sums.borrow_mut();
        incoming.resize(own.len(), 0);
        outgoing.resize(own.len(), 0);
        for step in 1..mesh.size() {
            let sent = if step == 1 { &buffer[self.part(send, mesh.behind(1))] } else { &outgoing[..] };
            let inputs = &buffer[self.part(send, mesh.behind(step + 1))];
            mesh.swap_with(mesh.ahead(1), sent, mesh.behind(1), incoming, |at, sums| add(format, sums, &inputs[at..]))?;
            std::mem::swap(outgoing, incoming);
        }
        buffer[own].copy_from_slice(outgoing);
        Ok(())
    }

    fn all_gather(&self, buffer: &mut [u32], whole: &Range<usize>) -> Result<()> {
        let mesh = &self.mesh;
        (1..mesh.size()).try_for_each(|step| {
            let [sent, received] = [step - 1, step].map(|steps| self.part(whole, mesh.behind(steps)));
            self.swap(buffer, mesh.ahead(1), sent, mesh.behind(1), received)
        })
    }

    fn broadcast(&self, buffer: &mut [u32], send: &Range<usize>, receive: &Range<usize>) -> Result<()> {
        let mesh = &self.mesh;
        let [next, previous] = [mesh.ahead(1), mesh.behind(1)];
        if mesh.place == 0 {
            buffer.copy_within(send.clone(), receive.start);
            return mesh.swap(next, &buffer[receive.clone()], previous, &mut []);
        }
        buffer[receive.clone()].chunks_mut(PIECE).try_for_each(|piece| {
            mesh.swap(next, &[], previous, piece)?;
            mesh.swap(next, if next == 0 { &[] } else { piece }, previous, &mut [])
        })
    }
}

fn add(format: Output, sums: &mut [u32], inputs: &[u32]) {
    let pairs = sums.iter_mut().zip(inputs);
    if format == Output::Fp32 {
        return pairs.for_each(|(sum, input)| *sum = (f32::from_bits(*sum) + f32::from_bits(*input)).to_bits());
    }
    for (sum, input) in pairs {
        *sum = format.pack(&[0, 1].map(|half| format.unpack(*sum, half) + format.unpack(*input, half)));
    }
}
