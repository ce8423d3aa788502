//! Starting an example's server.

use std::io::{self, IsTerminal};
use std::net::Ipv4Addr;

use axum::Router;
use axum::serve::ListenerExt;
use tracing_subscriber::EnvFilter;

/// Logs to standard error: warnings, or what `RUST_LOG` asks for.
pub fn log_to_stderr() {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("warn"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .init();
}

/// Serves `app` on loopback until the process ends.
pub async fn serve(port: u16, app: Router) -> io::Result<()> {
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    eprintln!("listening on http://{}", listener.local_addr()?);
    axum::serve(listener.tap_io(|socket| _ = socket.set_nodelay(true)), app).await
}
