use std::fmt;
use std::sync::Arc;

use http::request::Parts;

type Find = Arc<dyn Fn(&Parts) -> Option<String> + Send + Sync>;

/// Whose keys these are. Records are found by scope and key, so one caller never gets another's response.
///
/// Use a stable account id, of any length. Never use a credential: a retry under a fresh token would run again.
/// A request with no scope, or an empty one, is answered `scope-missing`.
///
/// ```
/// struct User { account_id: u64 }
///
/// let scope = onceward_server::Scope::from_extension(|user: &User| user.account_id);
/// ```
#[derive(Clone)]
pub struct Scope(Option<Find>);

impl Scope {
    /// What stands for the [global](Self::global) scope wherever a scope is given or shown as text.
    pub const GLOBAL: &str = "";

    /// Reads the identity that authentication, outside the layer, has put into the request's extensions.
    pub fn from_extension<T, I>(id: impl Fn(&T) -> I + Send + Sync + 'static) -> Self
    where
        T: Send + Sync + 'static,
        I: ToString,
    {
        Self::from_request(move |request| request.extensions.get().map(&id))
    }

    /// Reads the identity from anywhere in the request's head. Trust only what a caller cannot forge.
    pub fn from_request<I: ToString>(id: impl Fn(&Parts) -> Option<I> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(move |request| id(request).map(|id| id.to_string()))))
    }

    /// All callers share their keys, and so their responses. Right only if they all trust one another.
    pub fn global() -> Self {
        Self(None)
    }

    pub(crate) fn of(&self, request: &Parts) -> Option<String> {
        match &self.0 {
            Some(find) => find(request).filter(|scope| scope != Self::GLOBAL),
            None => Some(Self::GLOBAL.to_owned()),
        }
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "Scope(per request)" } else { "Scope(global)" })
    }
}
