//! What is delivered at least once: messages, jobs and webhooks.

mod consumer;
mod crashes;
mod durability;
mod signatures;
mod webhooks;
