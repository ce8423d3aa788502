use onceward_protocol::CallOutcome;

use crate::{Error, Response};

/// Converts the result of `send` for a server's foreign step, so that both hops are safe.
///
/// ```no_run
/// # use onceward_client::{CallOutcome, Client, IntoOutcome, Response};
/// # async fn step(client: Client, step_key: &str) -> CallOutcome<Response> {
/// client.post("/charges").key(step_key).body("…").send().await.into_outcome()
/// # }
/// ```
pub trait IntoOutcome {
    /// A final response is done, whatever its status, and [`Error::NotDone`] is not done.
    ///
    /// A write's bare 403 or 404 is not done too, also when it is read from the journal. It may come from in front of
    /// the API's deduplication, and must not pass for the result of a call that the step made before a crash.
    fn into_outcome(self) -> CallOutcome<Response>;
}

impl IntoOutcome for Result<Response, Error> {
    fn into_outcome(self) -> CallOutcome<Response> {
        match self {
            Ok(response) if response.refused => CallOutcome::NotDone,
            Ok(response) => CallOutcome::Done(response),
            Err(Error::NotDone(_)) => CallOutcome::NotDone,
            // A journal that cannot be read may hide an earlier attempt under the same key.
            Err(Error::Unknown(_) | Error::NoAnswer(_) | Error::Journal(_)) => CallOutcome::Lost,
            Err(Error::InvalidRequest(why)) => CallOutcome::Unrecognized(format!("invalid request: {why}")),
            Err(other) => CallOutcome::Unrecognized(other.to_string()),
        }
    }
}
