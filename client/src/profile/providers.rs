//! Profiles of well-known APIs.
