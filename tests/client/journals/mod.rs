mod conformance;
mod formats;
mod postgres;
mod sqlite;
mod unreliable;
