//! Which member a benchmark's failure is put down to. When one fails, all do, and most of them are healthy.

use assay_report::{Cause, Problem, roster::Member};
use serde::{Deserialize, Serialize};

use super::names;

/// How far a member is to blame for the way that its benchmark ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Blame {
    None,
    /// It was waiting for another member, or lost its connection to one.
    Stopped,
    /// Its failure may be of any member, as that of mpirun is.
    WholeJob,
    /// It ran out of time in the middle of work that needs every member.
    TimedOut,
    Own,
}

impl Blame {
    pub fn of(problem: Option<&Problem>) -> Self {
        match problem.map(|problem| problem.cause) {
            None => Self::None,
            Some(Cause::MemberLost) => Self::Stopped,
            Some(Cause::BenchmarkTimedOut) => Self::TimedOut,
            Some(_) => Self::Own,
        }
    }
}

/// The problem that the member at `place` reports, given the blame of each.
pub fn settle(own: Problem, place: usize, blames: &[Blame], members: &[Member]) -> Problem {
    let worst = blames.iter().copied().max().unwrap_or(Blame::None);
    let at_fault: Vec<usize> = (0..blames.len()).filter(|other| blames[*other] == worst).collect();
    let culprits = names(members, at_fault.iter().copied());
    if blames[place] < worst {
        return Problem::new(Cause::MemberLost, format!("it was stopped, since {culprits} could not go on"));
    }
    let subject = match worst {
        Blame::Own if at_fault.len() == members.len() => "on every member".to_owned(),
        Blame::Own if at_fault.len() > 1 => format!("on {culprits}; on {}", members[place].node),
        Blame::Own | Blame::TimedOut if at_fault.len() == 1 => culprits,
        _ => "no one member is shown to be the cause".to_owned(),
    };
    Problem::new(own.cause, format!("{subject}: {own}"))
}

#[cfg(test)]
mod tests {
    use super::{Blame::*, *};

    fn settled(blames: [Blame; 3]) -> [String; 3] {
        let members = ["a", "b", "c"].map(|node| Member { node: node.into(), address: [0; 4].into(), key: "".into() });
        [0, 1, 2]
            .map(|place| settle(Problem::new(Cause::DeviceError, "it broke"), place, &blames, &members).to_string())
    }

    #[test]
    fn a_member_is_named_only_where_it_stands_out() {
        let stopped = "it was stopped, since b could not go on";
        assert_eq!(settled([TimedOut, Own, Stopped]), [stopped, "b: it broke", stopped]);
        assert_eq!(settled([Stopped, TimedOut, Stopped])[1], "b: it broke");
        assert_eq!(settled([Own; 3])[0], "on every member: it broke");
        assert_eq!(settled([Stopped, Own, Own])[1], "on b, c; on b: it broke");
        for unknown in [[TimedOut; 3], [TimedOut, TimedOut, Stopped], [WholeJob, Stopped, None]] {
            assert_eq!(settled(unknown)[0], "no one member is shown to be the cause: it broke");
        }
    }
}
