//! The pages. They all have one path and differ by query, so their links hold under any prefix or proxy.

mod chart;
mod form;
mod words;

use std::time::SystemTime;

use askama::Template;
use axum::body::Bytes;
use axum::extract::{Extension, State};
use axum::response::{Html, IntoResponse, Redirect, Response};
use http::{StatusCode, Uri};
use tokio::join;

use self::chart::Chart;
use self::form::Draft;
use self::words::link;
use super::Operator;
use super::desk::{Address, Count, Desk, Overview, Place, Records, query};
use super::failure::Failure;
use super::view::{Moment, NoteView, RecordView};

pub(super) const STYLE: &str = include_str!("templates/style.css");

/// What every page has around it.
struct Frame<'a> {
    namespace: &'a str,
    who: &'a Operator,
    address: &'a Address,
    failure: Option<Failure>,
}

#[derive(Template)]
#[template(path = "overview.html")]
struct OverviewPage<'a> {
    frame: Frame<'a>,
    overview: Overview,
    state: &'static str,
    listing: Option<Records>,
    is_first_page: bool,
    now: Moment,
}

#[derive(Template)]
#[template(path = "record.html")]
struct RecordPage<'a> {
    frame: Frame<'a>,
    record: Option<RecordView>,
    draft: Draft,
}

pub(super) async fn show(
    State(desk): State<Desk>,
    Extension(who): Extension<Operator>,
    uri: Uri,
) -> Response {
    match query(&uri) {
        Ok(address) => record(&desk, &who, &address, Draft::default(), None).await,
        Err(_) => overview(&desk, &who, query(&uri)).await.into_response(),
    }
}

pub(super) async fn resolve(
    State(desk): State<Desk>,
    Extension(who): Extension<Operator>,
    uri: Uri,
    body: Bytes,
) -> Result<Response, Failure> {
    let address: Address = query(&uri)?;
    let draft: Draft = serde_urlencoded::from_bytes(&body).map_err(Failure::malformed)?;
    Ok(match async { desk.resolve(&who, &address, draft.decision()?).await }.await {
        Ok(()) => Redirect::to(&link(&address.scope, &address.key)).into_response(),
        Err(failure) => record(&desk, &who, &address, draft, Some(failure)).await,
    })
}

async fn overview(desk: &Desk, who: &Operator, place: Result<Place, Failure>) -> Result<Response, Failure> {
    let place = place?;
    let (overview, listing) = join!(desk.overview(), desk.records(who, &place));
    let (listing, failure) = split(listing);
    let frame = Frame { namespace: desk.namespace(), who, address: &Address::default(), failure };
    let state = place.state().map_or("", |state| state.as_str());
    let (is_first_page, now) = (place.after.is_none(), SystemTime::now().into());
    Ok(render(frame.status(), OverviewPage { frame, overview, state, listing, is_first_page, now }))
}

async fn record(
    desk: &Desk,
    who: &Operator,
    address: &Address,
    draft: Draft,
    failure: Option<Failure>,
) -> Response {
    let (record, not_read) = split(desk.record(who, address).await);
    let frame = Frame { namespace: desk.namespace(), who, address, failure: failure.or(not_read) };
    render(frame.status(), RecordPage { frame, record, draft })
}

fn split<T>(result: Result<T, Failure>) -> (Option<T>, Option<Failure>) {
    result.map_or_else(|failure| (None, Some(failure)), |value| (Some(value), None))
}

fn render(status: StatusCode, page: impl Template) -> Response {
    page.render()
        .map(|html| (status, Html(html)))
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
        .into_response()
}

impl Frame<'_> {
    fn status(&self) -> StatusCode {
        self.failure.as_ref().map_or(StatusCode::OK, |failure| failure.status)
    }
}

impl OverviewPage<'_> {
    fn count(&self, state: &str) -> Option<&Count> {
        self.overview.counts.iter().find(|count| count.state == state && count.count > Some(0))
    }

    /// Why the counts may be too low.
    fn missing(&self) -> Option<&str> {
        self.overview.counts.iter().find_map(|count| count.missing.as_deref())
    }

    fn charts(&self) -> [Chart; 3] {
        Chart::all(&self.overview.node, &self.now)
    }
}
