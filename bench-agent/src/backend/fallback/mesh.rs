//! A plain TCP connection between each two members. Encryption would be measured with the network.

use std::{
    io::{self, ErrorKind, Read, Write},
    net::{TcpListener, TcpStream},
    os::fd::AsFd,
    time::Duration,
};

use assay_report::{Cause, Problem};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::{Result, backend::Company, group::unusable};

/// A member sends its password with its first packet.
const PASSWORD_PATIENCE: Duration = Duration::from_secs(3);

type Password = [u8; 16];

pub struct Mesh {
    pub place: usize,
    /// By place, each with its node's name.
    links: Vec<(Option<TcpStream>, String)>,
}

impl Mesh {
    /// Each member dials those before it, and proves who it is by a password that only members have heard.
    pub fn connect(company: &Company<'_>) -> Result<Self> {
        let Company { members, place, .. } = *company;
        let listener = TcpListener::bind((members[place].address, 0)).map_err(unusable)?;
        let password = ring::rand::generate::<Password>(&ring::rand::SystemRandom::new()).map_err(unusable)?.expose();
        let doors = company.gather((listener.local_addr().map_err(unusable)?, password))?;
        let mut mesh = Self { place, links: members.iter().map(|member| (None, member.node.to_string())).collect() };
        for (other, (address, _)) in doors.iter().enumerate().take(place) {
            let dialled = TcpStream::connect(address).and_then(|mut link| link.write_all(&password).map(|()| link));
            mesh.links[other].0 = Some(dialled.map_err(|error| mesh.lost(other, &error))?);
        }
        // Each caller has a thread of its own, so that one that says nothing holds up no other.
        let (callers, called) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            for mut link in listener.incoming().flatten() {
                let callers = callers.clone();
                let greet = move || {
                    let mut given = Password::default();
                    link.set_read_timeout(Some(PASSWORD_PATIENCE)).and_then(|()| link.read_exact(&mut given)).ok()?;
                    callers.send((given, link)).ok()
                };
                std::thread::Builder::new().spawn(greet).ok();
            }
        });
        while mesh.links[place + 1..].iter().any(|(link, _)| link.is_none()) {
            let (given, link) = called.recv().map_err(unusable)?;
            if let Some(other) = (place + 1..members.len()).find(|other| doors[*other].1 == given) {
                mesh.links[other].0.get_or_insert(link);
            }
        }
        for link in mesh.links.iter().flat_map(|(link, _)| link) {
            link.set_nodelay(true).and_then(|()| link.set_nonblocking(true)).map_err(unusable)?;
        }
        Ok(mesh)
    }

    pub fn size(&self) -> usize {
        self.links.len()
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
        let (Some(outward), Some(inward)) = (&self.links[to].0, &self.links[from].0) else {
            return Err(unusable("a member has no link to itself"));
        };
        let mut sent: &[u8] = bytemuck::cast_slice(sent);
        let mut received: &mut [u8] = bytemuck::cast_slice_mut(received);
        loop {
            if !sent.is_empty() {
                sent = &sent[moved((&mut &*outward).write(sent)).map_err(|error| self.lost(to, &error))?..];
            }
            if !received.is_empty() {
                let bytes = moved((&mut &*inward).read(received)).map_err(|error| self.lost(from, &error))?;
                received = &mut received[bytes..];
            }
            let writable = (!sent.is_empty()).then(|| PollFd::new(outward.as_fd(), PollFlags::POLLOUT));
            let readable = (!received.is_empty()).then(|| PollFd::new(inward.as_fd(), PollFlags::POLLIN));
            let mut awaited: Vec<PollFd<'_>> = writable.into_iter().chain(readable).collect();
            if awaited.is_empty() {
                return Ok(());
            }
            poll(&mut awaited, PollTimeout::NONE).ok();
        }
    }

    fn lost(&self, other: usize, error: &io::Error) -> Problem {
        Problem::new(Cause::MemberLost, format!("the connection to {} broke: {error}", self.links[other].1))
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
