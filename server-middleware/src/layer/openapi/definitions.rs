//! The protocol's headers and problems, in OpenAPI's terms.

use onceward_protocol::{Key, Outcome, ProblemCode};
use utoipa::openapi::path::{Parameter, ParameterBuilder, ParameterIn};
use utoipa::openapi::{Header, HeaderBuilder, ObjectBuilder, RefOr, Required, Schema, Type};

pub(super) const PROBLEM_HEADER: &str = "Idempotency-Problem";

pub(super) type Headers = Vec<(&'static str, Header)>;

pub(super) fn parameters(key: Required) -> [Parameter; 2] {
    let parameter = |name: &str, schema: ObjectBuilder, description: &str| {
        let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Header);
        parameter.schema(Some(schema)).description(Some(description))
    };
    let printable = text().min_length(Some(1)).max_length(Some(Key::MAX_LEN)).pattern(Some("^[ -~]+$"));
    let about_key = "New for each operation, and the same for each retry of it. A random UUID will do.";
    let about_age = "On a retry, the whole seconds since the first attempt. A retry that has outlived the server's \
                     record is then refused, instead of running again.";
    [
        parameter("Idempotency-Key", printable, about_key).required(key).build(),
        parameter("Idempotency-Age", integer().minimum(Some(0)), about_age).required(Required::False).build(),
    ]
}

pub(super) fn handler_headers() -> Headers {
    vec![
        header("Idempotency-Key", text(), "The request's key."),
        header(
            "Idempotent-Replayed",
            one_of(["true"]),
            "Present if an earlier attempt stored this response.",
        ),
        outcome_header(),
        retry_header(),
    ]
}

pub(super) fn problem_headers(codes: &[ProblemCode]) -> Headers {
    use ProblemCode::*;
    let names = one_of(codes.iter().map(|code| code.as_str()));
    let mut headers = vec![
        header(PROBLEM_HEADER, names, "Present if the idempotency layer made this answer."),
        retry_header(),
    ];
    if codes.iter().any(|code| matches!(code, AttemptFailed | OutcomeUnknown | ResponseNotStored)) {
        headers.push(outcome_header());
    }
    if codes.iter().any(|code| matches!(code, InProgress | StoreUnavailable)) {
        headers.push(header("Retry-After", integer(), "How many seconds to wait before the retry."));
    }
    headers
}

/// A Markdown list.
pub(super) fn describe(codes: &[ProblemCode]) -> String {
    let line = |code: &ProblemCode| {
        let advice = if code.should_retry() { "Send it again with the same key" } else { "Do not retry" };
        format!("- `{code}`: {}. {advice}.", code.title())
    };
    codes.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub(super) fn problem() -> RefOr<Schema> {
    let code = || one_of(ProblemCode::ALL.iter().map(|code| code.as_str()));
    let error = object([("type", one_of(["idempotency_error"])), ("code", code()), ("message", text())]);
    let members = [
        ("type", text()),
        ("title", text()),
        ("status", integer()),
        ("detail", text().description(Some("What happened, and what to do."))),
        ("code", code()),
        ("error", error),
    ];
    let not_stored = Some("With `response-not-stored`: of the response that was not stored.");
    object(members)
        .property("original_status", integer().description(not_stored))
        .property("original_outcome", outcome().description(not_stored))
        .description(Some("An answer that the idempotency layer made itself (RFC 9457)."))
        .into()
}

fn outcome_header() -> (&'static str, Header) {
    let about = "What the response proves. `final`: this is the result. `not-done`: nothing happened. `pending`: \
                 a retry may still finish it. `unknown`: it may have happened, and will not be run again.";
    header("Idempotency-Outcome", outcome(), about)
}

fn retry_header() -> (&'static str, Header) {
    header("X-Should-Retry", one_of(["true", "false"]), "Whether the same request can get another answer.")
}

fn header(name: &'static str, schema: ObjectBuilder, description: &str) -> (&'static str, Header) {
    (name, HeaderBuilder::new().schema(Some(schema)).description(Some(description)).build())
}

/// Every member is required.
fn object<const N: usize>(members: [(&str, ObjectBuilder); N]) -> ObjectBuilder {
    members
        .into_iter()
        .fold(ObjectBuilder::new(), |object, (name, schema)| object.property(name, schema).required(name))
}

fn outcome() -> ObjectBuilder {
    one_of(Outcome::ALL.map(Outcome::as_str))
}

fn one_of(values: impl IntoIterator<Item = &'static str>) -> ObjectBuilder {
    text().enum_values(Some(values))
}

fn text() -> ObjectBuilder {
    ObjectBuilder::new().schema_type(Type::String)
}

fn integer() -> ObjectBuilder {
    ObjectBuilder::new().schema_type(Type::Integer)
}
