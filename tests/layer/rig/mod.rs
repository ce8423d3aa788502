//! A service behind the layer, whose handler and store misbehave on request.

mod app;
mod call;
mod site;
pub(crate) mod wire;

pub(crate) use std::time::Duration;

pub(crate) use app::{App, ServiceError, feed};
pub(crate) use axum::body::Body;
pub(crate) use call::{Account, Call, keyless, post};
pub(crate) use http::{HeaderName, Method, StatusCode};
pub(crate) use onceward_harness::until;
pub(crate) use onceward_server::{AlertKind, KeySource, Mark, ParkCause, Policy, State};
pub(crate) use onceward_tests::answer::Answer;
pub(crate) use onceward_tests::flaky::{Fault, Op};
pub(crate) use site::{Node, SHORT_LEASE, Site, scope};

pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

/// Makes two tests of each `async fn(Site)` that it names: one on memory and one on PostgreSQL.
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn memory() {
                super::$test($crate::rig::Site::memory()).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$test($crate::rig::Site::postgres().await).await;
            }
        }
    )*};
}
pub(crate) use on_both_stores;

pub(crate) fn status(code: u16) -> StatusCode {
    StatusCode::from_u16(code).unwrap()
}

/// Whether the future is still waiting after this long. For a paused clock, on which that is exact.
pub(crate) async fn waits(time: Duration, future: impl Future) -> bool {
    tokio::time::timeout(time, future).await.is_err()
}
