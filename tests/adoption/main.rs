//! What a live, regulated service needs: roll-out, sealing, erasure and signals.

mod cards;
mod erasure;
mod observe;
mod rollout;
mod sealing;
mod shop;
mod signals;
mod telemetry;
