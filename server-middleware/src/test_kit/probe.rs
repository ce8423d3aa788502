//! Proof that the layer is on. Deduplication fails silently: a route without it answers every request happily.

use std::fmt;

use bytes::Bytes;
use futures_util::future::join;
use http::{Request, Response};
use http_body_util::BodyExt;
use onceward_protocol::{ProblemCode, header};
use tower::{BoxError, Service, ServiceExt};

/// What one of the probe's requests must carry. Everything else in them must be the same.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Trial {
    /// The key, to be put wherever the route reads it. It is new for each probe.
    pub key: String,
    /// Who sends the request: 0 or 1, for two accounts that may both use the route.
    pub caller: usize,
    /// 100 or 200, to be put in the body.
    pub amount: u32,
}

/// A way in which a route is not protected.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Flaw {
    /// A retry ran the handler again.
    #[error("a retry ran the handler again: is the layer on this route, enforcing, and given the key?")]
    RunsTwice,
    /// A key was accepted with another body.
    #[error("the key was accepted with another amount: does the fingerprint cover the body?")]
    AcceptsChangedBody,
    /// One caller met another's record.
    #[error("a second caller met the first one's record: does the scope name the account?")]
    ReplaysAcrossCallers,
    /// A request got an answer that shows neither protection nor the lack of it.
    #[error("nothing is proved, since {0}")]
    Inconclusive(String),
}

/// A route that did not pass the [`probe`].
#[derive(Clone, thiserror::Error)]
#[error("the route failed the probe{}", .flaws.iter().map(|flaw| format!("\n- {flaw}")).collect::<String>())]
#[non_exhaustive]
pub struct ProbeFailure {
    /// All that was found.
    pub flaws: Vec<Flaw>,
}

/// Reads well when a test unwraps it.
impl fmt::Debug for ProbeFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Fails if a route of your real router runs twice, accepts a changed body, or replays across two callers.
///
/// `request` builds a request that the route answers with success. The probe sends it twice at once, then again, then
/// with another amount, then from another caller. On a protected route the handler runs once for each caller.
///
/// ```
/// # use axum::{Router, extract::Request, middleware::map_request, routing::post};
/// # use onceward_server::{Idempotency, MemoryStore, Scope, test_kit};
/// # #[derive(Clone)] struct User(String);
/// # fn app() -> Router {
/// #     let idempotency = Idempotency::new(MemoryStore::new(), Scope::from_extension(|user: &User| user.0.clone()));
/// #     let auth = map_request(async |mut request: Request| {
/// #         let user = User(request.headers()["authorization"].to_str().unwrap().into());
/// #         request.extensions_mut().insert(user);
/// #         request
/// #     });
/// #     Router::new().route("/charges", post(async || "charged")).layer(idempotency.layer()).layer(auth)
/// # }
/// # #[tokio::main] async fn main() -> Result<(), test_kit::ProbeFailure> {
/// test_kit::probe(app(), |trial| {
///     Request::post("/charges")
///         .header("authorization", ["Bearer alice", "Bearer bob"][trial.caller])
///         .header("idempotency-key", trial.key)
///         .body(format!(r#"{{"amount": {}}}"#, trial.amount))
///         .unwrap()
/// })
/// .await
/// # }
/// ```
pub async fn probe<S, B, R>(
    router: S,
    mut request: impl FnMut(Trial) -> Request<B>,
) -> Result<(), ProbeFailure>
where
    S: Service<Request<B>, Response = Response<R>, Error: Into<BoxError>> + Clone,
    R: http_body::Body<Error: Into<BoxError>>,
{
    let key = format!("probe-{:032x}", rand::random::<u128>());
    let mut send =
        |caller, amount| exchange(router.clone(), request(Trial { key: key.clone(), caller, amount }));
    let (a, b) = join(send(0, 100), send(0, 100)).await;
    let (first, twin) =
        if matches!(b, Answer::Ran(_)) && !matches!(a, Answer::Ran(_)) { (b, a) } else { (a, b) };
    if !matches!(first, Answer::Ran(_)) {
        return Err(ProbeFailure {
            flaws: vec![first.inconclusive("the first request, which must succeed,")],
        });
    }

    let mut flaws = Vec::new();
    for retry in [twin, send(0, 100).await] {
        flaws.extend(match retry {
            Answer::Absorbed(_) => None,
            Answer::Ran(_) | Answer::RanAndFailed(_) => Some(Flaw::RunsTwice),
            _ => Some(retry.inconclusive("a retry, which must be the same request,")),
        });
    }
    flaws.dedup();
    flaws.extend(match send(0, 200).await {
        Answer::Reused(_) => None,
        Answer::Ran(_) | Answer::RanAndFailed(_) | Answer::Absorbed(_) => Some(Flaw::AcceptsChangedBody),
        other => Some(other.inconclusive("the request with another amount")),
    });
    flaws.extend(match send(1, 100).await {
        Answer::Ran(_) | Answer::RanAndFailed(_) => None,
        Answer::Absorbed(_) | Answer::Reused(_) => Some(Flaw::ReplaysAcrossCallers),
        other => Some(other.inconclusive("the second caller's request")),
    });
    if flaws.is_empty() { Ok(()) } else { Err(ProbeFailure { flaws }) }
}

/// What a response shows, with words for a failure's message.
enum Answer {
    /// A success that is no replay.
    Ran(String),
    /// The layer let it in, and the handler refused it.
    RanAndFailed(String),
    /// It met the key's record, and did not run.
    Absorbed(String),
    Reused(String),
    Other(String),
}

impl Answer {
    fn of(response: &Response<Bytes>) -> Self {
        let (headers, body) = (response.headers(), response.body());
        let shown =
            format!("{}: {:?}", response.status(), String::from_utf8_lossy(&body[..body.len().min(300)]));
        let is = |code: ProblemCode| headers.get(header::PROBLEM).is_some_and(|it| it == code.as_str());
        if is(ProblemCode::KeyReused) {
            Self::Reused(shown)
        } else if headers.contains_key(header::REPLAYED)
            || is(ProblemCode::InProgress)
            || is(ProblemCode::ResponseNotStored)
        {
            Self::Absorbed(shown)
        } else if response.status().is_success() || response.status() == http::StatusCode::SEE_OTHER {
            Self::Ran(shown)
        } else if headers.contains_key(header::OUTCOME) && !headers.contains_key(header::PROBLEM) {
            Self::RanAndFailed(shown)
        } else {
            Self::Other(shown)
        }
    }

    fn inconclusive(&self, request: &str) -> Flaw {
        let (Self::Ran(shown)
        | Self::RanAndFailed(shown)
        | Self::Absorbed(shown)
        | Self::Reused(shown)
        | Self::Other(shown)) = self;
        Flaw::Inconclusive(format!("{request} got {shown}"))
    }
}

async fn exchange<S, B, R>(router: S, request: Request<B>) -> Answer
where
    S: Service<Request<B>, Response = Response<R>, Error: Into<BoxError>>,
    R: http_body::Body<Error: Into<BoxError>>,
{
    let response = async {
        let (head, body) = router.oneshot(request).await.map_err(Into::into)?.into_parts();
        Ok::<_, BoxError>(Response::from_parts(head, body.collect().await.map_err(Into::into)?.to_bytes()))
    };
    response.await.map_or_else(|error| Answer::Other(format!("an error: {error}")), |it| Answer::of(&it))
}
