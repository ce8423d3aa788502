use tokio::task::JoinSet;
use tracing::Instrument;

/// Runs `work` on a task of its own, which is cancelled if this future is dropped.
///
/// A buffered stream stops polling its futures while its consumer handles an item. One that stopped with a
/// lock or a connection in hand would deadlock a consumer that uses the client.
pub(crate) async fn apart<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    let mut task = JoinSet::new();
    task.spawn(work.in_current_span());
    match task.join_next().await {
        Some(Ok(output)) => output,
        Some(Err(error)) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and will drop this future too.
        _ => std::future::pending().await,
    }
}
