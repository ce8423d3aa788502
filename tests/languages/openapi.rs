//! The OpenAPI modifier, on a document that utoipa derives.

#![expect(dead_code, reason = "the handlers and their types are only described")]

use std::collections::BTreeSet;

use onceward_protocol::{ProblemCode, header};
use onceward_server::{OpenApiModifier, Problem};
use serde_json::{Value, json};
use utoipa::{Modify, OpenApi, ToResponse, ToSchema};

#[derive(ToSchema)]
struct Invalid {
    field: String,
}

#[derive(ToResponse)]
#[response(description = "Locked")]
struct Locked(String);

#[utoipa::path(method(get, post, put, patch, delete), path = "/charges", responses((status = 201, description = "Made")))]
fn charges() {}

#[utoipa::path(
    post,
    path = "/refunds",
    params(("idempotency-key" = Option<String>, Header), ("Idempotency-Age" = u32, Query)),
    responses(
        (status = 400, description = "Malformed", body = Invalid, content_type = "application/problem+json"),
        (status = 409, response = Locked),
        (status = 422, description = "Too much", body = Invalid),
        (status = "5XX", description = "Broken", body = String),
    )
)]
fn refunds() {}

#[utoipa::path(post, path = "/search")]
fn search() {}

#[derive(OpenApi)]
#[openapi(paths(charges, refunds), components(responses(Locked)), modifiers(&OpenApiModifier))]
struct Protected;

#[derive(OpenApi)]
#[openapi(paths(search), nest((path = "/v1", api = Protected)))]
struct Whole;

fn document() -> Value {
    serde_json::to_value(Protected::openapi()).unwrap()
}

fn parameters(operation: &Value) -> Value {
    let parameters = operation["parameters"].as_array().into_iter().flatten();
    parameters.map(|it| json!([it["name"], it["in"], it["required"]])).collect()
}

fn names(object: &Value) -> BTreeSet<String> {
    object.as_object().unwrap().keys().map(|name| name.to_lowercase()).collect()
}

#[test]
fn a_key_is_required_optional_or_absent_as_the_layer_has_it() {
    let path = &document()["paths"]["/charges"];
    for (method, required) in [("post", true), ("patch", true), ("put", false), ("delete", false)] {
        let expected = json!([["Idempotency-Key", "header", required], ["Idempotency-Age", "header", false]]);
        assert_eq!(parameters(&path[method]), expected, "{method}");
    }
    assert_eq!(parameters(&path["get"]), json!([]));
    assert_eq!(path["get"]["responses"], json!({ "201": { "description": "Made" } }));
}

#[test]
fn every_problem_is_described_as_it_is_sent() {
    let document = document();
    let schema = &document["components"]["schemas"]["IdempotencyProblem"];
    for &code in ProblemCode::ALL {
        let described = &document["paths"]["/charges"]["post"]["responses"][code.status().as_str()];
        assert!(described["description"].as_str().unwrap().contains(code.as_str()));
        let codes = &described["headers"]["Idempotency-Problem"]["schema"]["enum"];
        assert!(codes.as_array().unwrap().contains(&code.as_str().into()));

        let sent = Problem::from(code).to_response();
        let content = &described["content"][sent.headers()["content-type"].to_str().unwrap()];
        assert_eq!(content["schema"]["$ref"], "#/components/schemas/IdempotencyProblem");
        assert_fits(&serde_json::from_slice(sent.body()).unwrap(), schema);
    }
}

fn assert_fits(value: &Value, schema: &Value) {
    match (value, schema["type"].as_str()) {
        (Value::Object(members), Some("object")) => {
            assert_eq!(names(value), serde_json::from_value(schema["required"].clone()).unwrap());
            members.iter().for_each(|(name, member)| assert_fits(member, &schema["properties"][name]));
        }
        (Value::String(_), Some("string")) | (Value::Number(_), Some("integer")) => {
            assert!(schema["enum"].as_array().is_none_or(|allowed| allowed.contains(value)), "{value}");
        }
        _ => panic!("{value} does not fit {schema}"),
    }
}

#[test]
fn the_described_headers_are_those_that_cors_lists() {
    let operation = &document()["paths"]["/charges"]["post"];
    let responses = operation["responses"].as_object().unwrap().values();
    let answered: BTreeSet<_> = responses.flat_map(|response| names(&response["headers"])).collect();
    assert_eq!(answered, header::CORS_EXPOSE.map(|name| name.to_string()).into());
    let sent = [0, 1].map(|at| operation["parameters"][at]["name"].as_str().unwrap().to_lowercase());
    assert_eq!(sent, header::CORS_ALLOW.map(|name| name.to_string()));
}

#[test]
fn what_the_document_says_already_is_kept() {
    let document = document();
    let operation = &document["paths"]["/refunds"]["post"];
    let declared = json!([
        ["idempotency-key", "header", false],
        ["Idempotency-Age", "query", true],
        ["Idempotency-Age", "header", false]
    ]);
    assert_eq!(parameters(operation), declared);

    let responses = &operation["responses"];
    for (status, said, media) in [
        ("409", "Locked", "text/plain"),
        ("422", "Too much", "application/json"),
        ("503", "Broken", "text/plain"),
    ] {
        assert!(responses[status]["description"].as_str().unwrap().starts_with(&format!("{said}\n\n- `")));
        assert_eq!(
            names(&responses[status]["content"]),
            [media.into(), "application/problem+json".into()].into()
        );
    }
    let either = ["Invalid", "IdempotencyProblem"]
        .map(|name| json!({ "$ref": format!("#/components/schemas/{name}") }));
    assert_eq!(responses["400"]["content"]["application/problem+json"]["schema"], json!({ "anyOf": either }));
    assert_eq!(document["components"]["responses"]["Locked"]["description"], "Locked");
}

#[test]
fn a_second_pass_changes_nothing() {
    let mut again = Protected::openapi();
    OpenApiModifier.modify(&mut again);
    assert_eq!(serde_json::to_value(again).unwrap(), document());
}

#[test]
fn nesting_leaves_the_routes_outside_the_layer_alone() {
    let whole = serde_json::to_value(Whole::openapi()).unwrap();
    assert_eq!(parameters(&whole["paths"]["/search"]["post"]), json!([]));
    assert_eq!(parameters(&whole["paths"]["/v1/charges"]["post"])[0][0], "Idempotency-Key");
    assert!(whole["components"]["schemas"]["IdempotencyProblem"].is_object());
}
