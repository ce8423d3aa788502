//! Adds the protocol to a user's OpenAPI document.

mod definitions;

use std::collections::BTreeMap;

use onceward_protocol::ProblemCode;
use utoipa::openapi::path::{Operation, Parameter, ParameterIn};
use utoipa::openapi::schema::AnyOfBuilder;
use utoipa::openapi::{Components, Content, OpenApi, Ref, RefOr, Required, Response, Schema};

const PROBLEM_SCHEMA: &str = "IdempotencyProblem";
const PROBLEM_MEDIA: &str = "application/problem+json";

/// A [`utoipa`] modifier that documents the layer on every operation with an unsafe method: the headers that a
/// caller sends and gets, and the answers that the layer makes itself.
///
/// What the document says already is kept. So a route whose key is optional declares `Idempotency-Key` itself, and a
/// handler's own 422 stays beside the layer's. If only some routes are behind the layer, give those a document of their
/// own, and nest or merge it.
///
/// ```
/// use onceward_server::OpenApiModifier;
/// use utoipa::OpenApi;
///
/// #[utoipa::path(post, path = "/charges", responses((status = 201, description = "Charged")))]
/// async fn charge() {}
///
/// #[derive(OpenApi)]
/// #[openapi(paths(charge), modifiers(&OpenApiModifier))]
/// struct Api;
///
/// assert!(Api::openapi().to_json().unwrap().contains("Idempotency-Key"));
/// ```
#[derive(Debug, Clone, Copy, Default)]
pub struct OpenApiModifier;

impl utoipa::Modify for OpenApiModifier {
    fn modify(&self, api: &mut OpenApi) {
        let components = api.components.get_or_insert_default();
        components.schemas.entry(PROBLEM_SCHEMA.into()).or_insert_with(definitions::problem);
        for path in api.paths.paths.values_mut() {
            let shared = path.parameters.as_deref().unwrap_or_default();
            let required =
                path.post.iter_mut().chain(&mut path.patch).chain(path.additional_operations.values_mut());
            let optional = path.put.iter_mut().chain(&mut path.delete);
            for (operation, key) in
                required.map(|it| (it, Required::True)).chain(optional.map(|it| (it, Required::False)))
            {
                add_parameters(operation, key, shared, components);
                add_responses(operation, components);
            }
        }
    }
}

fn add_parameters(
    operation: &mut Operation,
    key: Required,
    shared: &[RefOr<Parameter>],
    components: &Components,
) {
    let own = operation.parameters.get_or_insert_default();
    for new in definitions::parameters(key) {
        let mut declared = own.iter().chain(shared).filter_map(|it| resolve(it, &components.parameters));
        if !declared
            .any(|it| it.parameter_in == ParameterIn::Header && it.name.eq_ignore_ascii_case(&new.name))
        {
            own.push(RefOr::T(new));
        }
    }
}

fn add_responses(operation: &mut Operation, components: &Components) {
    let responses = &mut operation.responses.responses;
    let is_ours = |response: &Response| response.headers.contains_key(definitions::PROBLEM_HEADER);
    // A shared response is copied, since operations outside the layer may use it too.
    for entry in responses.values_mut() {
        if let Some(mut response) = resolve(entry, &components.responses).filter(|it| !is_ours(it)).cloned() {
            add_headers(&mut response, definitions::handler_headers());
            *entry = RefOr::T(response);
        }
    }
    let mut by_status = BTreeMap::<_, Vec<_>>::new();
    for &code in ProblemCode::ALL {
        by_status.entry(code.status().as_u16()).or_default().push(code);
    }
    for (status, codes) in by_status {
        // An exact status hides its range and the default, so it takes over what they say.
        let names = [status.to_string(), format!("{}XX", status / 100), "default".into()];
        let mut response = match names.iter().find_map(|name| responses.get(name)) {
            None => Response::default(),
            Some(RefOr::T(response)) if !is_ours(response) => response.clone(),
            // Done already, or defined in another document.
            Some(_) => continue,
        };
        add_problems(&mut response, &codes);
        responses.insert(status.to_string(), RefOr::T(response));
    }
}

fn add_problems(response: &mut Response, codes: &[ProblemCode]) {
    let text = format!("{}\n\n{}", response.description, definitions::describe(codes));
    response.description = text.trim_start().into();
    add_headers(response, definitions::problem_headers(codes));
    let content = response.content.entry(PROBLEM_MEDIA.into()).or_insert_with(|| Content::default().into());
    if let RefOr::T(Content { schema, .. }) = content {
        let ours = Ref::from_schema_name(PROBLEM_SCHEMA);
        *schema = Some(match schema.take() {
            Some(theirs) => Schema::AnyOf(AnyOfBuilder::new().item(theirs).item(ours).build()).into(),
            None => ours.into(),
        });
    }
}

fn add_headers(response: &mut Response, headers: definitions::Headers) {
    for (name, header) in headers {
        if !response.headers.keys().any(|declared| declared.eq_ignore_ascii_case(name)) {
            response.headers.insert(name.into(), RefOr::T(header));
        }
    }
}

/// Follows a reference into the document's own components.
fn resolve<'a, T>(item: &'a RefOr<T>, components: &'a BTreeMap<String, RefOr<T>>) -> Option<&'a T> {
    let item = match item {
        RefOr::Ref(it) => {
            components.get(it.ref_location.strip_prefix("#/components/")?.split_once('/')?.1)?
        }
        item => item,
    };
    if let RefOr::T(item) = item { Some(item) } else { None }
}
