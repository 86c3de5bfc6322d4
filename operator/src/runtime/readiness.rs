//! Readiness: every watch that the operator cannot work without has listed its objects.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, PoisonError},
};

#[derive(Clone, Default)]
pub struct Readiness(Arc<Mutex<BTreeSet<String>>>);

impl Readiness {
    pub fn set_awaited(&self, what: &str, awaited: bool) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if awaited {
            all.insert(what.to_owned());
        } else {
            all.remove(what);
        }
    }

    pub fn awaited(&self) -> Vec<String> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }
}
