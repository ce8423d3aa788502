//! The services under test.

pub mod onceward;
mod pay;
mod peers;
mod ride;

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use axum::Router;
use axum::extract::Request;
use axum::http::header::AUTHORIZATION;
use axum::routing::get;
use axum::serve::ListenerExt;
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::net::TcpSocket;
use tower::util::MapRequestLayer;

use crate::setup::{App, Setup, Store};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// A [`Setup`], as JSON.
    setup: String,
    /// The store's.
    url: String,
    #[arg(long)]
    port: u16,
}

#[derive(Clone)]
struct Account(Arc<str>);

#[tokio::main]
pub async fn serve(options: Options) -> Result<()> {
    let router = router(&serde_json::from_str(&options.setup)?, &options.url).await?;
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, options.port).into())?;
    let listener = socket.listen(4096)?.tap_io(|stream| drop(stream.set_nodelay(true)));
    Ok(axum::serve(listener, router.into_make_service()).await?)
}

pub async fn router(setup: &Setup, url: &str) -> Result<Router> {
    let metrics = if setup.metrics { record_metrics()? } else { Router::new() };
    let (mut routes, count) = pay::routes();
    let mut pool = None;
    if let Some(provider) = &setup.provider {
        let shared = pool.insert(sqlx::PgPool::connect(url).await?);
        routes = ride::routes(shared.clone(), provider.parse()?, setup.app == App::Onceward).await?;
    }
    let protected = match (setup.app, setup.store) {
        (App::Bare, _) => routes,
        (App::Onceward, _) => routes.layer(onceward::layer(setup, url, pool).await?),
        (App::Cratestack, Store::Postgres) => peers::cratestack(routes, url).await?,
        (App::Autumn, Store::Memory) => peers::autumn(routes)?,
        (app, store) => bail!("{app:?} is not measured on {store:?}"),
    };
    Ok(protected.layer(MapRequestLayer::new(authenticate)).merge(count).merge(metrics).with_state(()))
}

/// Every contender has it, so it is counted against none.
fn authenticate(mut request: Request) -> Request {
    let token = request.headers().get(AUTHORIZATION).and_then(|it| it.to_str().ok()?.strip_prefix("Bearer "));
    if let Some(account) = token.map(|it| Account(it.into())) {
        request.extensions_mut().insert(account);
    }
    request
}

/// Installs the usual recorder, and gives the route that shows what it holds.
fn record_metrics() -> Result<Router> {
    let recorder = PrometheusBuilder::new().install_recorder()?;
    let upkeep = recorder.clone();
    // More often than the exporter's own 5 s, so that even a short measurement pays for it.
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_millis(250)).await;
            upkeep.run_upkeep();
        }
    });
    Ok(Router::new().route("/metrics", get(async move || recorder.render())))
}
