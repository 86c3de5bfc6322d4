//! Carries each member's messages to all, itself included. They pass through the leader, so all see one order.

use std::{
    net::TcpListener,
    sync::{Arc, mpsc as blocking},
    time::Duration,
};

use assay_report::{Cause, Problem, roster::Member};
use serde::{Deserialize, Serialize};
use tokio::{
    sync::mpsc::{self, UnboundedReceiver, UnboundedSender},
    time::timeout,
};

use super::{
    blame::Blame,
    meeting::{Link, Meeting, unusable},
    wire::{self, Outlet, line},
};
use crate::Result;

/// How long a member that leaves waits for the others to have read its last words.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Message {
    /// The sender's part of the next gathering.
    Value(serde_json::Value),
    /// What mpirun wants run on the member at this place.
    Run(usize, String),
    /// The sender has ended the benchmark.
    Ended(Blame),
    /// The group cannot go on.
    BrokenUp(Problem),
}

/// A message, with its sender's place.
pub type Sent = (usize, Message);

pub struct Bus {
    pub outbox: UnboundedReceiver<Message>,
    pub inbox: blocking::Sender<Sent>,
    /// After so long without a sign of life, a member is lost.
    pub silence: Duration,
}

impl Bus {
    /// Tells `met` how the meeting went, and then works until the outbox closes.
    #[tokio::main(flavor = "current_thread")]
    pub async fn serve(mut self, meeting: Meeting, listener: TcpListener, met: blocking::Sender<Result<()>>) {
        let (links, absent) = match self.meet(&meeting, listener).await {
            Ok(met) => met,
            Err(problem) => return drop(met.send(Err(problem))),
        };
        let leads = meeting.place == 0;
        // The leader can tell which member is silent, so it must be the first to say so.
        let silence = if leads { self.silence } else { self.silence + CLOSE_TIMEOUT };
        let (arrivals, mut arrived) = mpsc::unbounded_channel();
        let open = |(place, link): (usize, Link)| open(link, place, &meeting.members[place], silence, arrivals.clone());
        let peers: Vec<Outlet> = links.into_iter().map(open).collect();
        drop(arrivals);
        let tell = |line: Arc<str>| peers.iter().for_each(|peer| drop(peer.send(line.clone())));
        absent.iter().for_each(|problem| tell(line(&(0, Message::BrokenUp(problem.clone())))));
        met.send(absent.map_or(Ok(()), Err)).ok();
        loop {
            let (sent, is_own) = tokio::select! {
                own = self.outbox.recv() => match own {
                    Some(message) => ((meeting.place, message), true),
                    None => break,
                },
                Some((from, (author, message))) = arrived.recv() => ((if leads { from } else { author }, message), false),
            };
            if leads || is_own {
                tell(line(&sent));
            }
            if leads || !is_own {
                self.inbox.send(sent).ok();
            }
        }
        drop(peers);
        timeout(CLOSE_TIMEOUT, async { while arrived.recv().await.is_some() {} }).await.ok();
    }

    async fn meet(&self, meeting: &Meeting, listener: TcpListener) -> Result<(Vec<(usize, Link)>, Option<Problem>)> {
        if meeting.place > 0 {
            drop(listener);
            return Ok((vec![(0, meeting.join().await?)], None));
        }
        let listener = listener.set_nonblocking(true).and_then(|()| tokio::net::TcpListener::from_std(listener));
        meeting.receive(listener.map_err(unusable)?).await
    }
}

/// What the member at `place` says goes to `arrivals`, and at last that it is lost.
fn open(
    link: Link,
    place: usize,
    member: &Member,
    silence: Duration,
    arrivals: UnboundedSender<(usize, Sent)>,
) -> Outlet {
    let node = member.node.clone();
    wire::open(link, silence, move |line| {
        let sent = match line {
            Ok(line) => serde_json::from_str(line).ok(),
            Err(fate) => Some((place, Message::BrokenUp(Problem::new(Cause::MemberLost, format!("{node} {fate}"))))),
        };
        sent.into_iter().for_each(|sent| drop(arrivals.send((place, sent))));
    })
}
