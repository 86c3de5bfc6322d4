//! A plain TCP connection between each two members. Encryption would be measured with the network.

use std::{
    cell::OnceCell,
    io::{self, ErrorKind, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    os::fd::AsFd,
    sync::mpsc::{self, Receiver},
    time::Duration,
};

use assay_report::{Cause, Problem};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::{Result, backend::Membership, group::unusable};

/// A member sends its password with its first packet.
const PASSWORD_PATIENCE: Duration = Duration::from_secs(3);

type Password = [u8; 16];

pub struct Mesh {
    pub place: usize,
    /// By place.
    members: Vec<Peer>,
    /// Those who have dialled, each with the password that it gave.
    callers: Receiver<(Password, TcpStream)>,
}

struct Peer {
    node: String,
    address: SocketAddr,
    password: Password,
    link: OnceCell<TcpStream>,
}

impl Mesh {
    /// Links are made at first use, as NCCL's are, so that a dead path holds up only those who take it.
    pub fn connect(membership: &Membership<'_>) -> Result<Self> {
        let Membership { members, place, .. } = *membership;
        let listener = TcpListener::bind((members[place].address, 0)).map_err(unusable)?;
        let password = ring::rand::generate::<Password>(&ring::rand::SystemRandom::new()).map_err(unusable)?.expose();
        let endpoints = membership.gather((listener.local_addr().map_err(unusable)?, password))?;
        // Each caller has a thread of its own, so that one that says nothing holds up no other.
        let (greeted, callers) = mpsc::channel();
        std::thread::spawn(move || {
            for mut link in listener.incoming().flatten() {
                let greeted = greeted.clone();
                let greet = move || {
                    let mut given = Password::default();
                    link.set_read_timeout(Some(PASSWORD_PATIENCE)).and_then(|()| link.read_exact(&mut given)).ok()?;
                    greeted.send((given, link)).ok()
                };
                std::thread::Builder::new().spawn(greet).ok();
            }
        });
        let members = members.iter().zip(endpoints).map(|(member, (address, password))| Peer {
            node: member.node.to_string(),
            address,
            password,
            link: OnceCell::new(),
        });
        Ok(Self { place, members: members.collect(), callers })
    }

    /// Each member dials those before it, and proves who it is by a password that only members have heard.
    fn link(&self, other: usize) -> Result<&TcpStream> {
        loop {
            if let Some(link) = self.members[other].link.get() {
                return Ok(link);
            }
            let (peer, link) = if other < self.place {
                let mut link = TcpStream::connect(self.members[other].address).map_err(|it| self.lost(other, &it))?;
                link.write_all(&self.members[self.place].password).map_err(|error| self.lost(other, &error))?;
                (Some(&self.members[other]), link)
            } else {
                let (given, link) = self.callers.recv().map_err(unusable)?;
                (self.members[self.place + 1..].iter().find(|peer| peer.password == given), link)
            };
            if let Some(peer) = peer {
                link.set_nodelay(true).and_then(|()| link.set_nonblocking(true)).map_err(unusable)?;
                peer.link.get_or_init(|| link);
            }
        }
    }

    pub fn size(&self) -> usize {
        self.members.len()
    }

    /// The place so many further round the ring.
    pub fn ahead(&self, steps: usize) -> usize {
        (self.place + steps) % self.size()
    }

    pub fn behind(&self, steps: usize) -> usize {
        self.ahead(self.size() - steps % self.size())
    }

    /// Sends to one member while it receives from another.
    pub fn swap(&self, to: usize, sent: &[u32], from: usize, received: &mut [u32]) -> Result<()> {
        self.swap_with(to, sent, from, received, |_, _| ())
    }

    /// `arrived` gets each run of words as it comes, with its offset, so that the link need not rest while it works.
    pub fn swap_with(
        &self,
        to: usize,
        sent: &[u32],
        from: usize,
        received: &mut [u32],
        mut arrived: impl FnMut(usize, &mut [u32]),
    ) -> Result<()> {
        // It dials before it waits to be dialled.
        self.link(to.min(from))?;
        let outward = self.link(to)?;
        let inward = self.link(from)?;
        let mut sent: &[u8] = bytemuck::cast_slice(sent);
        let mut filled = 0;
        loop {
            if !sent.is_empty() {
                sent = &sent[moved((&mut &*outward).write(sent)).map_err(|error| self.lost(to, &error))?..];
            }
            if filled < 4 * received.len() {
                let room = &mut bytemuck::cast_slice_mut(received)[filled..];
                let first = filled / 4;
                filled += moved((&mut &*inward).read(room)).map_err(|error| self.lost(from, &error))?;
                arrived(first, &mut received[first..filled / 4]);
            }
            let writable = (!sent.is_empty()).then(|| PollFd::new(outward.as_fd(), PollFlags::POLLOUT));
            let readable = (filled < 4 * received.len()).then(|| PollFd::new(inward.as_fd(), PollFlags::POLLIN));
            let mut awaited: Vec<PollFd<'_>> = writable.into_iter().chain(readable).collect();
            if awaited.is_empty() {
                return Ok(());
            }
            poll(&mut awaited, PollTimeout::NONE).ok();
        }
    }

    fn lost(&self, other: usize, error: &io::Error) -> Problem {
        Problem::new(Cause::MemberLost, format!("the connection to {} broke: {error}", self.members[other].node))
    }
}

/// The bytes that a read or a write moved without waiting.
fn moved(result: io::Result<usize>) -> io::Result<usize> {
    match result {
        Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(0),
        result => result,
    }
}
