use crate::abi::{self, Outcome};
use std::fmt;

/// What a phase returns. `Ok` goes on to the next phase.
pub type Result<T = ()> = std::result::Result<T, Error>;

/// Ends a pass. `?` makes one of any other error, and the pass is then retried with backoff.
#[derive(Clone, Debug)]
#[must_use = "a phase ends with an outcome only if it returns it"]
pub struct Error {
    outcome: Outcome,
    reason: String,
    message: String,
    fields: Vec<abi::FieldError>,
    failures: Vec<abi::ApplyFailure>,
}

impl Error {
    fn new(outcome: Outcome, reason: &str, message: String) -> Self {
        Self { outcome, reason: reason.into(), message, fields: Vec::new(), failures: Vec::new() }
    }

    /// Not yet. The next pass comes when anything that this one read changes, or after 30 seconds. A reason is CamelCase.
    pub fn wait(reason: &str, message: impl Into<String>) -> Self {
        Self::new(Outcome::Wait, reason, message.into())
    }

    /// The object cannot work as specified. The next pass comes only on change.
    pub fn stop(reason: &str, message: impl Into<String>) -> Self {
        Self::new(Outcome::Stop, reason, message.into())
    }

    /// Leaves the object alone: no further phase, finalizer, prune or Ready condition.
    pub fn skip(reason: &str, message: impl Into<String>) -> Self {
        Self::new(Outcome::Skip, reason, message.into())
    }

    /// An ordinary failure with a reason of your choice.
    pub fn retry(reason: &str, message: impl Into<String>) -> Self {
        Self::new(Outcome::Retry, reason, message.into())
    }

    /// [`Error::stop`] for one field, such as `spec.ports[0].name`.
    pub fn invalid(field: &str, message: impl Into<String>) -> Self {
        Self::stop("Invalid", "").and_invalid(field, message)
    }

    /// Adds another field to an [`Error::invalid`].
    pub fn and_invalid(mut self, field: &str, message: impl Into<String>) -> Self {
        let message = message.into();
        self.message = format!("{}\n{field}: {message}", self.message).trim_start().into();
        self.fields.push(abi::FieldError { field: field.into(), message });
        self
    }

    /// Puts a text before the message, and keeps the outcome and the reason.
    pub fn context(mut self, text: &str) -> Self {
        self.message = format!("{text}: {}", self.message);
        self
    }

    /// For a failed host call, this is a Kubernetes status reason such as `Conflict`.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// Each object that an apply could not write.
    pub fn failures(&self) -> &[abi::ApplyFailure] {
        &self.failures
    }

    pub(crate) fn end(self, output: &mut abi::RunOutput) {
        output.outcome = Some(self.outcome);
        output.reason = self.reason;
        output.message = self.message;
        output.fields = self.fields;
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

// Like anyhow's, this type cannot be a std::error::Error itself and have this too.
impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::retry("", error.to_string())
    }
}

impl From<abi::Error> for Error {
    fn from(error: abi::Error) -> Self {
        Self { failures: error.failures, ..Self::retry(&error.reason, error.message) }
    }
}
