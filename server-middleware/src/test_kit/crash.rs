//! Crashes an operation at each step boundary in turn.

use std::fmt::{self, Debug};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::StatusCode;
use tokio::sync::watch;

use crate::engine::{Boundary, Owner, WATCHER, Watcher};
use crate::store::StoreError;
use crate::{Inspection, Note, ParkCause, State};

/// How often an operation is sent before it counts as stuck.
const SENDS: usize = 10;

/// One crash that an operation came through.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Crash {
    /// The step's name, or `finish`. `None` once the handler has returned.
    pub step: Option<String>,
    /// Where in that step.
    pub boundary: Boundary,
    /// Whether the record parked, as an [`at_most_once`](crate::Foreign::at_most_once) step's does when its call is
    /// in doubt. The effects of such a run are not compared.
    pub parked: bool,
}

/// An operation did not come through a crash.
#[derive(Clone, thiserror::Error)]
#[error("{}: {problem}", crash.as_ref().map_or("without a crash".into(), |crash| format!("after {crash}")))]
#[non_exhaustive]
pub struct CrashFailure {
    /// Which crash. `None` if the undisturbed run went wrong.
    pub crash: Option<Crash>,
    /// What went wrong.
    pub problem: String,
}

/// Shows that an operation has the same effects wherever it crashes.
///
/// It runs the operation once undisturbed, and then once for each boundary of each step, under a new key each time.
/// The attempt is cut off at that boundary, and the request is sent again until its record is finished. Every run
/// must end with the undisturbed one's status and effects. So an effect outside a step, which a retry repeats or a
/// crash skips, fails the test, as does a step that declares more than its provider gives.
///
/// - `send` sends the request under the key that it is given. It must call the router or the
///   [`Consumer`](crate::Consumer) directly, not through a socket or another task.
/// - `effects` says what has happened under that key, in a form that is equal between keys: counts, not ids.
///
/// A crash unwinds the handler, which rolls back its transaction. No lease and no margin is waited out.
///
/// ```
/// use std::sync::Mutex;
///
/// use axum::{Router, body::Body, http::Request, routing::post};
/// use onceward_server::test_kit::crash_at_each_step;
/// use onceward_server::{CallOutcome, Idempotency, MemoryStore, Operation, Policy, Scope};
/// use tower::ServiceExt;
///
/// static SENT: Mutex<Vec<String>> = Mutex::new(Vec::new());
///
/// async fn invite(op: Operation, guest: String) -> Result<(), onceward_server::StepError> {
///     op.foreign("mailed").at_most_once(async |_| CallOutcome::Done(SENT.lock().unwrap().push(guest))).await
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), tower::BoxError> {
/// let idempotency = Idempotency::new(MemoryStore::new(), Scope::global());
/// let app = Router::new().route("/", post(invite)).layer(idempotency.layer_with(Policy::resumable())?);
/// crash_at_each_step(
///     async |key| {
///         let request = Request::post("/").header("idempotency-key", key).body(Body::from(key.to_owned()));
///         app.clone().oneshot(request.unwrap()).await
///     },
///     async |key| SENT.lock().unwrap().iter().filter(|guest| *guest == key).count(),
/// )
/// .await?;
/// # Ok(()) }
/// ```
pub async fn crash_at_each_step<T, E: PartialEq + Debug>(
    mut send: impl AsyncFnMut(&str) -> T,
    mut effects: impl AsyncFnMut(&str) -> E,
) -> Result<Vec<Crash>, CrashFailure> {
    let undisturbed = Run::new(None);
    let record =
        undisturbed.finish(&mut send).await.map_err(|problem| CrashFailure { crash: None, problem })?;
    if record.state != State::Finished {
        return Err(CrashFailure { crash: None, problem: unfinished(&record) });
    }
    let expected = (record.status, effects(&undisturbed.key).await);
    let Course { steps, passed, .. } = undisturbed.course.borrow().clone();

    let mut crashes = Vec::new();
    for (position, boundary) in passed {
        let mut crash = Crash { step: steps[position].clone(), boundary, parked: false };
        let run = Run::new(Some((position, boundary)));
        let verdict = match run.finish(&mut send).await {
            Ok(_) if run.course.borrow().target.is_some() => {
                Err("this run never got there: its steps differ from the first run's".into())
            }
            Ok(record) if has_lost_a_call(&record) => Ok(true),
            Ok(record) => compare(&record, effects(&run.key).await, &expected).map(|()| false),
            Err(problem) => Err(problem),
        };
        crash.parked = verdict.map_err(|problem| CrashFailure { crash: Some(crash.clone()), problem })?;
        crashes.push(crash);
    }
    Ok(crashes)
}

fn compare<E: PartialEq + Debug>(
    record: &Inspection,
    effects: E,
    (status, expected): &(Option<StatusCode>, E),
) -> Result<(), String> {
    if record.state != State::Finished {
        Err(unfinished(record))
    } else if effects != *expected {
        Err(format!("the effects are {effects:?}, and without a crash {expected:?}"))
    } else if record.status != *status {
        Err(format!("the status is {:?}, and without a crash {status:?}", record.status))
    } else {
        Ok(())
    }
}

fn has_lost_a_call(record: &Inspection) -> bool {
    record.state == State::Parked
        && matches!(record.notes.last(), Some(Note::Parked { cause: ParkCause::CallLost, .. }))
}

fn unfinished(record: &Inspection) -> String {
    format!("the operation did not finish: {record:?}")
}

/// One operation, with all its attempts.
struct Run {
    key: String,
    course: watch::Sender<Course>,
}

/// Steps go by their order of appearance, since a name may hold an id that differs between runs.
#[derive(Clone, Default)]
struct Course {
    owner: Option<Owner>,
    steps: Vec<Option<String>>,
    passed: Vec<(usize, Boundary)>,
    /// Where to crash, until that has happened.
    target: Option<(usize, Boundary)>,
    crashed: bool,
    calls_out: usize,
}

impl Run {
    fn new(target: Option<(usize, Boundary)>) -> Arc<Self> {
        let key = format!("crash-{:016x}", rand::random::<u64>());
        Arc::new(Self { key, course: watch::Sender::new(Course { target, ..Course::default() }) })
    }

    /// Sends until the record is at rest.
    async fn finish<T>(
        self: &Arc<Self>,
        send: &mut impl AsyncFnMut(&str) -> T,
    ) -> Result<Inspection, String> {
        let mut sends = 0;
        loop {
            drop(WATCHER.scope(self.clone(), async { send(&self.key).await }).await);
            sends += 1;
            let owner = self.course.borrow().owner.clone().ok_or(
                "no attempt began: `send` must call a resumable route or a consumer directly, with an identity \
                 and the key that it is given",
            )?;
            let record = released(&owner).await.map_err(|error| crate::engine::describe(&error))?;
            if sends == SENDS || matches!(record.state, State::Finished | State::Parked) {
                return Ok(record);
            }
        }
    }
}

/// A streamed response is settled after `send` has returned.
async fn released(owner: &Owner) -> Result<Inspection, StoreError> {
    loop {
        let record = owner.engine.records.read(&owner.id).await?;
        let record = record.ok_or_else(|| StoreError::refused("the record was reaped during the test"))?;
        if record.state != State::Running {
            return Inspection::new(owner.id.clone(), record);
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

impl Course {
    fn pass(&mut self, step: Option<&str>, boundary: Boundary) {
        let position = self.steps.iter().position(|known| known.as_deref() == step).unwrap_or_else(|| {
            self.steps.push(step.map(str::to_owned));
            self.steps.len() - 1
        });
        if !self.passed.contains(&(position, boundary)) {
            self.passed.push((position, boundary));
        }
        self.crashed |= self.target.take_if(|target| *target == (position, boundary)).is_some();
        match boundary {
            Boundary::Intent if !self.crashed => self.calls_out += 1,
            Boundary::Call => self.calls_out = self.calls_out.saturating_sub(1),
            _ => {}
        }
    }
}

impl Watcher for Run {
    /// The first record is the operation's. A service that it calls in the same task is left alone.
    fn follows(&self, owner: &Owner) -> bool {
        self.course.send_if_modified(|course| {
            let follows = course.owner.get_or_insert_with(|| owner.clone()).id == owner.id;
            if follows {
                (course.crashed, course.calls_out) = (false, 0);
            }
            follows
        })
    }

    fn crashes<'a>(&'a self, step: Option<&'a str>, boundary: Boundary) -> BoxFuture<'a, bool> {
        Box::pin(async move {
            self.course.send_modify(|course| course.pass(step, boundary));
            // Joined calls come back first, unrecorded. Then none can land late, and no margin is needed.
            let mut course = self.course.subscribe();
            let quiet = |course: &Course| !course.crashed || course.calls_out == 0;
            tokio::task::unconstrained(course.wait_for(quiet)).await.is_ok_and(|course| course.crashed)
        })
    }
}

impl fmt::Display for Crash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.step {
            Some(step) => write!(f, "a crash in the step {step:?}, {}", self.boundary),
            None => write!(f, "a crash in the handler, {}", self.boundary),
        }
    }
}

/// The message, since that is what a failed test prints.
impl Debug for CrashFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
