//! The stores that go past one PostgreSQL database.

mod load;
mod records;
mod shards;
#[cfg(feature = "redis")]
mod valkey;
