mod bodies;
mod meaning;
mod properties;
mod requests;

use http::{HeaderName, HeaderValue, Request};

use super::{Target, canonical};

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

type Fingerprint = [u8; 32];

/// Applies `recipe` to a request such as `POST /pay`, on a route that lists `x-a` and `x-b`.
fn fingerprint(
    recipe: fn(&Target<'_>, &[u8]) -> Fingerprint,
    line: &str,
    headers: &[(&'static str, &str)],
    body: impl AsRef<[u8]>,
) -> Fingerprint {
    let (method, uri) = line.split_once(' ').unwrap();
    let (mut head, ()) = Request::builder().method(method).uri(uri).body(()).unwrap().into_parts();
    for (name, value) in headers {
        head.headers.append(*name, HeaderValue::from_bytes(value.as_bytes()).unwrap());
    }
    let listed = &["x-a", "x-b"].map(HeaderName::from_static);
    recipe(&Target { method: &head.method, uri: &head.uri, headers: &head.headers, listed }, body.as_ref())
}

fn post(content_type: &str, body: impl AsRef<[u8]>) -> Fingerprint {
    fingerprint(canonical, "POST /pay", &[("content-type", content_type)], body)
}

/// Asserts that two cases share a fingerprint if they stand in one group, and only then.
#[track_caller]
fn assert_groups<T: std::fmt::Debug>(groups: &[&[T]], fingerprint: impl Fn(&T) -> Fingerprint) {
    let mut cases = Vec::new();
    for (index, group) in groups.iter().enumerate() {
        cases.extend(group.iter().map(|case| (index, case, fingerprint(case))));
    }
    for (group, case, print) in &cases {
        for (other_group, other, other_print) in &cases {
            assert_eq!(print == other_print, group == other_group, "{case:?} and {other:?}");
        }
    }
}

#[track_caller]
fn assert_distinct<T: std::fmt::Debug>(cases: &[T], fingerprint: impl Fn(&T) -> Fingerprint) {
    assert_groups(&cases.chunks(1).collect::<Vec<_>>(), fingerprint);
}
