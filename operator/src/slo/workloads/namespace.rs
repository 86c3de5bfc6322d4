//! Sorts one namespace's objects into workloads, each under its top owner.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};

use super::{
    facts::{Facts, Group, Id, Phase, Pod, PodSet, Role},
    health::Recorded,
    members::{Listed, Member},
    meters::Tenant,
    workload::{Clock, Workload},
};

/// More owners than any controller stacks up. A tenant can write a circle of them.
const DEEPEST: u8 = 6;
/// How long an object waits for an owner whose watch may be about to start.
const ORPHAN: SignedDuration = SignedDuration::from_mins(1);
/// How soon a controller replaces a pod that the kubelet has turned away.
const AT_ONCE: SignedDuration = SignedDuration::from_secs(10);

#[derive(Debug, Default)]
pub struct Namespace {
    pub workloads: HashMap<Id, Workload>,
    /// The objects that have no workload yet.
    unsorted: HashMap<Id, Box<Member>>,
    /// An object stays with the workload that it was first seen in, so a pod that is orphaned does not wait again.
    workload_of: HashMap<Id, Id>,
    claims: HashMap<Id, Claim>,
    claims_changed: bool,
    /// When it last stood still for a broken watch.
    halted: Timestamp,
    /// A bit for each of `KINDS` that it has had.
    pub kinds: u32,
}

#[derive(Debug)]
struct Claim {
    gpus: u32,
    listed: Listed,
}

impl Namespace {
    pub fn is_empty(&self) -> bool {
        self.workloads.is_empty() && self.unsorted.is_empty() && self.claims.is_empty()
    }

    pub fn see(&mut self, id: Id, facts: Facts, listed: Listed, now: Timestamp) {
        self.kinds |= 1 << listed.kind;
        if let Role::Claim(gpus) = facts.role {
            if self.claims.insert(id, Claim { gpus, listed }).is_none() {
                self.claims_changed = true;
            }
            return;
        }
        // Controllers label a pod after it is made, and before it can be placed.
        let group = |facts: &Facts| facts.pod().filter(|pod| pod.node.is_none()).map(|pod| pod.group.clone());
        let was = self.member(id).and_then(|member| group(&member.facts));
        if was.zip(group(&facts)).is_some_and(|(was, is)| is.is_some() && was != is) {
            self.take_out(id);
        }
        match self.changing(id) {
            Some(member) => {
                member.update(facts, now);
                member.listed = listed;
            }
            None => _ = self.unsorted.insert(id, Box::new(Member { listed, ..Member::new(facts, now) })),
        }
    }

    /// It is kept a little longer, since the news of its owner or its pods may be behind.
    pub fn delete(&mut self, id: Id, at: Timestamp) {
        self.claims.remove(&id);
        self.changing(id).into_iter().for_each(|member| member.delete(at));
    }

    /// Deletes the objects of a kind that its last list did not bring.
    pub fn end_list(&mut self, listed: Listed, last_seen: Timestamp) {
        let is_missing = |own: Listed| own.kind == listed.kind && own.list < listed.list;
        self.claims.retain(|_, claim| !is_missing(claim.listed));
        let members = self.workloads.values().flat_map(|workload| &workload.members.0).chain(&self.unsorted);
        let missing: Vec<Id> = members.filter(|(_, member)| is_missing(member.listed)).map(|(id, _)| *id).collect();
        missing.into_iter().for_each(|id| self.delete(id, last_seen));
    }

    fn member(&self, id: Id) -> Option<&Member> {
        let members = self.workload_of.get(&id).and_then(|workload| self.workloads.get(workload));
        members.map_or(&self.unsorted, |workload| &workload.members.0).get(&id).map(|member| &**member)
    }

    fn changing(&mut self, id: Id) -> Option<&mut Box<Member>> {
        let Some(workload) = self.workload_of.get(&id) else { return self.unsorted.get_mut(&id) };
        let workload = self.workloads.get_mut(workload)?;
        workload.is_unsettled = true;
        workload.members.0.get_mut(&id)
    }

    fn take_out(&mut self, id: Id) {
        let Some(key) = self.workload_of.remove(&id) else { return };
        let Some(workload) = self.workloads.get_mut(&key) else { return };
        self.unsorted.extend(workload.members.0.remove_entry(&id));
        if workload.members.0.is_empty() {
            self.workloads.remove(&key);
        }
    }

    /// The workload of an object and its depth there. `None` while an owner of a watched kind has not been seen.
    fn place_of(&self, id: Id, steps: u8) -> Option<(Id, u8)> {
        let member = self.member(id)?;
        if let Some(workload) = self.workload_of.get(&id) {
            return Some((*workload, member.depth));
        }
        let below = |owner: Id| match self.member(owner) {
            Some(_) if steps < DEEPEST => {
                self.place_of(owner, steps + 1).map(|(top, depth)| (top, depth.saturating_add(1)))
            }
            Some(_) => None,
            // Its queue's entry stands in for it.
            None => self.workloads.contains_key(&owner).then_some((owner, 1)),
        };
        let owner = member.facts.owner;
        let is_queued = |top: Id| self.workloads.get(&top).is_some_and(|workload| workload.members.queue().is_some());
        let role = |id: Id| self.member(id).map(|member| &member.facts.role);
        let by_owner = match owner {
            Some(owner) if member.is_queue() => return below(owner.id).or(Some((owner.id, 1))),
            Some(owner) if owner.is_watched => Some(below(owner.id)?),
            Some(owner) if role(owner.id).is_none() => below(owner.id),
            _ => None,
        };
        // A cluster that is nobody's job is no workload, and its pods come and go by themselves.
        let by_owner = by_owner.filter(|(top, _)| !matches!(role(*top), Some(Role::Link)) || is_queued(*top));
        let by_group = || match member.facts.pod()?.group.as_ref()? {
            Group::Labelled(group, _) => Some((*group, 1)),
            // Volcano puts all replicas of a Deployment in one group, of which one is enough.
            Group::Scheduled(gang) if !is_queued(id) && self.member(*gang)?.facts.enough > Some(1) => below(*gang),
            Group::Scheduled(_) => None,
        };
        by_owner.or_else(by_group).or(Some((id, 0)))
    }

    /// A LimitRange or a webhook can give GPUs to the pods of an owner that asks for none, and so is never seen.
    fn has_unseen_owner(&self, id: Id, clock: Clock) -> bool {
        self.member(id).is_some_and(|member| {
            member.facts.pod().is_some()
                && member.gone.or(member.deleted).is_none()
                && member.first_seen.max(clock.watched_since) + ORPHAN <= clock.certain
                && member.facts.owner.is_some_and(|owner| self.member(owner.id).is_none())
        })
    }

    /// An object waits a moment for the others that may claim it, unless its owner has its workload.
    fn sort(&mut self, clock: Clock) {
        if self.unsorted.is_empty() {
            return;
        }
        let mut vacancies: HashMap<Id, Vec<(Id, Timestamp)>> = HashMap::new();
        let note = |vacancies: &mut HashMap<Id, Vec<(Id, Timestamp)>>, key: Id, rejected: &Member| {
            let ended = rejected.facts.pod().and_then(|pod| pod.phase.ended());
            if let Some((owner, ended)) = rejected.facts.owner.zip(ended) {
                vacancies.entry(owner.id).or_default().push((key, ended));
            }
        };
        for (key, workload) in &self.workloads {
            workload.rejected_pod().into_iter().for_each(|rejected| note(&mut vacancies, *key, rejected));
        }
        // Queues' entries first, since they tell which owners of other kinds are workloads.
        let order = self.unsorted.iter().map(|(id, member)| (!member.is_queue(), member.facts.created, *id));
        let mut unsorted: Vec<(bool, Timestamp, Id)> = order.collect();
        unsorted.sort_unstable();
        for (_, created, id) in unsorted {
            let alone = || (clock.sees_every_kind && self.has_unseen_owner(id, clock)).then_some((id, 0));
            let Some((mut key, mut depth)) = self.place_of(id, 0).or_else(alone) else { continue };
            let member = &self.unsorted[&id];
            let is_lone = key == id && member.facts.pod().is_some();
            let open = member.facts.owner.filter(|_| is_lone).and_then(|owner| vacancies.get_mut(&owner.id));
            if let Some((vacant, _)) = open.and_then(|open| open.pop_if(|(_, ended)| created <= *ended + AT_ONCE)) {
                (key, depth) = (vacant, 1);
            }
            // Stored times are cut to seconds.
            let is_due = member.first_seen.min(created + SignedDuration::from_secs(1)) <= clock.certain;
            if !is_due && !self.workloads.contains_key(&key) && !member.is_queue() {
                continue;
            }
            let Some(mut member) = self.unsorted.remove(&id) else { continue };
            if is_lone && member.is_rejected() {
                note(&mut vacancies, key, &member);
            }
            member.depth = depth;
            let workload = self.workloads.entry(key).or_default();
            workload.members.0.insert(id, member);
            workload.is_unsettled = true;
            self.workload_of.insert(id, key);
        }
        self.forget_orphans(clock.now);
    }

    fn forget_orphans(&mut self, now: Timestamp) {
        self.unsorted.retain(|_, member| member.gone.is_none_or(|gone| gone + ORPHAN > now));
        self.unsorted.shrink_to(2 * self.unsorted.len());
    }

    /// Counts nothing, and keeps what the other watches bring from piling up.
    pub fn stand_still(&mut self, now: Timestamp) {
        self.halted = now;
        self.forget_orphans(now);
    }

    /// Counts what is certain to have happened.
    pub fn advance(&mut self, clock: Clock, tenant: &mut Tenant) {
        let clock = Clock { watched_since: clock.watched_since.max(self.halted), ..clock };
        self.sort(clock);
        let asks = |set: &PodSet| set.gpus > 0 || set.claims.iter().any(|claim| self.claims.contains_key(claim));
        let claims_changed = std::mem::take(&mut self.claims_changed);
        self.workloads.retain(|_, workload| {
            workload.is_unsettled |= claims_changed && workload.lacks_gpus();
            let may_have_lost = workload.is_unsettled;
            workload.advance(clock, &asks, tenant);
            if may_have_lost && !workload.is_ending() {
                let forgotten =
                    workload.members.0.extract_if(|_, member| member.gone.is_some_and(|at| at <= clock.certain));
                forgotten.for_each(|(id, _)| _ = self.workload_of.remove(&id));
                workload.is_unsettled |= workload.members.all().any(|member| member.gone.is_some());
            }
            !workload.members.0.is_empty()
        });
    }

    fn live_pods(&self) -> impl Iterator<Item = (&Member, &Pod)> {
        let all = self.workloads.values().flat_map(|workload| workload.members.all());
        let live = all.chain(self.unsorted.values().map(|member| &**member)).filter(|member| member.gone.is_none());
        live.filter_map(|member| Some((member, member.facts.pod().filter(|pod| pod.phase.ended().is_none())?)))
    }

    /// Counts the GPU time that has just passed. A claim that pods share counts once.
    pub fn hold_gpus(&self, passed: Duration, verdict: &dyn Fn(&str) -> Option<Recorded>, tenant: &mut Tenant) {
        let mut counted = HashSet::new();
        for (member, pod) in self.live_pods() {
            let Some((node, placed)) = pod.node.as_deref().zip(member.facts.placed) else { continue };
            let claimed = pod.claims.iter().filter(|id| counted.insert(**id)).filter_map(|id| self.claims.get(id));
            let gpus = member.facts.gang.iter().map(|set| set.gpus).chain(claimed.map(|claim| claim.gpus));
            tenant.held(passed * gpus.fold(0, u32::saturating_add), placed, || verdict(node));
        }
    }

    pub fn running_pods(&self) -> usize {
        let has_gpus = |member: &Member| member.holds_gpus || member.facts.gang.iter().any(|set| set.gpus > 0);
        self.live_pods().filter(|(member, pod)| pod.phase == Phase::Running && has_gpus(member)).count()
    }
}
