//! What a live, regulated service needs: roll-out, sealing, erasure and signals.

/// Runs each `async fn(Backend)` on every store.
macro_rules! on_every_store {
    ($($test:ident)*) => {$(
        mod $test {
            use crate::backend::Backend;

            #[tokio::test]
            async fn memory() {
                super::$test(Backend::memory()).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$test(Backend::postgres(1).await).await;
            }

            #[tokio::test]
            async fn shards() {
                super::$test(Backend::postgres(3).await).await;
            }

            #[cfg(feature = "redis")]
            #[tokio::test]
            #[ignore = "needs Valkey"]
            async fn valkey() {
                super::$test(Backend::valkey().await).await;
            }
        }
    )*};
}

mod backend;
mod cards;
mod erasure;
mod observe;
mod rollout;
mod sealing;
mod shop;
mod signals;
mod telemetry;
