//! Which calls may go into the part of a window that is held back for others.

use super::Priority;

/// Only a call brings the news that could set budget free, so this part of the limit may go to calls that look.
const LOOKS: f64 = 0.04;
/// Urgent work holds nothing back for others until it has spent this part of the allowance by itself.
const UNDISPUTED: f64 = 0.2;

/// A call that the allowance and the counter both have room for.
pub(super) struct Claim {
    pub priority: Priority,
    pub allowance: f64,
    /// Whether it would go into what is held back.
    pub is_held: bool,
    /// How many calls in a row may look, if news is wanted.
    pub looks: Option<f64>,
}

/// For one window.
#[derive(Debug, Default)]
pub(super) struct Restraint {
    spent_urgently: u32,
    /// Calls in a row that went into what is held back.
    looks: u32,
}

impl Restraint {
    pub fn admit(&mut self, claim: Claim) -> bool {
        let is_urgent = claim.priority.is_urgent();
        let is_undisputed = is_urgent && f64::from(self.spent_urgently) < claim.allowance * UNDISPUTED;
        if !claim.is_held {
            self.looks = 0;
        } else if !is_undisputed {
            if claim.looks.is_none_or(|most| f64::from(self.looks) >= most) {
                return false;
            }
            self.looks += 1;
        }
        self.spent_urgently += u32::from(is_urgent);
        true
    }
}

/// Some are kept for later in the window, when a peer's burst that looked like a neighbour is over.
pub(super) fn most_looks(limit: u32, share: f64, elapsed: f64) -> f64 {
    (f64::from(limit) * (share * LOOKS)).floor().max(1.0) + (2.0 * elapsed).round()
}
