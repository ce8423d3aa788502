use std::time::{Duration, Instant};

/// Long enough for a loaded machine: only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// Waits until `condition` holds. Panics after two minutes, saying `what` it waited for.
pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    for pause in pauses(what) {
        if condition().await {
            return;
        }
        tokio::time::sleep(pause).await;
    }
}

/// Like [`until`], and gives the value that `probe` found.
pub async fn until_some<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let mut found = None;
    until(what, async || {
        found = probe().await;
        found.is_some()
    })
    .await;
    found.expect("the wait ends with a value")
}

/// Like [`until`], outside a runtime.
pub fn until_blocking(what: &str, mut condition: impl FnMut() -> bool) {
    pauses(what).take_while(|_| !condition()).for_each(std::thread::sleep);
}

pub(crate) fn pauses(what: &str) -> impl Iterator<Item = Duration> {
    let start = Instant::now();
    std::iter::repeat_with(move || {
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        (start.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(50))
    })
}
