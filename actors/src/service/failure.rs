//! Why a Service is not served as it asks.

use plan::service::{Invalid, status::Reason};

use crate::Error;

pub struct Failure {
    pub reason: Reason,
    pub error: Error,
}

impl Failure {
    pub fn new(reason: Reason, message: String) -> Self {
        Self { reason, error: Error::Unservable(message) }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let is_refusal =
            matches!(error, Error::Setting(_)) || error.linode().is_some_and(|it| !it.problems().is_empty());
        Self { reason: if is_refusal { Reason::LinodeRefused } else { Reason::SyncFailed }, error }
    }
}

impl From<Invalid> for Failure {
    fn from(invalid: Invalid) -> Self {
        Self::new(Reason::InvalidSettings, invalid.to_string())
    }
}
