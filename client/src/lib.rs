//! A reqwest client that retries a payment without ever paying twice.
