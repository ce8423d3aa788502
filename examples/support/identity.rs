//! A stand-in for authentication.

use axum::extract::Request;
use http::header::AUTHORIZATION;
use onceward_server::Scope;

/// Who sent a request.
#[derive(Debug, Clone)]
pub struct Account(pub String);

/// Takes `Bearer ACCOUNT` or `Bearer ACCOUNT.ANYTHING` on trust. A request without either gets no identity.
///
/// Use it with `axum::middleware::map_request`, outside the idempotency layer.
pub async fn authenticate(mut request: Request) -> Request {
    let account = request.headers().get(AUTHORIZATION).and_then(|value| {
        let (scheme, token) = value.to_str().ok()?.split_once(' ')?;
        Some(token.trim().split('.').next()?.to_owned()).filter(|_| scheme.eq_ignore_ascii_case("bearer"))
    });
    if let Some(account) = account {
        request.extensions_mut().insert(Account(account));
    }
    request
}

/// Keys belong to the account, and not to its token.
pub fn scope() -> Scope {
    Scope::from_extension(|account: &Account| account.0.clone())
}
