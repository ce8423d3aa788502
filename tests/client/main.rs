//! The client, against scripted servers, the real layer, real journals and real kills.

mod credentials;
mod invoices;
mod journals;
mod limits;
mod middleware;
mod names;
mod pacing;
mod pair;
mod privacy;
mod profiles;
mod programs;
mod recovery;
mod requests;
mod retries;
mod support;
mod telemetry;
