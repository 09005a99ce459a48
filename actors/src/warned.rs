//! Keeps an actor that retries from repeating its Warning.

use crate::{
    cluster::{Event, EventTarget, Severity},
    reconcile::Pass,
};

/// A digest of the last Warning sent.
#[derive(Debug, Default)]
pub(crate) struct Warned(Option<u64>);

impl Warned {
    pub fn warn(&mut self, pass: &Pass, target: EventTarget, (component, reason): Source, message: String) {
        let digest = Some(plan::hash::stable(&[message.as_bytes()]));
        if std::mem::replace(&mut self.0, digest) != digest {
            pass.kube.event(Event { target, severity: Severity::Warning, component, reason, message });
        }
    }

    /// The trouble is over, so its return is news.
    pub fn clear(&mut self) {
        self.0 = None;
    }
}

/// An Event's component and reason.
pub(crate) type Source = (&'static str, &'static str);
