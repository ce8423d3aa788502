//! Profiles of well-known APIs.

use std::time::Duration;

use http::{HeaderName, Method, StatusCode};
use onceward_protocol::header;
use serde_json::Value;

use super::{Profile, Verdict};
use crate::Response;

const DAY: Duration = Duration::from_hours(24);
const TRANSIENT_ERROR: HeaderName = HeaderName::from_static("transient-error");

impl Profile {
    /// Stripe: `Idempotency-Key` on `POST`, up to 255 characters, [kept for 24 hours][keys].
    ///
    /// The [error code][codes] `idempotency_key_in_use` is in progress, and a 400 of
    /// [type `idempotency_error`][type] is a reused key.
    ///
    /// [keys]: https://docs.stripe.com/api/idempotent_requests
    /// [codes]: https://github.com/stripe/stripe-go/blob/master/error.go
    /// [type]: https://github.com/stripe/stripe-ruby/blob/master/lib/stripe/api_requestor.rb
    pub fn stripe() -> Self {
        Self::header(header::KEY, DAY).post_only().on_error(|response, body| {
            if body["error"]["code"] == "idempotency_key_in_use" {
                return Some(Verdict::InProgress);
            }
            let reused = response.status == 400 && body["error"]["type"] == "idempotency_error";
            reused.then_some(Verdict::KeyReused)
        })
    }

    /// PayPal: [`PayPal-Request-Id`][keys] on `POST`, up to 38 characters. Not every endpoint takes it.
    ///
    /// The window is the shortest in [PayPal's specifications][specs], the vault's 3 hours.
    /// Orders keep a key for 6 hours and payments for 45 days: say so with [`window`](Self::window).
    ///
    /// `PREVIOUS_REQUEST_IN_PROGRESS` is in progress. An issue such as `ORDER_ALREADY_CAPTURED` or
    /// `DUPLICATE_INVOICE_ID` does not clear doubt, since an earlier attempt may be its cause.
    ///
    /// [keys]: https://developer.paypal.com/api/rest/reference/idempotency
    /// [specs]: https://github.com/paypal/paypal-rest-api-specifications/tree/main/openapi
    pub fn paypal() -> Self {
        let profile = Self::header("paypal-request-id", Duration::from_hours(3)).max_key_len(38).post_only();
        profile.on_error(|response, body| {
            items(&body["details"]).find_map(|detail| match detail["issue"].as_str()? {
                "PREVIOUS_REQUEST_IN_PROGRESS" => Some(Verdict::InProgress),
                issue if issue.contains("ALREADY") || issue.contains("DUPLICATE") => refused(response),
                _ => None,
            })
        })
    }

    /// Adyen: [`Idempotency-Key`][keys] on `POST`, up to 64 characters, kept for at least 7 days.
    ///
    /// Error 704 is in progress, whether it comes as a 409 or a 422. An answer with `transient-error: true`
    /// is retried. Adyen's regions do not share keys.
    ///
    /// [keys]: https://docs.adyen.com/development-resources/api-idempotency
    pub fn adyen() -> Self {
        Self::header(header::KEY, 7 * DAY).max_key_len(64).post_only().on_error(|response, body| {
            if body["errorCode"] == "704" {
                return Some(Verdict::InProgress);
            }
            (response.flag(&TRANSIENT_ERROR) == Some(true)).then_some(Verdict::Doubt { retry: true })
        })
    }

    /// Square: [`idempotency_key`][keys] in the JSON body, [up to 45 characters][length].
    ///
    /// Square publishes no window, so 24 hours is an assumption. `IDEMPOTENCY_KEY_REUSED` is a reused key.
    /// For an endpoint that takes no `idempotency_key`, use [`no_deduplication`](Self::no_deduplication).
    ///
    /// [keys]: https://developer.squareup.com/docs/build-basics/common-api-patterns/idempotency
    /// [length]: https://github.com/square/square-python-sdk/blob/master/src/square/refunds/client.py
    pub fn square() -> Self {
        Self::json_member("idempotency_key", DAY).max_key_len(45).on_error(|_, body| {
            let reused = items(&body["errors"]).any(|error| error["code"] == "IDEMPOTENCY_KEY_REUSED");
            reused.then_some(Verdict::KeyReused)
        })
    }

    /// GoCardless: [`Idempotency-Key`][keys] on a `POST` that creates, up to 128 characters, kept for 30 days.
    ///
    /// Its 409 [`idempotent_creation_conflict`][errors] means done: the response has status 201, and its
    /// [stand-in](Response::stand_in) names the resource. Any other `invalid_state` error does not clear
    /// doubt, since an earlier attempt may be its cause.
    ///
    /// [keys]: https://gocardless.com/blog/idempotency-keys/
    /// [errors]: https://github.com/gocardless/gocardless-pro-python/blob/master/gocardless_pro/errors.py
    pub fn gocardless() -> Self {
        Self::header(header::KEY, 30 * DAY).max_key_len(128).post_only().on_error(|response, body| {
            let error = &body["error"];
            match items(&error["errors"]).find(|it| it["reason"] == "idempotent_creation_conflict") {
                Some(conflict) => Some(Verdict::DoneEarlier {
                    status: StatusCode::CREATED,
                    resource: conflict["links"]["conflicting_resource_id"].as_str().map(str::to_owned),
                }),
                None if error["type"] == "invalid_state" => refused(response),
                None => None,
            }
        })
    }

    /// UK Open Banking: [`x-idempotency-key`][profile] on `POST`, up to 40 characters, kept for 24 hours.
    ///
    /// A resend waits at least a second, as the standard requires. Make `x-jws-signature` with
    /// [`sign`](crate::ClientBuilder::sign).
    ///
    /// [profile]: https://openbankinguk.github.io/read-write-api-site3/v4.0/profiles/read-write-data-api-profile
    pub fn open_banking() -> Self {
        Self::header("x-idempotency-key", DAY).max_key_len(40).post_only().min_wait(Duration::from_secs(1))
    }

    fn post_only(self) -> Self {
        [Method::PUT, Method::PATCH, Method::DELETE].into_iter().fold(self, Self::ignored_on)
    }

    /// Reads the body of a 4xx or 5xx, unless our own headers say what it proves.
    fn on_error(self, classify: fn(&Response, &Value) -> Option<Verdict>) -> Self {
        self.classify(move |response| {
            let ours = [header::PROBLEM, header::OUTCOME].iter().any(|it| response.headers.contains_key(it));
            if ours || response.status.as_u16() < 400 {
                return None;
            }
            classify(response, &response.json().unwrap_or_default())
        })
    }
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

/// Weakens what the table would take as final, and leaves its doubts alone.
fn refused(response: &Response) -> Option<Verdict> {
    (super::table::verdict(response) == Verdict::Final).then_some(Verdict::Refused)
}
