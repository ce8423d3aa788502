//! Callers that are not our client, and the documents that tell them what to do.

mod api;
mod browser;
mod manual;
mod openapi;
mod tools;
